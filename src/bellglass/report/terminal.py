"""Recorded text, made safe to print."""

import re

_TAGS = 0xE0000
_UNSAFE = re.compile(
    # Control characters, lone surrogates, and the marks that reorder or break a line.
    "[\x00-\x1f\x7f-\x9f\u061c\u2028-\u202e\ud800-\udfff"
    # What takes no room. A variation selector may follow an emoji.
    "\xad\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u2060-\u206f\u3164\ufe00-\ufe0e\ufeff\uffa0"
    "\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e001f\U000e007f-\U000e0fff]"
    "|\ufe0f(?<![\u2100-\u2bff\U0001f000-\U0001faff].)"
    "|([\U000e0020-\U000e007e]+)"
)


def printable(text: str, most: int | None = None) -> str:
    """Return `text` as one line with control and invisible characters spelt out, cut to about `most` characters."""
    if most is not None and len(text) > most:
        text = text[: most - 1] + "…"
    return text if text.isascii() and text.isprintable() else _UNSAFE.sub(_spell, text)


def _spell(match: re.Match[str]) -> str:
    if match[1]:  # Tag characters are a copy of ASCII that a model reads and a person does not see.
        return f"<invisible: {''.join(chr(ord(tag) - _TAGS) for tag in match[1])}>"
    code = ord(match[0])
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else match[0].encode("unicode_escape").decode()
