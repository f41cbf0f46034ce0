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
from bellglass.record.finding import Finding, rank
from bellglass.record.record import Record
from bellglass.record.sections.agent import AgentSection
from bellglass.record.store import write_atomically
from bellglass.report import trajectory
from bellglass.report.html import contents
from bellglass.report.html.figures import figures
from bellglass.report.html.listings import MOST_LINES, Listing, listings, skill_line
from bellglass.report.html.page import render_page
from bellglass.report.html.requests import Requests
from bellglass.report.html.sets import gravest, set_views
from bellglass.report.html.timeline import Timeline
from bellglass.report.overview import grouped, tally, title
from bellglass.report.repeats import waived_sentence
from bellglass.report.sections.listing import section_lines
from bellglass.report.sections.text import text_total
from bellglass.report.text import basis, extent, sentence

MOST_EVENTS = 1_000_000
"""In a whole page, shared between its runs."""
_MOST_EVENTS_OF_A_RUN = 250_000
_MOST_FINDINGS = 200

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
    findings: tuple[Finding, ...]
    """Those that are shown: the worst first, and the waived last."""
    timeline: Timeline
    agent: str
    activity: Activity | None
    summary: RunSummary
    sections: str
    """What a vet, a task or an image build has to say."""
    listings: list[Listing]
    unlisted: int
    """How many more files have code."""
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
            if line.number in one.cited
        }

    @cached_property
    def requests(self) -> Requests:
        return Requests(self.record, self.findings)


def write_report(results: Sequence[tuple[Record, Judgement]], path: Path) -> None:
    """Write judged records as one HTML file that loads nothing else."""
    records = [record for record, _ in results]
    names = _names([record.path for record in records])
    runs = [
        _view(record, name, judgement, len(results)) for (record, judgement), name in zip(results, names, strict=True)
    ]
    groups = grouped(results) if len(results) > 1 else []
    subjects = [(part.origin.source, part.origin.kind, part.origin.name) for one in groups for part in one.parts]
    findings = (run.judgement.findings for run in runs)
    # Vets are compared only if one repeats another. Every pair of a marketplace's parts would say nothing.
    is_overview = bool(groups) and (len(set(subjects)) == len(runs) or any(one.is_plugin for one in groups))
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
        extent=extent(whole, *records),
        basis=basis(whole),
        runs=runs,
        named=named,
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
        trajectory=trajectory,
        contents=contents,
    )
    write_atomically(path, page.encode())


def _view(record: Record, name: str, judgement: Judgement, runs: int) -> RunView:
    most = min(MOST_EVENTS // runs, _MOST_EVENTS_OF_A_RUN)
    worst_first = sorted(judgement.findings, key=lambda finding: -rank(finding.severity))
    shown = (*worst_first, *judgement.waived)[:_MOST_FINDINGS]
    evidence = {seq for finding in shown for seq in finding.events}
    agent, context = AgentSection.of(record), Context(record)
    timeline, tracker = Timeline(context, evidence, most), ActivityTracker(context)

    def see_both(event: Event) -> None:
        timeline.see(event)
        tracker.see(event)

    summary = summarise(context, "focused", see_both if agent else timeline.see)
    cited = {
        (place.file, place.line) for one in shown for place in (one.location, one.condition) if place and place.line
    }
    return RunView(
        record,
        name,
        judgement,
        shown,
        timeline,
        trajectory.headline(agent) if agent else "",
        tracker.result() if agent else None,
        summary,
        "\n".join(unstyle(line) for lines in section_lines(record, skip={"agent"}) for line in lines),
        *listings(record, cited, MOST_LINES // runs),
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
