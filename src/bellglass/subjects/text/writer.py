"""Writing documents to a record's text file."""

from pathlib import Path
from types import TracebackType
from typing import Self

from bellglass.record.sections.text import TEXT, Document, Format, TextSection, Unread


class TextWriter:
    """Appends to the text of the record whose raw folder is `raw`. `before` lists what is already there."""

    def __init__(self, raw: Path, before: TextSection | None = None) -> None:
        self._file = (raw.parent / TEXT).open("ab")
        self._documents = list(before.documents if before else ())
        self._unread = dict.fromkeys(before.unread if before else ())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._file.close()

    def add(self, path: str, text: str, format: Format, part: str = "", hidden: str = "") -> None:
        if text.strip():
            data = text.encode(errors="replace")
            self._documents.append(Document(path, format, (self._file.tell(), len(data)), part, hidden))
            self._file.write(data)

    def unread(self, path: str, why: str) -> None:
        self._unread[Unread(path, why)] = None

    @property
    def section(self) -> TextSection:
        return TextSection(tuple(self._documents), tuple(self._unread))
