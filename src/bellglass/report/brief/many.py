"""The verdict on several subjects on a screen: a row for each, worst first, with its findings while there is room."""

from collections.abc import Iterator, Sequence

from click import style

from bellglass.analysis.judgement import combined
from bellglass.record.finding import rank
from bellglass.report.brief.findings import behind, told
from bellglass.report.brief.one import verdict_lines
from bellglass.report.brief.screen import HEIGHT, Entry, Need, clipped, fit
from bellglass.report.overview import Group, Part
from bellglass.report.repeats import by_rule, waived_sentence
from bellglass.report.table import notes, records_line, verdict_line
from bellglass.report.terminal import printable
from bellglass.report.text import styled

_VERDICT_WIDTH = len("inconclusive  ")
_FEW = 8
"""So many subjects are all named, even if they are clean."""
_INDENT = "  "
_COUNTED = {"findings": "subject{s} with findings"}


def render_many(groups: Sequence[Group], width: int, *, kept: bool, changes: Sequence[Entry] = ()) -> str:
    parts = [part for group in groups for part in group.parts]
    whole = combined([("", part.judgement) for part in parts])
    ending = [Entry(clipped(waived_sentence(whole.waived), width, 2))] if whole.waived else []
    ending += (
        Entry(clipped(note, width, 2), Need.MILD if at else Need.GRAVE, "note{s}", order=HEIGHT)
        for at, note in enumerate(notes(parts))
    )
    ending += [Entry([line]) for line in records_line(parts) if kept]
    ending.append(Entry(verdict_lines(verdict_line(groups, whole), whole.verdict, width)))
    return fit([list(_table(groups, width)), changes], ending, width)


def _table(groups: Sequence[Group], width: int) -> Iterator[Entry]:
    """A plugin among others is one row, told by its worst part."""
    rows: list[tuple[str, Sequence[Part], bool]]
    if len(groups) == 1:
        rows = [(part.origin.part, (part,), False) for part in groups[0].parts]
    else:
        rows = [
            (f"{one.kind} {one.name}" if one.is_plugin else one.parts[0].origin.part, one.parts, one.is_plugin)
            for one in groups
        ]
    names = [name for name, *_ in rows]
    column = min(max(len(printable(name)) for name in ("Subject", *names[:HEIGHT])), width // 3)
    yield Entry([style(f"{'Verdict':{_VERDICT_WIDTH}}{'Subject':{column}}  Why", bold=True)])
    last = None
    for at, (name, parts, is_plugin) in enumerate(rows):
        worst, verdict = parts[0], parts[0].judgement.verdict
        why = groups[at].gist if is_plugin else worst.gist
        # Only their places tell subjects of one name apart.
        if at < HEIGHT and names.count(name) > 1:
            why = f"{groups[at].source if is_plugin else worst.place}: {why}"
        (label,), said = clipped(name, column) or [""], clipped(why, width - _VERDICT_WIDTH - column - 2)
        line = f"{styled(verdict)}{' ' * (_VERDICT_WIDTH - len(verdict))}{label:{column}}  {''.join(said)}"
        is_due = verdict in ("findings", "inconclusive") or len(rows) <= _FEW
        need = Need.ALWAYS if not at else Need.FIRST if is_due else Need.MILD
        yield (last := Entry([line.rstrip()], need, _COUNTED.get(verdict, f"{verdict} subject{{s}}"), after=last))
        yield from _details(parts, last, width, is_first=not at)


def _details(parts: Sequence[Part], row: Entry, width: int, *, is_first: bool) -> Iterator[Entry]:
    records = {id(finding): part.record for part in parts for finding in part.judgement.findings}
    last, has_findings = row, parts[0].judgement.verdict == "findings"
    for at, group in enumerate(by_rule(finding for part in parts for finding in part.judgement.findings)):
        severity = rank(group[0].severity)
        is_grave = severity > rank("low") or (has_findings and not at)
        need = Need.DETAIL if not is_grave else Need.ALWAYS if is_first and not at else Need.GRAVE
        last = told(group, need, last, width, _INDENT)
        yield last
        if is_grave and not at:
            for lines in list(behind(records[id(group[0])], group, width, _INDENT))[:1]:
                yield Entry(lines, need, after=last, order=last.order)
    if parts[0].judgement.verdict == "inconclusive" or has_findings:
        # The row has the start of an inconclusive part's first reason.
        last = row
        for at, reason in enumerate(dict.fromkeys(one for part in parts for one in part.judgement.doubts)):
            need = Need.DETAIL if at else Need.CONTEXT
            yield (last := Entry(clipped(reason, width, 2, f"{_INDENT}- "), need, "reason{s}", after=last, order=-1))
