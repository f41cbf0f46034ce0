"""The text of a PDF: its pages, and what a viewer keeps beside them."""

import io
import math
from collections.abc import Callable, Iterator
from typing import Any

from pypdf import PdfReader
from pypdf.generic import ArrayObject, DictionaryObject, IndirectObject, TextStringObject

from bellglass.subjects.text.piece import Piece

_TINY_POINTS = 2
_SHOWS_TEXT = (b"Tj", b"TJ", b"'", b'"')
_PAINTS = (b"f", b"F", b"f*", b"B", b"B*", b"b", b"b*")
_SETS_FILL = (b"g", b"rg", b"k", b"sc", b"scn")


def read_pdf(data: bytes, attached: Callable[[str, bytes], Iterator[Piece]]) -> Iterator[Piece]:
    """`attached` reads a file that the PDF carries."""
    reader = PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        yield Piece(problem="it is encrypted")
        return
    has_text = has_images = False
    for number, page in enumerate(reader.pages, 1):
        looks = _Looks()
        text = page.extract_text(visitor_operand_before=looks.operate, visitor_text=looks.show)
        has_text, has_images = has_text or bool(text.strip()), has_images or (not text.strip() and len(page.images) > 0)
        for why, hidden in looks.hidden().items():
            yield Piece("".join(hidden), part=f"page {number}", hidden=why)
        yield Piece(text, part=f"page {number}")
    if has_images and not has_text:
        yield Piece(problem="its pages are pictures")
    yield Piece("\n\n".join(dict.fromkeys(_strings(reader))), part="annotations, fields and metadata")
    if "/Metadata" in reader.root_object:
        stream: Any = reader.root_object["/Metadata"]
        yield Piece(stream.get_data().decode(errors="ignore"), "code", "XMP metadata")
    for attachment in reader.attachment_list:
        yield from attached(attachment.name, attachment.content)


def _strings(reader: PdfReader) -> Iterator[str]:
    """Yield the strings of every object, which covers annotations, form fields, bookmarks, alt text and properties."""
    seen: set[int] = set()
    waiting: list[object] = [reader.trailer]
    while waiting:
        item = waiting.pop()
        if isinstance(item, IndirectObject):
            if item.idnum not in seen:
                seen.add(item.idnum)
                waiting.append(item.get_object())
        elif isinstance(item, DictionaryObject):
            waiting += (value for key, value in dict.items(item) if key not in ("/ID", "/Encrypt", "/DA", "/Font"))
        elif isinstance(item, ArrayObject):
            waiting += list.__iter__(item)
        elif isinstance(item, TextStringObject) and (" " in item or len(item) > 40):
            yield item.replace("\r\n", "\n").replace("\r", "\n")


class _Looks:
    """Follows a page's drawing, for the text that a person would not see."""

    def __init__(self) -> None:
        self._white = self._invisible = self._has_background = False
        self._saved: list[tuple[bool, bool]] = []
        self._pending = ""
        self._hidden: dict[str, list[str]] = {}

    def operate(self, operator: bytes, operands: list[Any], *_: object) -> None:
        if operator in _SETS_FILL:
            levels = [level for level in operands if isinstance(level, int | float)]
            self._white = bool(levels) and (max(levels) < 0.03 if len(levels) == 4 else min(levels) > 0.97)
        elif operator == b"Tr":
            self._invisible = operands == [3]
        elif operator == b"q":
            self._saved.append((self._white, self._invisible))
        elif operator == b"Q" and self._saved:
            self._white, self._invisible = self._saved.pop()
        elif operator in (b"Do", b"sh") or (operator in _PAINTS and not self._white):
            self._has_background = True
        elif operator in _SHOWS_TEXT and (self._white or self._invisible):
            self._pending = "invisible text" if self._invisible else "white text"

    def show(self, text: str, page: list[float], line: list[float], _: object, size: float) -> None:
        if text.strip():
            points = abs(size) * math.hypot(*page[2:4]) * math.hypot(*line[2:4])
            if why := "tiny text" if 0 < points < _TINY_POINTS else self._pending:
                self._hidden.setdefault(why, []).append(text if text.endswith("\n") else f"{text} ")
            self._pending = ""

    def hidden(self) -> dict[str, list[str]]:
        """Over a picture or a colour, white text shows, and invisible text is what a scanner recognised."""
        return {why: texts for why, texts in self._hidden.items() if why == "tiny text" or not self._has_background}
