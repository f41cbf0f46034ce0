"""Bytes written as lists of numbers, and the dumps of `od`, `xxd` and `hexdump`."""

import binascii
import re
from collections.abc import Iterator
from contextlib import suppress

from bellglass.analysis.decoding.byte_runs import Runs

_LIST = Runs(rb"0-9A-Fa-fxo ,:;\t\r\n\"'-", 40)
_FEWEST = 12
_NUMBER = re.compile(rb"(?<![0-9A-Fa-f])[0-9A-Fa-f]{2}(?![0-9A-Fa-f])|(?<=0x)[0-9A-Fa-f](?![0-9A-Fa-f])")
_NUMBERS = (
    ("hex", 16, _NUMBER),
    ("decimal", 10, re.compile(rb"(?<!\w)-?(?:25[0-5]|2[0-4]\d|[01]?\d?\d)(?!\w)")),
    ("octal", 8, re.compile(rb"(?<!\w)(?:0o)?[0-3]?[0-7]{1,2}(?!\w)")),
    ("bits", 2, re.compile(rb"(?<!\w)(?:0b[01]{1,8}|[01]{4,8})(?!\w)")),
)
_XXD_LINE = re.compile(rb"^[0-9a-f]{8}(?:: ((?:[0-9a-f]{4} ){0,7}[0-9a-f]{2,4})|  ([0-9a-f ]{48}))", re.MULTILINE)
_WORDS_LINE = re.compile(rb"^(?:[0-9a-f]{6,7})?((?: +-?[0-9a-f]{1,22}){1,8}) *$", re.MULTILINE)
_CHARACTERS_LINE = re.compile(rb"^(?:[0-9a-f]{6,7})?((?: (?:  .| \\.| ?[a-z]{2}[a-z1-4]?|[0-3][0-7]{2})){1,16})$", re.M)
_CHARACTER_NAMES = {
    b"": b" ", b"sp": b" ", b"nl": b"\n", rb"\0": b"\0", rb"\a": b"\a", rb"\b": b"\b", rb"\f": b"\f", rb"\n": b"\n",
    rb"\r": b"\r", rb"\t": b"\t", rb"\v": b"\v",
}  # fmt: skip
_LINE_BYTES = 16


def listed_bytes(text: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield what the lists of numbers in a text would mean, in each base."""
    if b"0000000 " in text:
        yield "od", b"".join(map(_characters, _CHARACTERS_LINE.findall(text)))
    if b"00000000" in text:
        digits = b"".join(xxd + hexdump for xxd, hexdump in _XXD_LINE.findall(text)).replace(b" ", b"")
        yield "hex", binascii.unhexlify(digits[: len(digits) & ~1])
    lists = b"\n".join(run for run in _LIST.find(text) if len(run.translate(None, b" \t\r\n-")) >= 2 * _FEWEST)
    for name, base, pattern in _NUMBERS if lists else ():
        yield name, bytes(int(number, base) & 255 for number in pattern.findall(lists))
    if lines := [line.split() for line in _WORDS_LINE.findall(lists)]:
        for base in (8, 10, 16):
            with suppress(ValueError):
                yield "od", _words(lines, base)


def _characters(line: bytes) -> bytes:
    cells = (line[at : at + 4].strip(b" ") for at in range(0, len(line), 4))
    return b"".join(
        bytes([int(cell, 8)]) if len(cell) == 3 and cell.isdigit() else _CHARACTER_NAMES.get(cell, cell)
        for cell in cells
        if len(cell) != 3 or cell.isalnum()
    )


def _words(lines: list[list[bytes]], base: int) -> bytes:
    """`od` prints sixteen bytes to a line, in words that have their lowest byte first."""
    size = _LINE_BYTES // max(map(len, lines))
    return b"".join((int(word, base) % 256**size).to_bytes(size, "little") for line in lines for word in line)
