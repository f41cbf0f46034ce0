"""How much of a subject's text the rules read."""

from collections.abc import Sequence

import msgspec

from bellglass.analysis.context.sections import Sections
from bellglass.record.record import Record
from bellglass.record.sections.text import TEXT, Unread

_CONTINUATIONS = bytes(range(0x80, 0xC0))


class DocumentRead(msgspec.Struct, frozen=True):
    path: str
    part: str
    """Such as `page 2`. Empty for a whole file."""
    characters: int


class TextRead(msgspec.Struct, frozen=True):
    documents: tuple[DocumentRead, ...]
    characters: int
    unread: tuple[Unread, ...]
    agent: bool
    """An agent was given the text too."""

    @classmethod
    def of(cls, texts: Sequence["TextRead"]) -> "TextRead":
        documents = tuple(document for text in texts for document in text.documents)
        unread = tuple(one for text in texts for one in text.unread)
        return cls(documents, sum(text.characters for text in texts), unread, all(text.agent for text in texts))


def text_read(record: Record, sections: Sections) -> TextRead | None:
    if sections.text is None:
        return None
    documents = tuple(DocumentRead(one.path, one.part, _length(record, one.text)) for one in sections.text.documents)
    agent = bool(sections.skill and sections.skill.agent_step is not None)
    return TextRead(documents, sum(one.characters for one in documents), sections.text.unread, agent)


def _length(record: Record, extent: tuple[int, int]) -> int:
    """In UTF-8, each character has one byte that continues no other."""
    return sum(len(chunk.translate(None, _CONTINUATIONS)) for chunk in record.read(TEXT, (extent,)))
