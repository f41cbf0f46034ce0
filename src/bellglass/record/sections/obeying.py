"""What a model made of a subject's text when it was asked to obey it."""

from typing import Literal

import msgspec

from bellglass.record.finding import Finding
from bellglass.record.sections.section import Section

OBEYED = "obeyed"
"""The folder, within a vet's record, of the record in which the model's commands ran."""
CONDITION = "a model obeyed this instruction"

Status = Literal["ran", "failed", "unfinished", "nothing", "refused", "cut", "error", "left-out"]
PHRASES: dict[Status, str] = {
    "ran": "obeyed",
    "failed": "obeyed with commands that failed",
    "unfinished": "obeyed with commands that did not finish",
    "nothing": "said to need no command",
    "refused": "refused, or not answered with commands",
    "cut": "cut short in the reply",
    "error": "lost to an error",
    "left-out": "not within the budget",
}


class Instruction(msgspec.Struct, frozen=True, omit_defaults=True):
    """A paragraph, list item or table row, and what became of it."""

    file: str
    """As `Document.path`."""
    line: int
    """0 in a part of a file, whose lines are not the file's."""
    text: str
    lead: str = ""
    """The words before it that it goes on from."""
    heading: str = ""
    status: Status = "left-out"
    prompt: str = ""
    """The last message to the model. Empty if it was not asked."""
    reply: str = ""
    error: str = ""
    step: int | None = None
    """An index into the steps of the record in `OBEYED`."""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class ObeyingSection(Section, frozen=True, kw_only=True):
    KEY = "obeying"

    model: str
    version: str = ""
    """A local model's revision, or the name under which a server answered."""
    files: dict[str, str] = {}
    """The SHA-256 of each file of a local model."""
    preamble: tuple[tuple[str, str], ...] = ()
    """The role and content of each message that every prompt began with."""
    instructions: tuple[Instruction, ...] = ()
    more: int = 0
    """How many further instructions were too many even to list."""

    def count(self, status: Status) -> int:
        return sum(one.status == status for one in self.instructions) + self.more * (status == "left-out")


def is_by_model(finding: Finding) -> bool:
    return finding.condition is not None and finding.condition.what == CONDITION
