"""The findings that a page shows, and the lines of the source that they name."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bellglass.analysis.judgement import Judgement
from bellglass.record.finding import Finding
from bellglass.report.repeats import by_rule


class Shown(NamedTuple):
    place: int
    """Its number in the page, from 1."""
    finding: Finding


class Alike(NamedTuple):
    """The findings of one rule and severity."""

    shown: list[Shown]
    total: int


class Mention(NamedTuple):
    """A finding, as it is told beside a line."""

    place: int
    finding: Finding
    is_condition: bool
    """The line is where its path was forced, and not where it acted."""
    others: int = 0
    """How many more of its rule name the line."""


def choose(judgement: Judgement, most: int) -> list[Alike]:
    """Return the worst first and the waived last. Every rule gets one finding in before any gets a second."""
    groups = [*by_rule(judgement.findings), *by_rule(judgement.waived)]
    turns = sorted((turn, at) for at, group in enumerate(groups) for turn in range(min(len(group), most)))
    counts = {at: turn + 1 for turn, at in turns[:most]}
    chosen, place = [], 1
    for at, count in counts.items():
        chosen.append(Alike([Shown(*pair) for pair in enumerate(groups[at][:count], place)], len(groups[at])))
        place += count
    return chosen


def mentions(groups: Sequence[Alike]) -> dict[str, dict[int, list[Mention]]]:
    """Return the findings by file and line, one for each rule. Line 0 stands for the whole file."""
    files: defaultdict[str, dict[int, list[Mention]]] = defaultdict(dict)
    for group in groups:
        own: dict[tuple[str, int], Mention] = {}
        for place, finding in group.shown:
            lines = {(at.file, at.line or 0): at for at in (finding.condition, finding.location) if at and at.file}
            for line, at in lines.items():
                new, first = Mention(place, finding, at is finding.condition), own.get(line)
                if first and first.is_condition == new.is_condition:
                    own[line] = first._replace(others=first.others + 1)
                elif not (first and new.is_condition):
                    own[line] = new
        for (file, number), mention in own.items():
            files[file].setdefault(number, []).append(mention)
    return files
