"""The ways of spelling single characters within text, such as `%41`, `\\x41` and `&#65;`."""

import binascii
import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from bellglass.analysis.decoding.byte_runs import Runs

_MARGIN = 1024
"""Encoded data that needs escapes has one far more often than this."""
_BASE85_SYMBOLS = 85
_RUN = Runs(rb"A-Za-z0-9+/_\r\n-", _MARGIN)
_BACKSLASH = re.compile(
    rb"\\(?:x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|U000[0-9A-Fa-f]{5}|u\{[0-9A-Fa-f]{1,5}\}|[0-3][0-7]{2}|N\{[A-Z -]{3,60}\}"
    rb"|[abfnrtv/\\\"'])"
)
_CONTROLS = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))
_PERCENT_U = re.compile(rb"%u([0-9A-Fa-f]{4})")
_ENTITY = re.compile(rb"&(?:#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6}|[A-Za-z]{2,8});")
# Where a long mail header is folded.
_WORD_BREAK = re.compile(rb"=*\?=\s+=\?[\w-]+\?[bqBQ]\?")


def _character(code: int) -> bytes:
    """A code below 256 may stand for a byte of binary data."""
    return bytes([code]) if code < 256 else chr(code).encode(errors="surrogatepass")


def _backslash(found: re.Match[bytes]) -> bytes:
    text = found[0][1:]
    if len(text) == 1:
        return bytes([_CONTROLS.get(text[0], text[0])])
    if text.isdigit():
        return bytes([int(text, 8)])
    if not text.startswith(b"N"):
        return _character(int(text[1:].strip(b"{}"), 16))
    try:
        return unicodedata.lookup(text[2:-1].decode()).encode()
    except KeyError:
        return found[0]


def _entity(found: re.Match[bytes]) -> bytes:
    text = found[0].decode()
    if text[1] != "#":
        return html.unescape(text).encode()
    # `html.unescape` drops control characters, and reads some codes as Windows-1252.
    return _character(min(int(text[3:-1], 16) if text[2] in "xX" else int(text[2:-1]), 0xFFFF))


class _Escape(NamedTuple):
    name: str
    sign: re.Pattern[bytes]
    undo: Callable[[bytes], bytes]
    lead: bytes = b""
    """The character that starts it, if an encoder never leaves that as it is."""

    def is_noise(self, stretch: bytes) -> bool:
        """Base85 holds every escape by chance, among far more of their first characters that start none."""
        if not self.lead or len(stretch) < 2 * _MARGIN or b" " in stretch or len(set(stretch)) < _BASE85_SYMBOLS:
            return False
        return 3 * len(self.sign.findall(stretch)) < stretch.count(self.lead)


_ESCAPES = (
    _Escape("escapes", _BACKSLASH, lambda text: _BACKSLASH.sub(_backslash, text), b"\\"),
    _Escape(
        "url",
        re.compile(rb"%u?[0-9A-Fa-f]{2}"),
        lambda text: unquote_to_bytes(_PERCENT_U.sub(lambda found: _character(int(found[1], 16)), text)),
        b"%",
    ),
    _Escape("html", _ENTITY, lambda text: _ENTITY.sub(_entity, text), b"&"),
    _Escape(
        "quoted-printable",
        re.compile(rb"=(?:(?<=[^\n=]{72}=)\r?\n|3D|[0-9A-F]{2}[^=]{0,4}=[0-9A-F]{2}[^=]{0,4}=[0-9A-F]{2})"),
        binascii.a2b_qp,
    ),
    _Escape("mail header", re.compile(rb"\?=\s+=\?"), lambda text: _WORD_BREAK.sub(b"", text)),
    _Escape(
        "utf-7",
        re.compile(rb"\+(?:(?<=[A-Za-z0-9/]{4}\+)-[A-Za-z0-9/]{4}|A[A-P][A-Za-z0-9+/]{1,9}-)"),
        lambda text: text.decode("utf-7", "ignore").encode(errors="ignore"),
    ),
)


def unescapings(text: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield, for each kind of escape, the stretches that have it, with it undone."""
    for escape in _ESCAPES:
        if stretches := [one for one in _around(escape.sign, text) if not escape.is_noise(one)]:
            yield escape.name, b" | ".join(map(escape.undo, stretches))


def is_chance(layers: tuple[str, ...]) -> bool:
    """Long random text holds every kind of escape, so these alone add up to any depth. No encoder mixes three."""
    return sum(escape.name in layers for escape in _ESCAPES) >= 3


def _around(sign: re.Pattern[bytes], text: bytes) -> list[bytes]:
    """The rest of the text has been searched as it is. Each kind of escape would otherwise double that work."""
    spans: list[tuple[int, int]] = []
    position = 0
    while found := sign.search(text, position):
        spans.append((max(found.start() - _MARGIN, 0), found.end() + 2 * _MARGIN))
        position = found.end() + _MARGIN
    if not spans:
        return []
    # Compressed data can be opened only from its start, so a long run that holds an escape is kept whole.
    spans += [
        (max(start - 8, 0), end + 8)
        for start, end in _RUN.spans(text)
        if sign.search(text, max(start - 12, 0), start + 8) or sign.search(text, end - 8, end + 12)
    ]
    merged = [list(min(spans))]
    for start, end in sorted(spans):
        if start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return [text[start:end] for start, end in merged]
