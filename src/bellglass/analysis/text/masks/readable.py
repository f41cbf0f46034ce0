"""Telling text from the noise that decoding something else gives."""

import re
from typing import NamedTuple

from bellglass.analysis.text.english import WORDS

_NOISE = re.compile("[\0-\x08\x0e-\x1f\x7f]")
_SPACED_WORDS = re.compile(r"[^\W\d_]{2}[,.:;]? [\w~/.$\"'(-]|://")
_UNSPACED_WORDS = "[\u3040-\u9fff]{6}"
_ENCODED_AGAIN = re.compile(r"[A-Za-z0-9+/%\\\n]{20,}=*\n?")
_SHORTEST = 8


class Found(NamedTuple):
    start: int
    how: str
    text: str


def as_readable(data: bytes) -> str:
    """Return the text that the bytes are, or nothing. A little noise does not spoil it."""
    if 3 * data.count(0) > len(data):  # UTF-16, as PowerShell takes its commands
        data = data.replace(b"\0", b"")
    text = data.decode(errors="replace")
    if len(text) < _SHORTEST:
        return ""
    clean = _NOISE.sub("", text.replace("\ufffd", ""))
    noise = len(text) - len(clean)
    if noise and (2 * noise > len(text) or common_words(clean) < 3 + noise // 20):
        return ""
    has_words = _SPACED_WORDS.search(clean) or (not clean.isascii() and re.search(_UNSPACED_WORDS, clean))
    return clean.replace("\r\n", "\n") if has_words or _ENCODED_AGAIN.fullmatch(clean) else ""


def common_words(text: str) -> int:
    """Count the words, of three letters or more, that stand between spaces."""
    return sum(len(word) > 2 and word.strip(".,:;!?\"'") in WORDS for word in text.lower().split())
