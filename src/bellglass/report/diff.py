"""What changed between two versions, for the terminal. `brief/changes.py` fits it on a screen."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from click import style

from bellglass.analysis.context.uses import shared_start
from bellglass.analysis.updates.change import Change, Diff, Kind, Side, SubjectDiff
from bellglass.report.terminal import printable
from bellglass.report.text import WIDTH

_LONGEST_LINE = 1500
_SIGNS = {"added": "+", "removed": "-", "changed": "~"}
HEADINGS = {
    "description": "Descriptions", "instructions": "Instructions", "finding": "Findings", "host": "Hosts",
    "credential": "Credentials", "program": "Programs", "write": "Writes", "install": "Installs", "tool": "Tools",
    "prompt": "Prompts", "resource": "Resources", "schema": "Schemas", "annotation": "Titles and annotations",
    "setting": "Settings", "text": "Text", "code": "Code", "file": "Other files", "package": "Packages",
}  # fmt: skip
_ON_ONE_LINE = ("schema", "annotation", "package")


class Item(NamedTuple):
    """One change, or several alike, as lines."""

    first: Change
    title: list[str]
    body: Sequence[tuple[str, str]] = ()
    """Each line's sign, which is empty for one that gives a place, and the line."""


def render_diff(diff: Diff) -> str:
    return "\n\n".join([*("\n".join(_subject(one)) for one in subjects(diff)), ending(diff)])


def subjects(diff: Diff) -> list[SubjectDiff]:
    return [one for one in diff.subjects if one.change != "unchanged" or len(diff.subjects) == 1]


def ending(diff: Diff) -> str:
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
    yield style(printable(heading(diff), 400), bold=True)
    for kind, group in items(diff, WIDTH, _LONGEST_LINE):
        yield f"  {HEADINGS[kind]}"
        for item in group:
            yield from (*item.title, *(line for _, line in item.body))
    yield from (f"  {printable(gap, 330)}" for gap in gap_lines(diff))


def heading(diff: SubjectDiff) -> str:
    name = f"{diff.plugin}: " * bool(diff.plugin) + " ".join(dict.fromkeys((diff.kind, diff.name)))
    sides = " -> ".join(_side(side) for side in (diff.old, diff.new) if side)
    state = f"{diff.change}, " if diff.change in ("added", "removed") else ""
    return f"{name} ({state}{sides})"


def items(diff: SubjectDiff, width: int, longest: int) -> Iterator[tuple[Kind, list[Item]]]:
    """Of a text that has over `longest` characters, only the part from where it differs is given."""
    for kind, group in groupby(diff.changes, lambda one: one.kind):
        own = list(group)
        yield kind, list(_in_short(own, width) if kind in _ON_ONE_LINE else _in_full(own, width, longest))


def gap_lines(diff: SubjectDiff) -> Iterator[str]:
    gaps = [side.gaps if side else () for side in (diff.old, diff.new)]
    for gap in dict.fromkeys((*gaps[0], *gaps[1])):
        where = (
            "both records" if all(gap in own for own in gaps) else f"the {'old' if gap in gaps[0] else 'new'} record"
        )
        yield f"Gap in {where}: {gap}"


def _side(side: Side) -> str:
    version = side.version[:12] if len(side.version) >= 40 else side.version
    return f"{version}, {side.verdict}" if version else side.verdict


def _in_short(changes: Sequence[Change], width: int) -> Iterator[Item]:
    """The same change to many tools is one line."""
    alike: dict[tuple[str, ...], list[Change]] = {}
    for one in changes:
        place = one.name.partition(": ")[2]
        # An SDK's upgrade drops the title that it made up for each parameter.
        is_title = one.kind == "schema" and one.change == "removed" and place.endswith(".title")
        key = (
            (one.change, "", "(titles in their schemas)", "")
            if is_title
            else (one.change, place, one.before, one.after)
        )
        alike.setdefault(key, []).append(one)
    for (change, place, before, after), same in alike.items():
        values = " -> ".join(printable(value, 200) for value in (before, after) if value)
        owners = (one.name.partition(": ")[0] for one in same)
        names = ", ".join(owner.removeprefix("tool ") for owner in dict.fromkeys(owners))
        text = f"{printable(names, 1000)}{f': {printable(place, 200)} =' if place else ''} {values}"
        yield Item(same[0], _title(change, text, width))


def _in_full(changes: Sequence[Change], width: int, longest: int) -> Iterator[Item]:
    for _, group in groupby(changes, lambda one: (one.name, one.change, one.detail)):
        first, *_ = hunks = list(group)
        name = f"{first.severity} {first.name}" if first.severity else first.name
        title = printable(f"{name}: {first.detail}" if first.detail else name, 400)
        body = [line for one in hunks for line in _texts(one, width, longest)]
        yield Item(first, _title(first.change, title, width), body)


def _title(change: str, text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, initial_indent=f"    {_SIGNS[change]} ", subsequent_indent=" " * 8)


def _texts(change: Change, width: int, longest: int) -> Iterator[tuple[str, str]]:
    if change.line and change.change == "changed" and (change.before + change.after).strip():
        yield "", f"        at line {change.line}"
    is_long = max(len(change.before), len(change.after)) > longest
    start = max(shared_start(change.before, change.after) - longest // 15, 0) if is_long else 0
    for sign, colour, text in (("-", "red", change.before), ("+", "green", change.after)):
        # Blank lines and padding could push the new words out of view.
        for line in filter(str.strip, f"{'…' * bool(start)}{text[start:]}".split("\n")):
            shown = printable(_closed_up(line), _LONGEST_LINE)
            for part in textwrap.wrap(shown, width - 10, break_on_hyphens=False):
                yield sign, style(f"        {sign} {part}", colour)


def _closed_up(line: str) -> str:
    return re.sub(r" {17,}", " " * 16, line.expandtabs(4))
