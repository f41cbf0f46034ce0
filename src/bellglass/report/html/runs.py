"""Records as one page."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from click import unstyle

from bellglass.analysis.activity import Activity, ActivityTracker
from bellglass.analysis.capability import KINDS
from bellglass.analysis.compare.comparison import compare_summaries
from bellglass.analysis.compare.summary import RunSummary, summarise
from bellglass.analysis.detector import Context
from bellglass.analysis.judgement import Judgement, combined, worst
from bellglass.analysis.reach import percent, tell_lines
from bellglass.record.event import Event
from bellglass.record.finding import Finding
from bellglass.record.record import Record
from bellglass.record.sections.agent import AgentSection
from bellglass.record.sections.origin import OriginSection
from bellglass.record.store import write_atomically
from bellglass.report import trajectory
from bellglass.report.html import contents
from bellglass.report.html.figures import figures
from bellglass.report.html.findings import Alike, choose, mentions
from bellglass.report.html.listings import Listing, listings, skill_line
from bellglass.report.html.page import render_page
from bellglass.report.html.requests import Requests
from bellglass.report.html.room import Room, of_runs, of_subjects
from bellglass.report.html.sets import gravest, set_views
from bellglass.report.html.timeline import Timeline
from bellglass.report.overview import grouped, tally, title
from bellglass.report.repeats import waived_sentence
from bellglass.report.sections.listing import section_lines
from bellglass.report.sections.text import text_total
from bellglass.report.text import basis, extent, sentence

TONES = {
    **dict.fromkeys(("clean", "created", "executed"), "good"),
    **dict.fromkeys(("findings", "critical", "high", "deleted"), "bad"),
    **dict.fromkeys(("inconclusive", "medium", "denied", "changed", "listed"), "warn"),
    **dict.fromkeys(("approved", "low", "read", "forced"), "info"),
}


class CitedLine(NamedTuple):
    anchor: str
    """The end of its id."""
    text: str


@dataclass(frozen=True)
class RunView:
    record: Record
    name: str
    judgement: Judgement
    origin: OriginSection | None
    """Of a vet."""
    room: Room
    alike: list[Alike]
    findings: tuple[Finding, ...]
    """Those that are shown, in the order of `alike`."""
    timeline: Timeline
    agent: str
    activity: Activity | None
    summary: RunSummary
    sections: str
    """What a vet, a task or an image build has to say."""
    listings: list[Listing]
    unlisted: int
    """How many more files there are."""
    passes: frozenset[int]
    """The steps that ran rewritten code."""
    ran: bool
    """False if only its text was read."""

    @cached_property
    def cited_lines(self) -> dict[tuple[str, int], CitedLine]:
        """Return each listed line that a finding names, by its file and number."""
        return {
            (one.reach.path, line.number): CitedLine(f"{at}-{line.number}", line.text.strip())
            for at, one in enumerate(self.listings)
            for line in one.lines
            if line.number in one.mentions
        }

    @cached_property
    def requests(self) -> Requests:
        return Requests(self.record, self.findings)


def write_report(results: Sequence[tuple[Record, Judgement]], path: Path) -> None:
    """Write judged records as one HTML file that loads nothing else."""
    records = [record for record, _ in results]
    names = _names([record.path for record in records])
    groups = grouped(results)
    subjects = [(part.origin.source, part.origin.kind, part.origin.name) for one in groups for part in one.parts]
    # Vets are compared only if one repeats another. Every pair of a marketplace's parts would say nothing.
    is_overview = len(subjects) > 1 and (len(set(subjects)) == len(results) or any(one.is_plugin for one in groups))
    rooms = of_subjects([one.verdict for _, one in results]) if is_overview else of_runs(len(results))
    runs = [_view(*result, name, room) for result, name, room in zip(results, names, rooms, strict=True)]
    findings = (run.judgement.findings for run in runs)
    comparison = None if is_overview else compare_summaries(records, [run.summary for run in runs], findings, "focused")
    judgements, ran = [run.judgement for run in runs], [run.ran for run in runs]
    sets = set_views(comparison, judgements, ran, one_subject=len(set(subjects)) <= 1) if comparison else []
    verdict = worst(one.verdict for one in judgements)
    whole = combined([(run.name, run.judgement) for run in runs])
    named = title(groups) if is_overview else names[0] if len(runs) == 1 else f"{len(runs)} runs"
    page = render_page(
        "runs.html",
        f"{verdict.capitalize()}: {named}",
        styles=["runs.css", "vetted.css", *["overview.css"] * is_overview],
        scripts=["timeline.js", "runs.js", *["overview.js"] * is_overview],
        verdict=verdict,
        extent=extent,
        basis=basis,
        runs=runs,
        subject=title(groups) if is_overview or len(subjects) == 1 else "",
        groups=groups if is_overview else [],
        counts=groups[0].counts if len(groups) == 1 else tally(one.verdict for one in groups),
        first=groups[0].parts[0].number if is_overview else gravest(judgements, range(len(runs))),
        comparison=comparison,
        sets=sets,
        whole=whole,
        waivers=waived_sentence,
        figures=figures,
        skill_line=skill_line,
        tally=tally,
        tones=TONES,
        kinds=KINDS,
        sentence=sentence,
        text_total=text_total,
        percent=percent,
        tell_lines=tell_lines,
        join=shlex.join,
        shell_word=shlex.quote,
        trajectory=trajectory,
        contents=contents,
    )
    write_atomically(path, page.encode())


def _view(record: Record, judgement: Judgement, name: str, room: Room) -> RunView:
    alike = choose(judgement, room.findings)
    shown = tuple(one.finding for group in alike for one in group.shown)
    evidence = {seq for finding in shown for seq in finding.events}
    agent, context = AgentSection.of(record), Context(record)
    timeline, tracker = Timeline(context, evidence, room), ActivityTracker(context)

    def see_both(event: Event) -> None:
        timeline.see(event)
        tracker.see(event)

    summary = summarise(context, "focused", see_both if agent else timeline.see)
    return RunView(
        record,
        name,
        judgement,
        context.sections.subject,
        room,
        alike,
        shown,
        timeline,
        trajectory.headline(agent) if agent else "",
        tracker.result() if agent else None,
        summary,
        "\n".join(unstyle(line) for lines in section_lines(record, skip={"agent"}) for line in lines),
        *listings(record, mentions(alike), room.lines),
        frozenset(context.sections.reach.steps if context.sections.reach else ()),
        not context.nothing_ran,
    )


def _names(paths: Sequence[Path]) -> list[str]:
    """Return the shortest ends of the paths that tell them apart."""
    for length in range(1, 4):
        names = ["/".join(path.absolute().parts[-length:]) for path in paths]
        if len(set(names)) == len(names):
            return names
    return list(map(str, paths))
