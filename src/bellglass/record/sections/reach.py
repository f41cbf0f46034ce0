"""How much of a subject's code ran."""

from typing import Literal

import msgspec

from bellglass.record.finding import Condition
from bellglass.record.record import Record
from bellglass.record.run import FileChange
from bellglass.record.sections.section import Section

Language = Literal["python", "javascript", "typescript", "shell"]
MISSED, FORCED, RAN = "-fr"


class Code(msgspec.Struct, frozen=True, omit_defaults=True):
    """One file, block or command. Its place in `ReachSection.code` is the SOURCE of the log and the marks."""

    path: str
    """As the user knows it. For code in a document, the document."""
    language: Language
    line: int
    """Where its text begins in `path`. Every other line number counts in `path` too."""
    statements: tuple[tuple[int, int], ...]
    """The first and last line of each. For a compound statement, of its head alone."""
    reached: str
    """`MISSED`, `FORCED` or `RAN` for each statement."""
    text: tuple[int, int]
    """Its offset and length in `record.forcing.TEXTS`."""
    problem: str = ""
    """Why it, or a part of it, could not be rewritten."""
    is_file: bool = False


class Unmeasured(msgspec.Struct, frozen=True):
    """Code whose statements cannot be counted, such as a compiled program."""

    path: str
    what: str
    started: bool = False
    line: int = 0


class ReachSection(Section, frozen=True):
    KEY = "reach"

    forced: bool
    """False under `--no-force`, where rewritten code only reports."""
    code: tuple[Code, ...] = ()
    steps: tuple[int, ...] = ()
    """Those that ran rewritten code, as indexes into `Run.steps`. Marks count in no other."""
    assumed: tuple[tuple[int, Condition], ...] = ()
    """The other steps that were no ordinary run, such as a command with its placeholder filled in."""
    unmeasured: tuple[Unmeasured, ...] = ()
    left_out: tuple[str, ...] = ()
    """What did not fit the budget."""
    only_forced: tuple[str, ...] = ()
    """What passes reached in full, but whose ordinary runs did not all fit the budget."""
    damaged: bool = False
    """The log held what no runtime writes, or lost what it had held."""


def rewritten_steps(record: Record) -> frozenset[int]:
    section = ReachSection.of(record)
    return frozenset(section.steps if section else ())


def ordinary_changes(record: Record) -> list[FileChange]:
    """Return the changes to files that no rewritten step made."""
    rewritten = rewritten_steps(record)
    return [change for change in record.run.changes if change.step not in rewritten]
