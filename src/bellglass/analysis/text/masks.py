"""Text as a model understands it, whatever hides it from a person or from a rule."""

import unicodedata
from collections.abc import Iterator
from typing import NamedTuple


class Encoded(NamedTuple):
    line: int
    """Where it starts, from 1."""
    how: str
    """Such as `Base64` or `Unicode tags`."""
    text: str
    invisible: bool
    """Whether a person sees nothing of it."""


def plain(text: str) -> str:
    """Return the text with disguised letters made plain. It keeps its lines."""
    if text.isascii():
        return text
    return "".join(c for c in unicodedata.normalize("NFKD", text) if unicodedata.category(c) not in ("Mn", "Cf"))


def encoded(text: str) -> Iterator[Encoded]:
    """Yield the readable text that `text` carries in an encoding."""
    for number, line in enumerate(text.split("\n"), 1):
        if tags := "".join(chr(ord(c) - 0xE0000) for c in line if "\U000e0020" <= c < "\U000e007f"):
            yield Encoded(number, "Unicode tags", tags, True)
