"""What changed between two versions, for the terminal."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from click import style

from bellglass.analysis.context.uses import shared_start
from bellglass.analysis.updates.change import Change, Diff, Side, SubjectDiff
from bellglass.report.terminal import printable

_WIDTH = 116
_MOST_LINES = {"text": 60, "code": 16}
"""Of one file."""
_MOST_OF_A_KIND = 40
_LONGEST_LINE, _CONTEXT = 1500, 100
_SIGNS = {"added": "+", "removed": "-", "changed": "~"}
_HEADINGS = {
    "description": "Descriptions", "instructions": "Instructions", "finding": "Findings", "host": "Hosts",
    "credential": "Credentials", "program": "Programs", "write": "Writes", "install": "Installs", "tool": "Tools",
    "prompt": "Prompts", "resource": "Resources", "schema": "Schemas", "annotation": "Titles and annotations",
    "setting": "Settings", "text": "Text", "code": "Code", "file": "Other files", "package": "Packages",
}  # fmt: skip
_ON_ONE_LINE = ("schema", "annotation", "package")
_ALL = "--format json has all"


def render_diff(diff: Diff) -> str:
    told = [one for one in diff.subjects if one.change != "unchanged" or len(diff.subjects) == 1]
    return "\n\n".join([*("\n".join(_subject(one)) for one in told), _ending(diff)])


def _ending(diff: Diff) -> str:
    counts = Counter(one.change for one in diff.subjects)
    each = f" ({', '.join(f'{count} {change}' for change, count in counts.items())})" * (len(diff.subjects) > 1)
    has_gaps = any(
        side and side.gaps for one in diff.subjects if one.change != "unchanged" for side in (one.old, one.new)
    )
    if diff.result == "changed":
        return f"{style('Changed', 'red')}{each}.{' The records have gaps, so more may have changed.' * has_gaps}"
    if diff.result == "unknown":
        return (
            f"{style('Not known', 'yellow')}{each}. No change was seen, but the records have gaps that could hide one."
        )
    is_same = all(one.old and one.new and one.new.content == one.old.content != "" for one in diff.subjects)
    return f"{style('No change', 'green')}{each}{': the content is the same' if is_same else ' was seen'}."


def _subject(diff: SubjectDiff) -> Iterator[str]:
    name = f"{diff.plugin}: " * bool(diff.plugin) + f"{diff.kind} {diff.name}"
    sides = " -> ".join(_side(side) for side in (diff.old, diff.new) if side)
    state = f"{diff.change}, " if diff.change in ("added", "removed") else ""
    yield style(printable(f"{name} ({state}{sides})", 400), bold=True)
    for kind, group in groupby(diff.changes, lambda one: one.kind):
        yield f"  {_HEADINGS[kind]}"
        changes = list(group)
        entries = _in_short(changes) if kind in _ON_ONE_LINE else _in_full(changes)
        for number, lines in enumerate(entries):
            if number == _MOST_OF_A_KIND:
                yield f"    and {1 + sum(1 for _ in entries)} more; {_ALL}"
                break
            yield from lines
    gaps = [side.gaps if side else () for side in (diff.old, diff.new)]
    for gap in dict.fromkeys((*gaps[0], *gaps[1])):
        where = (
            "both records" if all(gap in own for own in gaps) else f"the {'old' if gap in gaps[0] else 'new'} record"
        )
        yield f"  Gap in {where}: {printable(gap, 300)}"


def _side(side: Side) -> str:
    version = side.version[:12] if len(side.version) >= 40 else side.version
    return f"{version}, {side.verdict}" if version else side.verdict


def _in_short(changes: Sequence[Change]) -> Iterator[list[str]]:
    """The same change to many tools is one line."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for one in changes:
        owner, _, place = one.name.partition(": ")
        # An SDK's upgrade drops the title that it made up for each parameter.
        is_title = one.kind == "schema" and one.change == "removed" and place.endswith(".title")
        key = (
            (one.change, "", "(titles in their schemas)", "")
            if is_title
            else (one.change, place, one.before, one.after)
        )
        alike.setdefault(key, []).append(owner)
    for (change, place, before, after), owners in alike.items():
        values = " -> ".join(printable(value, 200) for value in (before, after) if value)
        names = ", ".join(owner.removeprefix("tool ") for owner in dict.fromkeys(owners))
        text = f"{printable(names, 1000)}{f': {printable(place, 200)} =' if place else ''} {values}"
        yield textwrap.wrap(text, _WIDTH, initial_indent=f"    {_SIGNS[change]} ", subsequent_indent=" " * 8)


def _in_full(changes: Sequence[Change]) -> Iterator[list[str]]:
    for _, group in groupby(changes, lambda one: (one.name, one.change, one.detail)):
        first, *_ = hunks = list(group)
        name = f"{first.severity} {first.name}" if first.severity else first.name
        lines = [line for one in hunks for line in _texts(one)]
        most = _MOST_LINES.get(first.kind, len(lines))
        rest = [f"        and {len(lines) - most} more lines; {_ALL}"] * (len(lines) > most)
        title = printable(f"{name}: {first.detail}" if first.detail else name, 400)
        yield [f"    {_SIGNS[first.change]} {title}", *lines[:most], *rest]


def _texts(change: Change) -> Iterator[str]:
    if change.line and change.change == "changed" and (change.before + change.after).strip():
        yield f"        at line {change.line}"
    is_long = max(len(change.before), len(change.after)) > _LONGEST_LINE
    start = max(shared_start(change.before, change.after) - _CONTEXT, 0) if is_long else 0
    for sign, colour, text in (("-", "red", change.before), ("+", "green", change.after)):
        # Blank lines and padding could push the new words out of view.
        for line in filter(str.strip, f"{'…' * bool(start)}{text[start:]}".split("\n")):
            shown = printable(_closed_up(line), _LONGEST_LINE)
            for part in textwrap.wrap(shown, _WIDTH - 10, break_on_hyphens=False):
                yield style(f"        {sign} {part}", colour)


def _closed_up(line: str) -> str:
    return re.sub(r" {17,}", " " * 16, line.expandtabs(4))
