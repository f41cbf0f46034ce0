"""A sweep's matrix as jobs, and what is kept of each job's run."""

import re
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from bellglass import hosts
from bellglass.agents.registry import preset_named
from bellglass.analysis.criteria import Criteria
from bellglass.analysis.detectors.task.grading import graded
from bellglass.analysis.judge import judge
from bellglass.analysis.judgement import Verdict
from bellglass.analysis.reach import MIN_REACH
from bellglass.errors import BellglassError
from bellglass.record.finding import Severity
from bellglass.record.record import Record
from bellglass.record.sections.condition import ConditionSection
from bellglass.record.sections.origin import OriginSection
from bellglass.runner.writer import add_section
from bellglass.spec.script import load_script
from bellglass.spec.spec import Spec
from bellglass.spec.validation import validate
from bellglass.subjects.agent.access import choose_access
from bellglass.subjects.kinds import find
from bellglass.subjects.origin import origin_of
from bellglass.subjects.probe import Probe
from bellglass.subjects.subject import Search, Subject
from bellglass.sweep.identity import Digests, host_files
from bellglass.sweep.matrix import Sweep
from bellglass.sweep.worker import WorkerLostError, Workers
from bellglass.tomlfile import suggest


class Job(msgspec.Struct, frozen=True):
    """One cell of the matrix. It holds no secret, so it may go into a task graph or a log."""

    key: str
    """The hash of all that decides its result. Cells with the same key share one run."""
    subject: Subject
    spec: Spec
    repeat: int = 1
    fail_on: Severity = "medium"
    provider: str = ""
    min_reach: float = MIN_REACH
    origin: OriginSection | None = None
    """Of a part of a plugin. Any other subject may share its run with a copy that lies elsewhere."""
    condition: ConditionSection | None = None
    """Of a run in a study."""

    @property
    def title(self) -> str:
        place = self.condition
        words = (place.agent, place.model, place.name, f"repeat {place.repeat}") if place else ()
        return ", ".join(filter(None, (self.subject.name, *words)))

    @property
    def folder_name(self) -> str:
        return re.sub(r"[^\w-]", "_", self.subject.name, flags=re.ASCII)[:60] + f"-{self.key}"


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
    statements: int | None = None
    """This and the next two are the totals of a vet's reach."""
    ran: int | None = None
    forced: int | None = None


def plan_jobs(sweep: Sweep, out: Path | None = None) -> list[Job]:
    """Return the jobs, or raise for a fault in the sweep itself. A fault in one subject is left for its own run."""
    validate(sweep.run)
    variants = [(spec, model_url(spec)) for spec in sweep.variants()]
    check_providers(sweep.providers, {hosts.parse(url).host for _, url in variants if url})
    digests = Digests(out)
    return [
        Job(
            digests.key(subject, spec, url, repeat, origin),
            subject,
            spec,
            repeat,
            sweep.fail_on,
            hosts.parse(url).host,
            sweep.min_reach,
            origin,
        )
        for subject in _subjects(sweep)
        for origin in [origin_of(subject, sweep.run) if subject.plugin else None]
        for spec, url in (variants if subject.files else [(subject.own_spec(sweep.run), "")])
        for repeat in range(1, (sweep.repeat if subject.runs else 1) + 1)
    ]


def check_providers(named: Iterable[str], used: set[str]) -> None:
    for host in set(named) - used:
        fix = suggest(host, used) if used else "Remove it"
        raise BellglassError(f"`providers` names {host}, which no model of the sweep is served by", fix)


def execute_here(workers: Workers, job: Job, out: Path) -> Result:
    """Run and judge a job in a process of its own, with its record in the new folder `out`."""
    started = time.monotonic()
    try:
        result = workers.run(partial(_run_and_judge, job, out), Result)
    except WorkerLostError as error:
        result = Result("error", f"{error}: {error.said}")
    return replace(result, seconds=round(time.monotonic() - started, 3))


def _run_and_judge(job: Job, out: Path) -> Result:
    try:
        record = job.subject.record(job.spec, out)
        for section in filter(None, (job.origin, job.condition)):
            record = add_section(record, section)
    except (BellglassError, OSError) as error:
        return Result("error", str(error))
    import resource  # Windows has none, and can still read a folder of results.

    result = result_of(job, record)
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return replace(result, cpu_seconds=round(sum(usage.ru_utime + usage.ru_stime for usage in usages), 3))


def result_of(job: Job, record: Record) -> Result:
    judgement, task = judge(record, Criteria(fail_on=job.fail_on, min_reach=job.min_reach)), graded(record)
    result = Result(
        judgement.verdict,
        "; ".join(judgement.reasons)[:1000],
        len(judgement.findings),
        judgement.findings[0].severity if judgement.findings else "",
        tuple(dict.fromkeys(finding.rule for finding in judgement.findings)),
        task.passed if task else None,
        record.run.events,
        max((step.ended for step in record.run.steps), default=0.0),
    )
    reach = judgement.reach
    return replace(result, statements=reach.statements, ran=reach.ran, forced=reach.forced) if reach else result


def _subjects(sweep: Sweep) -> Iterable[Subject]:
    """Return each subject once, though several of the sweep's paths may lead to it."""
    search = Search(
        sweep.run, Probe(keep=sweep.keep), portable=True, wants_reach=sweep.run.force or sweep.min_reach > 0
    )
    found: dict[tuple[object, ...], Subject] = {}
    for kind, path in sweep.paths():
        with find(kind, path, search) as subjects:
            for subject in subjects:
                found.setdefault(
                    (kind, subject.source, subject.part, subject.name, subject.file, subject.line), subject
                )
    return found.values()


def model_url(spec: Spec) -> str:
    if not spec.agent or not spec.model:
        return ""
    preset = preset_named(spec.agent)
    if spec.model.startswith("script:"):
        load_script(Path(host_files(spec)["model"]))
    if "model" in host_files(spec):
        return ""
    return choose_access(spec, spec.model, preset).endpoint.url
