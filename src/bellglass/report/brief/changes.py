"""What changed between two versions on a screen, alone or above a verdict."""

from collections import Counter
from collections.abc import Iterator

from click import style

from bellglass.analysis.updates.change import KINDS, Diff, SubjectDiff
from bellglass.record.finding import rank
from bellglass.report import diff as whole
from bellglass.report.brief.screen import Entry, Need, clipped, fit

_GRAVE = ("description", "instructions", "finding", "host", "credential")
_FIRST = 2
"""So many changes get room before the details of a verdict do, and so many new lines of each change."""
_LINE = "line{s} of changes"


def render_changes(diff: Diff, width: int) -> str:
    *body, ending = change_entries(diff, width)
    return fit([body], [ending], width)


def change_entries(diff: Diff, width: int) -> list[Entry]:
    """The subject with the gravest change comes first."""
    ordered = sorted(whole.subjects(diff), key=_mildness)
    entries = [entry for at, one in enumerate(ordered) for entry in _subject(one, width, is_first=not at)]
    return [*entries, Entry([whole.ending(diff)])]


def _mildness(diff: SubjectDiff) -> tuple[int, int]:
    new = [one for one in diff.changes if one.change != "removed"]
    severity = max((rank(one.severity) for one in new if one.severity), default=-1)
    return -severity, min((KINDS.index(one.kind) for one in new), default=len(KINDS))


def _subject(diff: SubjectDiff, width: int, *, is_first: bool) -> Iterator[Entry]:
    groups = list(whole.items(diff, width, 2 * width))
    # It may be all that is shown of a subject.
    kinds = ", ".join(whole.HEADINGS[kind].lower() for kind, _ in groups)
    lines = [style(line, bold=True) for line in clipped(whole.heading(diff) + f": {kinds}" * bool(kinds), width)]
    yield (top := Entry(lines, Need.FIRST if is_first else Need.GRAVE, f"{diff.change} subject{{s}}", order=is_first))
    for number, (kind, group) in enumerate(groups):
        last = top
        # What is gone can do no harm, so it yields its room to what is new.
        group.sort(key=lambda item: (item.first.change == "removed", -rank(item.first.severity or "info")))
        for at, item in enumerate(group):
            if item.first.change == "removed" or at >= _FIRST:
                need = Need.MILD
            elif is_first and number < _FIRST and not at:
                need = Need.FIRST
            else:
                need = Need.GRAVE if kind in _GRAVE else Need.CONTEXT
            title = item.title[:2] if len(item.title) <= 2 else [item.title[0], item.title[1][: width - 1] + "…"]
            lines = [f"  {whole.HEADINGS[kind]}"] * (not at) + title
            yield (last := Entry(lines, max(need, last.need), "change{s}", after=last, order=top.order))
            yield from _body(item, last)
    for at, gap in enumerate(whole.gap_lines(diff)):
        yield Entry(clipped(gap, width, 2, "  ", "    "), Need.MILD if at else Need.CONTEXT, "gap{s}", after=top)


def _body(item: whole.Item, title: Entry) -> Iterator[Entry]:
    """The first new lines get room with their title, however many old ones come before them."""
    seen: Counter[str] = Counter()
    for sign, line in item.body:
        seen[sign] += 1
        if sign == "+" and seen[sign] <= _FIRST:
            need = title.need
        else:
            need = max(title.need, Need.CONTEXT) if seen[sign] == 1 else Need.DETAIL
        yield Entry([line], need, _LINE if sign else "", after=title, order=title.order)
