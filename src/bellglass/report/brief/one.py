"""One record's verdict on a screen."""

from collections.abc import Iterator, Sequence

from click import unstyle

from bellglass.analysis.capability import KINDS
from bellglass.analysis.judgement import Judgement, Verdict
from bellglass.record.finding import rank
from bellglass.record.record import Record
from bellglass.report.brief.findings import behind, told
from bellglass.report.brief.screen import HEIGHT, Entry, Need, clipped, fit
from bellglass.report.repeats import by_rule, waived_sentence
from bellglass.report.sections.listing import section_lines
from bellglass.report.terminal import printable
from bellglass.report.text import ending, heading, origin_lines, styled

_DETAIL = "line{s} of detail"
_FIRST = 3
"""So many rules and reasons get room before anything else does."""


def render_one(record: Record, judgement: Judgement, width: int, *, kept: bool, changes: Sequence[Entry] = ()) -> str:
    body = [_about(record, judgement, width), _capabilities(judgement, width), _findings(record, judgement, width)]
    return fit([*map(list, body), changes], list(_ending(record, judgement, width, kept)), width)


def verdict_lines(line: str, verdict: Verdict, width: int) -> list[str]:
    first, *rest = clipped(unstyle(line), width, 3)
    start, colon, end = first.rpartition(f": {verdict}")
    return [f"{start}: {styled(verdict)}{end}" if colon else first, *rest]


def _about(record: Record, judgement: Judgement, width: int) -> Iterator[Entry]:
    for line in origin_lines(record):
        yield Entry(clipped(line, width, 2), Need.FIRST, _DETAIL)
    for line in heading(record):
        yield Entry(clipped(line, width, 2), Need.CONTEXT, _DETAIL)
    for lines in filter(None, section_lines(record)):
        title = Entry(clipped(lines[0], width, 2), Need.FIRST, _DETAIL)
        yield title
        # A list that stopped halfway would pass for a whole one.
        if rest := [part for line in lines[1:] for part in _indented(line, width)]:
            yield Entry(rest, Need.DETAIL, _DETAIL, len(lines) - 1, title)
    if judgement.reach:
        from bellglass.report.sections.reach import reach_lines

        if missed := reach_lines(judgement.reach):
            yield Entry(missed, Need.DETAIL, _DETAIL, len(missed))


def _indented(line: str, width: int) -> list[str]:
    """Keep a line's columns if it fits."""
    return [line] if len(line) <= width else clipped(line, width, 2, line[: min(len(line) - len(line.lstrip()), 8)])


def _capabilities(judgement: Judgement, width: int) -> Iterator[Entry]:
    for kind in KINDS:
        own = sorted((one for one in judgement.capabilities or () if one.kind == kind), key=lambda one: one.declared)
        if not own:
            continue
        is_grave = kind in ("host", "credential")
        names = [
            printable(one.resource, width // 2) + " (not declared)" * (is_grave and not one.declared) for one in own
        ]
        start = f"{kind.capitalize()}s: ".ljust(len("Credentials: "))
        for count in range(min(len(names), width), 0, -1):
            line = start + ", ".join(names[:count]) + f" and {len(names) - count:,} more" * (count < len(names))
            if len(line) <= width:
                break
        lines = [line] if len(line) <= width else clipped(line, width, 2)
        yield Entry(lines, Need.FIRST if is_grave else Need.MILD, f"{kind}{{s}}", len(own), order=-1)


def _findings(record: Record, judgement: Judgement, width: int) -> Iterator[Entry]:
    groups, last = by_rule(judgement.findings), None
    said: list[list[str]] = []
    for at, group in enumerate(groups):
        is_grave = rank(group[0].severity) > rank("low") or (not at and judgement.verdict == "findings")
        need = Need.MILD if not is_grave else Need.ALWAYS if not at else Need.FIRST if at < _FIRST else Need.GRAVE
        yield (last := told(group, need, last, width))
        for lines in behind(record, group, width) if at < HEIGHT else ():
            if lines and lines not in said:
                said.append(lines)
                yield Entry(lines, max(need, Need.CONTEXT if at else Need.FIRST), after=last)
    if judgement.verdict == "findings" and (worst := groups[0][0]).fix:
        yield Entry(clipped(f"{worst.reason} {worst.fix}", width, 3, "Why it matters: ", "  "), Need.CONTEXT)


def _ending(record: Record, judgement: Judgement, width: int, is_kept: bool) -> Iterator[Entry]:
    if judgement.waived:
        yield Entry(clipped(waived_sentence(judgement.waived), width, 2))
    for at, note in enumerate(judgement.notes):
        yield Entry(clipped(f"Note: {note}", width, 2), Need.MILD if at else Need.CONTEXT, "note{s}")
    verdict, *rest = ending(record, judgement)
    yield Entry(verdict_lines(verdict, judgement.verdict, width))
    reasons, last = [line for line in rest if line.startswith("- ")], None
    yield from (Entry(clipped(line, width, 2)) for line in rest[: len(rest) - len(reasons)])
    for at, reason in enumerate(reasons):
        need = Need.ALWAYS if not at else Need.CONTEXT if at < _FIRST else Need.MILD
        yield (
            last := Entry(
                clipped(reason[2:], width, 3 if at < _FIRST else 2, "- "), need, "reason{s}", after=last, order=1
            )
        )
    if is_kept:
        yield Entry([f"Record: {printable(str(record.path))}"])
