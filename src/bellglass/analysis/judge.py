"""A record to a verdict, in one pass over its events."""

import functools
import importlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from bellglass.analysis.collector import Evidence
from bellglass.analysis.completeness import missing_evidence
from bellglass.analysis.context.attribution import Attribution
from bellglass.analysis.context.processes import Processes
from bellglass.analysis.criteria import Criteria
from bellglass.analysis.detector import DetectorFactory
from bellglass.analysis.detectors.registry import watchers
from bellglass.analysis.feed import feed
from bellglass.analysis.judgement import Judgement, Verdict
from bellglass.analysis.locating import locate
from bellglass.analysis.waiving import UNUSED, Waivers
from bellglass.record.finding import Finding, rank
from bellglass.record.record import Record

# The detector of each kind of run, by the section that marks its records. Imported only for such a record.
KINDS = {
    "agent": "detectors.agent:AgentDetector",
    "mcp": "detectors.mcp.server:McpDetector",
    "vet": "detectors.skill:VetDetector",
}

DEFAULT = Criteria()


def judge_all(records: Iterable[Record], criteria: Criteria = DEFAULT) -> list[tuple[Record, Judgement]]:
    """A waiver that no record had a use for is noted once, at the end."""
    results = [(record, judge(record, criteria)) for record in records]
    unused = [
        note
        for _, last in results[-1:]
        for note in last.notes
        if note.startswith(UNUSED) and all(note in judgement.notes for _, judgement in results)
    ]
    for number, (record, judgement) in enumerate(results):
        notes = [note for note in judgement.notes if not note.startswith(UNUSED)]
        results[number] = record, replace(judgement, notes=(*notes, *unused * (number == len(results) - 1)))
    return results


def judge(record: Record, criteria: Criteria = DEFAULT) -> Judgement:
    """Judge a record by the catalogue's rules and the user's criteria."""
    criteria.refuse_own_files(_subject_folders(record))
    fail_on, strict, rules, waivers = criteria.fail_on, criteria.strict, criteria.rules, criteria.waivers
    waiving = Waivers(waivers, criteria.today, record.run)
    detectors: list[DetectorFactory] = []
    approved = None
    if criteria.profile:
        from bellglass.analysis.detectors import drift

        detectors, approved = (
            [drift.drift_detector(criteria.profile)],
            functools.partial(drift.approved, criteria.profile),
        )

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
        from bellglass.analysis.detectors.task.conformance import DETECTORS

        yield from DETECTORS


def _order(finding: Finding) -> tuple[int, int, str, str]:
    return -rank(finding.severity), min(finding.events, default=0), finding.rule, finding.resource


def _subject_folders(record: Record) -> Iterator[Path]:
    run = record.run
    server = run.sections.get("mcp")
    code = server.get("code") if isinstance(server, dict) else None
    named = [*(skill.source for skill in run.skills), run.spec.get("task"), *(code if isinstance(code, list) else ())]
    yield record.path
    yield from (Path(run.started_in, name) for name in named if name and isinstance(name, str) and "\0" not in name)
