"""Choosing what fits on a screen, and counting what does not."""

import math
import shutil
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from click import style, unstyle

from bellglass.record.finding import Severity, rank
from bellglass.report.terminal import printable
from bellglass.report.text import WIDTH

HEIGHT = 23
"""The next prompt takes the 24th line."""
_NARROWEST = 72


class Need(IntEnum):
    """The order in which entries get room."""

    ALWAYS = 0
    FIRST = 1
    GRAVE = 2
    CONTEXT = 3
    MILD = 4
    DETAIL = 5


@dataclass(frozen=True, eq=False)
class Entry:
    lines: Sequence[str]
    need: Need = Need.ALWAYS
    what: str = ""
    """What to count it as if it is left out, with `{s}` where a plural has its ending."""
    count: int = 1
    after: "Entry | None" = None
    """It is shown only if that one is, which must come earlier in the order of room."""
    order: int = 0
    """Among entries of one need, the highest get room first."""
    severity: Severity | None = None
    """Of findings. Once some are left out, no milder ones take their room."""


def screen_width() -> int:
    return min(max(shutil.get_terminal_size((WIDTH, 0)).columns, _NARROWEST), WIDTH)


def fit(body: Sequence[Sequence[Entry]], ending: Sequence[Entry], width: int) -> str:
    """Join paragraphs of entries, with a line on what was left out just above the `ending`."""
    paragraphs = [*body, ending]
    entries = [(at, entry) for at, paragraph in enumerate(paragraphs) for entry in paragraph]
    entries.sort(key=lambda placed: (placed[1].need, -placed[1].order))
    room = HEIGHT + 1 - len(_left_out([entry for _, entry in entries if entry.need], width))
    shown: set[Entry] = set()
    begun: set[int] = set()
    least = 0
    for at, entry in entries:
        cost = sum(math.ceil(len(unstyle(line)) / width) for line in entry.lines) + (at not in begun)
        is_due = (not entry.after or entry.after in shown) and (not entry.severity or rank(entry.severity) >= least)
        if entry.need is Need.ALWAYS or (is_due and entry.lines and cost <= room):
            shown.add(entry)
            begun.add(at)
            room -= cost
        elif entry.severity:
            least = max(least, rank(entry.severity))
    *told, last = ([line for entry in paragraph if entry in shown for line in entry.lines] for paragraph in paragraphs)
    left = [entry for _, entry in entries if entry not in shown]
    is_cut = any(line.endswith("…") for entry in shown for line in entry.lines)
    rest = _left_out(left, width) if left or is_cut else []
    return "\n\n".join("\n".join(lines) for lines in (*told, [*rest, *last]) if lines)


def _left_out(entries: Sequence[Entry], width: int) -> list[str]:
    counts: Counter[str] = Counter()
    for entry in entries:
        counts[entry.what] += entry.count
    named = ", ".join(f"{count:,} {what.format(s='s' * (count > 1))}" for what, count in counts.items() if what)
    said = f"Not shown: {named}. --verbose gives the rest." if named else "--verbose gives the rest."
    return [style(line, dim=True) for line in textwrap.wrap(said, width, break_on_hyphens=False)]


def clipped(text: str, width: int, most: int = 1, prefix: str = "", indent: str | None = None) -> list[str]:
    """Return recorded text as at most `most` lines that are safe to print. Padding is closed up."""
    indent = " " * len(prefix) if indent is None else indent
    words, room = " ".join(printable(text.strip()).split()), width - len(prefix)
    lines = textwrap.wrap(words[: (most + 1) * width], room, break_on_hyphens=False)
    if len(lines) > most:
        lines[most - 1 :] = [" ".join(lines[most - 1 :])[: room - 1] + "…"]
    return [(indent if at else prefix) + line for at, line in enumerate(lines)]
