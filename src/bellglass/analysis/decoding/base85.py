"""The three alphabets of base85, decoded some ten times faster than the standard library does it."""

import re
import string
from collections.abc import Iterator

from bellglass.analysis.decoding.byte_runs import Runs

_DIGITS, _LOWER, _UPPER = string.digits.encode(), string.ascii_lowercase.encode(), string.ascii_uppercase.encode()
ALPHABETS = {
    "base85": _DIGITS + _UPPER + _LOWER + b"!#$%&()*+-;<=>?@^_`{|}~",
    "ascii85": bytes(range(33, 118)),
    "z85": _DIGITS + _LOWER + _UPPER + b".-:+=^!/*?&<>()[]{}@%$#",
}
_SHORTEST = 30
_SHORT_FORMS = {b"z": b"!!!!!", b"y": b"+<VdL"}
"""How Ascii85 writes four zeros and four spaces."""
_RUNS = {
    name: Runs(re.escape(alphabet + b"yz" * (name == "ascii85")), _SHORTEST) for name, alphabet in ALPHABETS.items()
}
_VALUES = {name: bytes.maketrans(alphabet, bytes(range(85))) for name, alphabet in ALPHABETS.items()}
_HIGHEST = bytes([84])
_BASE64 = Runs(rb"A-Za-z0-9+/_=-", 256)
_IN_OR_AROUND_BASE64 = b'+/_=-",:'
_MARGIN = 64
_WORD = Runs(rb"!-~", _SHORTEST)


def runs(data: bytes) -> Iterator[tuple[str, list[bytes]]]:
    """Yield the stretches that could be in each alphabet."""
    text = b" ".join(_WORD.find(data.translate(None, b"\r\n")))
    # Base64 is made of the same characters, but base85 never keeps to those for long.
    parts, position = [], 0
    for start, end in _BASE64.spans(text):
        parts.append(text[position : start + _MARGIN])
        position = end - _MARGIN
    text = b" ".join([*parts, text[position:]])
    for name, finder in _RUNS.items():
        yield name, [run for run in finder.find(text) if _is_mixed(run)]


def _is_mixed(run: bytes) -> bool:
    """Tell it from code and JSON, which have few capitals, and from names and base64, which have few signs."""
    capitals = len(run) - len(run.translate(None, _UPPER))
    signs = run.translate(None, _DIGITS + _LOWER + _UPPER)
    return capitals >= min(len(run) // 16 + 2, 64) and len(set(signs)) >= 3 and bool(signs.strip(_IN_OR_AROUND_BASE64))


def digits(name: str, run: bytes) -> bytes:
    """Return the value of each character, in whole groups of five."""
    if name == "ascii85":
        for short, full in _SHORT_FORMS.items():
            run = run.replace(short, full)
    return run.translate(_VALUES[name]) + _HIGHEST * (4 + (1 - len(run)) % 5)


def decode(values: bytes) -> bytes:
    """Work out all groups at once, each in five bytes of one long number. The fifth takes what noise overflows."""
    size = len(values) // 5 * 5
    lanes, number = bytearray(size), 0
    for place in range(5):
        lanes[4::5] = values[place:size:5]
        number = number * 85 + int.from_bytes(lanes)
    decoded = bytearray(number.to_bytes(size))
    del decoded[::5]
    return bytes(decoded)
