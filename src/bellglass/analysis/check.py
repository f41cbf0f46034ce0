"""A record to a verdict, in one pass over its events."""

import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date

from msgspec.structs import replace

from bellglass.analysis.attribution import Attribution
from bellglass.analysis.completeness import missing_evidence
from bellglass.analysis.detector import DetectorFactory
from bellglass.analysis.evidence import Evidence
from bellglass.analysis.feed import feed
from bellglass.analysis.finding import Finding, Judgement, Severity, Verdict, rank
from bellglass.analysis.locating import locate
from bellglass.analysis.processes import Processes
from bellglass.analysis.rules.catalogue import watchers
from bellglass.analysis.waiving import Waivers
from bellglass.record.record import Record
from bellglass.spec.rule import Rule
from bellglass.spec.waiver import Waiver

# The detector of each kind of run, by the section that marks its records. Imported only for such a record.
KINDS = {"agent": "agent:AgentDetector", "mcp": "mcp:McpDetector", "vet": "vet:VetDetector"}

Approval = Callable[[Record, Finding], bool]


def check(
    record: Record,
    *,
    fail_on: Severity = "medium",
    rules: Sequence[Rule] = (),
    waivers: Sequence[Waiver] = (),
    today: date | None = None,
    strict: bool = False,
    detectors: Iterable[DetectorFactory] = (),
    approved: Approval | None = None,
) -> Judgement:
    """Judge a record by the built-in rules, the user's `rules`, and any further `detectors`.

    `waivers` need `today`, since an analysis reads no clock. `approved` says which findings a profile has accepted.
    With `strict`, what was only partly exercised is a doubt.
    """
    if waivers and today is None:
        raise ValueError("waivers expire, so `check` needs `today`")
    waiving = Waivers(waivers, today or date.min, record.run)

    def settle(finding: Finding) -> Finding:
        if record.run.skills and not finding.location:
            finding = replace(finding, location=locate(record, finding))
        in_profile = approved is not None and approved(record, finding)
        return replace(finding, waiver="the profile accepts it" if in_profile else waiving.reason(finding))

    processes = Processes()
    attribution = Attribution(record, processes)
    evidence = Evidence(
        record, processes, attribution, (lambda one: settle(one).waiver) if waivers or approved else None, fail_on
    )
    built_in = watchers(evidence, rules)
    others = [factory(record, processes, attribution) for factory in (*_kinds(record), *detectors)]
    events_read = feed(
        record,
        [
            *((action, processes.see) for action in processes.actions),
            *((action, attribution.see) for action in attribution.actions),
            *((action, watcher.handler(action)) for watcher in built_in for action in watcher.actions),
            *((action, detector.see) for detector in others for action in detector.actions),
        ],
    )
    for watcher in built_in:
        watcher.finish()

    found = sorted(
        map(settle, [*evidence.findings(), *(one for other in others for one in other.findings())]), key=_order
    )
    findings = tuple(finding for finding in found if not finding.waiver)
    partial = tuple(dict.fromkeys(part for detector in others for part in detector.partial()))
    doubts = [
        *missing_evidence(record, events_read),
        *evidence.doubts(),
        *(doubt for watcher in built_in for doubt in watcher.doubts()),
        *(doubt for detector in others for doubt in detector.doubts()),
        *(partial if strict else ()),
    ]
    failing = sum(rank(finding.severity) >= rank(fail_on) for finding in findings)
    verdict: Verdict = "findings" if failing else "inconclusive" if doubts else "clean"
    counted = [f"{failing} finding{'s' * (failing > 1)} at or above {fail_on}"] if failing else []
    return Judgement(
        verdict=verdict,
        reasons=tuple(dict.fromkeys(counted + doubts)),
        findings=findings,
        waived=tuple(finding for finding in found if finding.waiver),
        notes=tuple(dict.fromkeys([*(note for other in others for note in other.notes()), *waiving.notes(found)])),
        partial=partial,
    )


def _kinds(record: Record) -> Iterator[DetectorFactory]:
    run = record.run
    for section, place in KINDS.items():
        if section in run.sections:
            module, name = place.split(":")
            yield getattr(importlib.import_module(f"bellglass.analysis.{module}"), name)
    obligations = run.spec.get("obligations")
    if run.sections.keys() & {"task", "agent", "image"} or (
        isinstance(obligations, dict) and any(obligations.values())
    ):
        from bellglass.analysis.conformance import DETECTORS

        yield from DETECTORS


def _order(finding: Finding) -> tuple[int, int, str, str]:
    return -rank(finding.severity), min(finding.events, default=0), finding.rule, finding.resource
