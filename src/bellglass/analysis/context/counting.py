"""A record's statements, counted by file and by language."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from bellglass.analysis.reach import FileReach, Lines, Reach, UnmeasuredCode
from bellglass.record.sections.reach import FORCED, MISSED, RAN, Code, ReachSection


class Statement(NamedTuple):
    first: int
    last: int
    how: str
    """`MISSED`, `FORCED` or `RAN`."""


def measure(section: ReachSection) -> Reach:
    groups: defaultdict[tuple[str, str], list[Code]] = defaultdict(list)
    for code in section.code:
        groups[code.path, code.language].append(code)
    unmeasured = (UnmeasuredCode(one.path, one.line, one.what, one.started) for one in section.unmeasured)
    return Reach.of((count(groups[key]) for key in sorted(groups)), unmeasured)


def count(pieces: Sequence[Code]) -> FileReach:
    """Count pieces of one file together."""
    each = [sorted(statements(code)) for code in pieces]
    hows = [statement.how for own in each for statement in own]
    missed = _merged(lines for own in each for lines in _missed(own))
    ran = len(hows) - hows.count(MISSED)
    return FileReach(pieces[0].path, pieces[0].language, len(hows), ran, hows.count(FORCED), missed)


def statements(code: Code) -> Iterator[Statement]:
    """In a damaged section, a statement that is not plainly marked as reached is missed."""
    for (first, last), how in zip(code.statements, code.reached.ljust(len(code.statements)), strict=False):
        yield Statement(max(first, 1), max(first, last, 1), how if how in (RAN, FORCED) else MISSED)


def is_consistent(code: Code) -> bool:
    return len(code.reached) == len(code.statements) and {MISSED, FORCED, RAN}.issuperset(code.reached)


def _missed(ordered: Sequence[Statement]) -> Iterator[tuple[int, int]]:
    """As in coverage tools, a range runs on over comments and blank lines, up to a statement that ran."""
    for missed, group in groupby(ordered, lambda statement: statement.how == MISSED):
        if missed:
            together = list(group)
            yield together[0].first, max(statement.last for statement in together)


def _merged(ranges: Iterable[tuple[int, int]]) -> Lines:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return tuple(merged)
