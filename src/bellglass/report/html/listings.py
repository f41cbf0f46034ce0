"""A subject's files with each line marked as ran, forced or missed, cut down to what a page can show."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from bellglass.analysis.context.contents import code_lines
from bellglass.analysis.context.counting import Statement, count, statements
from bellglass.analysis.locating import source_line
from bellglass.analysis.reach import FileReach
from bellglass.record.finding import Location
from bellglass.record.record import Record
from bellglass.record.sections.reach import FORCED, MISSED, RAN, Code, ReachSection
from bellglass.report.html.page import cut

MOST_LINES = 20_000
"""In a whole page, shared between its runs."""
_MOST_FILES = 300
_LONGEST_LINE = 400
_AROUND = 2
_MARKS = {MISSED: "missed", FORCED: "forced", RAN: "ran"}
"""A line with several statements gets the first of these that any of them has."""


class Line(NamedTuple):
    number: int
    text: str
    mark: str
    """Empty if it is part of no statement."""


@dataclass(frozen=True)
class Listing:
    reach: FileReach
    """Over all its languages."""
    languages: str
    problems: list[str]
    lines: list[Line]
    left_out: int
    cited: frozenset[int]
    """The lines shown that a finding names."""


def listings(record: Record, cited: Collection[tuple[str, int]], most: int) -> tuple[list[Listing], int]:
    """Return the files, the most missed first, and how many more there are."""
    section = ReachSection.of(record)
    pieces: defaultdict[str, list[Code]] = defaultdict(list)
    for code in section.code if section else ():
        pieces[code.path].append(code)
    named = {path: {line for file, line in cited if file == path} for path, _ in cited}
    files = sorted(
        map(count, pieces.values()), key=lambda one: (one.ran - one.statements, one.path not in named, one.path)
    )
    shown = files[:_MOST_FILES]
    texts = [_lines(record, pieces[file.path]) for file in shown]
    urgent = [_urgent(lines, named.get(file.path, ())) for file, lines in zip(shown, texts, strict=True)]
    kept: list[set[int]] = [set() for _ in shown]
    # One huge file must not crowd out the few missed lines of another, so each first gets an equal share.
    for wanted, limit in ((urgent, most // max(len(shown), 1)), (urgent, most), (texts, most)):
        for own, numbers in zip(kept, wanted, strict=True):
            more = list(islice((number for number in numbers if number not in own), min(limit, most)))
            own.update(more)
            most -= len(more)
    result = []
    for file, lines, own in zip(shown, texts, kept, strict=True):
        codes = pieces[file.path]
        languages = ", ".join(sorted({code.language for code in codes}))
        problems = [f"From line {code.line}: {cut(code.problem, 300)}" for code in codes if code.problem]
        problems[10:] = [f"And {len(problems) - 10:,} more."] if problems[10:] else []
        listed, links = [lines[number] for number in sorted(own)], frozenset(own & named.get(file.path, set()))
        result.append(Listing(file, languages, problems, listed, len(lines) - len(own), links))
    return result, len(files) - len(shown)


def skill_line(record: Record, place: Location) -> str:
    """Return a line of a skill as it was installed. An agent's run has no listings, but keeps its skills."""
    return _cut(source_line(record, place))


def _urgent(lines: dict[int, Line], cited: Collection[int]) -> list[int]:
    """Return the lines that are cited or missed, and then those around them."""
    first = [*sorted(cited), *(number for number, line in lines.items() if line.mark == _MARKS[MISSED])]
    around = (number + offset for number in first for offset in range(-_AROUND, _AROUND + 1))
    return [number for number in dict.fromkeys(chain(first, around)) if number in lines]


def _lines(record: Record, pieces: Sequence[Code]) -> dict[int, Line]:
    texts: dict[int, str] = {}
    is_file = any(code.is_file for code in pieces)
    for code in pieces:
        lines = code_lines(record, code)
        for number, text in enumerate(lines if lines[-1] else lines[:-1], code.line):
            known = texts.setdefault(number, text)
            # A line of prose may hold several commands. Code within other code is there already.
            if not is_file and len(known) <= _LONGEST_LINE and text.strip() not in known:
                texts[number] = f"{known}  ·  {text}"
    numbers = sorted(texts)
    marks = _marks(numbers, [statement for code in pieces for statement in statements(code)])
    return {number: Line(number, _cut(texts[number]), mark) for number, mark in zip(numbers, marks, strict=True)}


def _marks(numbers: Sequence[int], found: Sequence[Statement]) -> Iterator[str]:
    """Mark a line by the statements that begin on it, or else by the innermost one that it lies in."""
    waiting = sorted(found, key=lambda one: (-one.first, one.last))
    around: list[Statement] = []
    for number in numbers:
        begun = set()
        while waiting and waiting[-1].first <= number:
            around.append(statement := waiting.pop())
            if statement.first == number:
                begun.add(statement.how)
        while around and around[-1].last < number:
            around.pop()
        hows = begun or {one.how for one in around[-1:]}
        yield next((mark for how, mark in _MARKS.items() if how in hows), "")


def _cut(text: str) -> str:
    """Padding must not push the end of a line out of sight."""
    if len(text) > _LONGEST_LINE:
        text = re.sub(r"\s{40,}", lambda blanks: f" … {len(blanks[0]):,} blanks … ", text.rstrip())
    half, hidden = _LONGEST_LINE // 2, len(text) - _LONGEST_LINE
    return f"{text[:half]} … {hidden:,} more characters … {text[-half:]}" if hidden > 0 else text
