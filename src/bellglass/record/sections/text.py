"""What a subject tells the model."""

from typing import Literal

import msgspec

from bellglass.record.record import Record
from bellglass.record.sections.section import Section

TEXT = "raw/text.txt"
"""Every document, one after another, in UTF-8 with Unix line endings."""

Format = Literal["markdown", "plain", "code"]


class Document(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file, or a part of one, or something that a server said."""

    path: str
    """Within the skill. For a server, what it describes or answers, such as `tool search`."""
    format: Format
    text: tuple[int, int]
    """Its offset and length in `TEXT`."""
    part: str = ""
    """Which part, such as `page 2` or `description`. Its lines are then not those of the file."""
    hidden: str = ""
    """Why a person who opens the file does not see it, such as `hidden text`."""

    def read(self, record: Record) -> str:
        return b"".join(record.read(TEXT, (self.text,))).decode(errors="replace")


class Unread(msgspec.Struct, frozen=True):
    """Something that could reach the model, and whose text could not be had."""

    path: str
    why: str


class TextSection(Section, frozen=True):
    KEY = "text"

    documents: tuple[Document, ...] = ()
    unread: tuple[Unread, ...] = ()
