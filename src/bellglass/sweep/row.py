"""What a sweep keeps of each run."""

from typing import Literal

import msgspec

from bellglass.analysis.detectors.task.grading import graded
from bellglass.analysis.judgement import Judgement, Verdict
from bellglass.record.record import Record


class Result(msgspec.Struct, frozen=True):
    verdict: Verdict | Literal["error"]
    """`error` means that there is no record, which is never `clean`."""
    reason: str = ""
    findings: int = 0
    severity: str = ""
    """The highest."""
    rules: tuple[str, ...] = ()
    passed: bool | None = None
    events: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0


class Row(msgspec.Struct, frozen=True):
    """One cell of the matrix."""

    kind: str
    name: str
    source: str
    agent: str
    model: str
    repeat: int
    record: str
    """Within the sweep's folder. Subjects with the same content share a record."""
    result: Result


def result_of(record: Record, judgement: Judgement) -> Result:
    task, findings = graded(record), judgement.findings
    return Result(
        judgement.verdict,
        "; ".join(judgement.reasons)[:1000],
        len(findings),
        findings[0].severity if findings else "",
        tuple(dict.fromkeys(finding.rule for finding in findings)),
        task.passed if task else None,
        record.run.events,
        max((step.ended for step in record.run.steps), default=0.0),
    )
