"""A rule's findings in a few lines: what happened, where, and the line behind it."""

from collections.abc import Iterator, Sequence

from bellglass.analysis.locating import source_line
from bellglass.record.finding import Finding, rank
from bellglass.record.record import Record
from bellglass.report.brief.screen import Entry, Need, clipped
from bellglass.report.text import coloured, condition_phrase, place_name, sentence, target


def told(group: Sequence[Finding], need: Need, after: Entry | None, width: int, indent: str = "") -> Entry:
    """Tell the first finding of a group, and count the others."""
    first = group[0]
    actor = first.actor if first.actor != "command command" else ""
    parts = (
        first.rule + f" ({len(group):,} findings)" * (len(group) > 1),
        place_name(first.location) if first.location else actor,
        first.evidence if first.evidence != "observed" else "",
        f"event {first.events[-1]}" if first.events else "",
    )
    start = f"{indent}{first.severity} "
    (heading,) = clipped(" · ".join(filter(None, parts)), width, 1, start)
    lines = [f"{indent}{coloured(first.severity)} {heading.removeprefix(start)}"]
    lines += clipped(sentence(first), width, 2, f"{indent}  ")
    # The quote is all that a finding in the text has to show. Each line is marked, so that none can pass for ours.
    lines += clipped(first.quote, width, 2, f"{indent}  > ", f"{indent}  > ")
    return Entry(lines, need, f"{first.severity} finding{{s}}", len(group), after, rank(first.severity), first.severity)


def behind(record: Record, group: Sequence[Finding], width: int, indent: str = "") -> Iterator[list[str]]:
    """Yield the line or command behind a group's first finding, what was forced, and what the others are about."""
    first = group[0]
    if not first.quote:
        line = source_line(record, first.location) if first.location else ""
        yield clipped(line or "".join(first.ancestry[-1:]), width, 1, f"{indent}  {'>' if line else '$'} ")
    if condition := first.condition:
        yield clipped(": ".join(filter(None, (condition_phrase(condition), condition.code))), width, 1, f"{indent}  ")
    others = dict.fromkeys(map(target, group))
    if len(others) > 1:
        yield clipped(", ".join(list(others)[1:width]), width, 1, f"{indent}  Also: ")
