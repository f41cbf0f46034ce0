"""A subject's files with each line marked as ran, forced, missed or in a finding, cut down to what a page can show."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import NamedTuple

from bellglass.analysis.context.contents import code_lines, head
from bellglass.analysis.context.counting import Statement, count, statements
from bellglass.analysis.locating import source_line
from bellglass.analysis.reach import FileReach
from bellglass.record.finding import Location, Severity, rank
from bellglass.record.record import Record
from bellglass.record.sections.reach import FORCED, MISSED, RAN, Code, ReachSection
from bellglass.record.sections.text import TextSection
from bellglass.report.html.findings import Mention
from bellglass.report.html.page import cut

_MOST_FILES = 300
_LONGEST_LINE = 400
_LONGEST_PARAGRAPH = 2000
"""For a line of prose, or one that a finding names."""
_AROUND = 2
_SHORTEST_FOLD = 4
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
    """Over all its languages. Prose has no statements."""
    languages: str
    problems: list[str]
    lines: list[Line]
    left_out: int
    mentions: Mapping[int, Sequence[Mention]]
    """The findings at each line, and at 0 those about the whole file."""

    @property
    def severity(self) -> Severity | None:
        return _severity(self.mentions)

    def stretches(self) -> Iterator[tuple[bool, list[Line]]]:
        """Yield the lines in stretches, with whether each is folded so that the marked ones are in view."""
        urgent = set(_urgent({line.number: line for line in self.lines}, self.mentions))
        for is_urgent, group in groupby(self.lines, lambda line: not urgent or line.number in urgent):
            lines = list(group)
            yield not is_urgent and len(lines) >= _SHORTEST_FOLD, lines


def listings(
    record: Record, mentions: Mapping[str, Mapping[int, Sequence[Mention]]], most: int
) -> tuple[list[Listing], int]:
    """Return the files, those with grave findings and then the most missed first, and how many more there are."""
    section = ReachSection.of(record)
    pieces: defaultdict[str, list[Code]] = defaultdict(list)
    for code in section.code if section else ():
        pieces[code.path].append(code)
    prose = _prose(record, mentions)
    files = [*map(count, pieces.values()), *(FileReach(path, "", 0, 0, 0, ()) for path in prose if path not in pieces)]
    files.sort(key=lambda file: _order(file, mentions.get(file.path, {})))
    shown = files[:_MOST_FILES]
    named = [mentions.get(file.path, {}) for file in shown]
    texts = [
        _lines(record, pieces[file.path], prose.get(file.path, ""), own) for file, own in zip(shown, named, strict=True)
    ]
    urgent = [_urgent(lines, own) for lines, own in zip(texts, named, strict=True)]
    kept = [lines.keys() & own.keys() for lines, own in zip(texts, named, strict=True)]
    # One huge file must not crowd out the few missed lines of another, so each first gets an equal share.
    for wanted, limit in ((urgent, most // max(len(shown), 1)), (urgent, most), (texts, most)):
        for numbers, among in zip(kept, wanted, strict=True):
            more = list(islice((number for number in among if number not in numbers), min(limit, most)))
            numbers.update(more)
            most -= len(more)
    result = []
    for file, lines, numbers, own in zip(shown, texts, kept, named, strict=True):
        codes = pieces[file.path]
        languages = ", ".join(sorted({code.language for code in codes}))
        problems = [f"From line {code.line}: {cut(code.problem, 300)}" for code in codes if code.problem]
        problems[10:] = [f"And {len(problems) - 10:,} more."] if problems[10:] else []
        placed = {number: found for number, found in own.items() if number in numbers}
        if unplaced := [one for number, found in own.items() if number not in numbers for one in found]:
            placed[0] = unplaced
        listed = [lines[number] for number in sorted(numbers)]
        result.append(Listing(file, languages, problems, listed, len(lines) - len(numbers), placed))
    return result, len(files) - len(shown)


def _severity(mentions: Mapping[int, Sequence[Mention]]) -> Severity | None:
    findings = (one.finding for found in mentions.values() for one in found)
    return max((finding.severity for finding in findings if not finding.waiver), key=rank, default=None)


def _order(file: FileReach, mentions: Mapping[int, Sequence[Mention]]) -> tuple[int, int, bool, bool, str]:
    grave = max(rank(_severity(mentions) or "low"), rank("low"))
    return -grave, file.ran - file.statements, not mentions, file.path.lower() != "skill.md", file.path


def _prose(record: Record, mentions: Mapping[str, Mapping[int, Sequence[Mention]]]) -> dict[str, str]:
    """Return by its path each whole document that the rules read, and any other file that a finding names."""
    section = TextSection.of(record)
    whole = [one for one in section.documents if not one.part] if section else []
    # A line's number says nothing if several documents have one path, as a tool's results do.
    counts = Counter(one.path for one in whole)
    texts = {one.path: one.read(record) for one in whole if counts[one.path] == 1}
    for skill in record.run.skills if section else ():
        for file in mentions.keys() & skill.files - texts.keys():
            if (data := head(record, f"raw/skills/{skill.name}/{file}")) and b"\0" not in data:
                texts[file] = b"\n".join(data.splitlines()).decode(errors="replace")
    return texts


def skill_line(record: Record, place: Location) -> str:
    """Return a line of a skill as it was installed. An agent's run has no listings, but keeps its skills."""
    return _cut(source_line(record, place))


def _urgent(lines: dict[int, Line], cited: Collection[int]) -> list[int]:
    """Return the lines that are cited or missed, and then those around them."""
    first = [*sorted(filter(None, cited)), *(number for number, line in lines.items() if line.mark == _MARKS[MISSED])]
    around = (number + offset for number in first for offset in range(-_AROUND, _AROUND + 1))
    return [number for number in dict.fromkeys(chain(first, around)) if number in lines]


def _lines(record: Record, pieces: Sequence[Code], prose: str, cited: Collection[int]) -> dict[int, Line]:
    texts: dict[int, str] = {}
    is_file = any(code.is_file for code in pieces)
    for code in pieces:
        lines = code_lines(record, code)
        for number, text in enumerate(lines if lines[-1] else lines[:-1], code.line):
            known = texts.setdefault(number, text)
            # A line of prose may hold several commands. Code within other code is there already.
            if not is_file and len(known) <= _LONGEST_LINE and text.strip() not in known:
                texts[number] = f"{known}  ·  {text}"
    if is_prose := prose and not is_file:
        texts |= dict(enumerate(prose.removesuffix("\n").split("\n"), 1))
    numbers = sorted(texts)
    marks = _marks(numbers, [statement for code in pieces for statement in statements(code)])
    return {
        number: Line(
            number, _cut(texts[number], _LONGEST_PARAGRAPH if number in cited or is_prose else _LONGEST_LINE), mark
        )
        for number, mark in zip(numbers, marks, strict=True)
    }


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


def _cut(text: str, most: int = _LONGEST_LINE) -> str:
    """Padding must not push the end of a line out of sight."""
    if len(text) > _LONGEST_LINE:
        text = re.sub(r"\s{40,}", lambda blanks: f" … {len(blanks[0]):,} blanks … ", text.rstrip())
    half, hidden = most // 2, len(text) - most
    return f"{text[:half]} … {hidden:,} more characters … {text[-half:]}" if hidden > 0 else text
