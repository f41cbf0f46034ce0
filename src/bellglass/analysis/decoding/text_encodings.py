"""The ways of writing bytes as text, undone wherever they occur in a buffer."""

import binascii
import re
import string
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import islice

from bellglass.analysis.decoding import base85
from bellglass.analysis.decoding.byte_runs import Runs
from bellglass.analysis.decoding.escapes import unescapings
from bellglass.analysis.decoding.number_lists import listed_bytes

_TEXT = Runs(rb"\x00-\x7f", 16)
_BASE64 = Runs(rb"A-Za-z0-9+/_-", 16)
_UUENCODED = Runs(rb" -`\r\n", 40)
_BASE58_DIGITS = bytes(byte for byte in sorted((string.digits + string.ascii_letters).encode()) if byte not in b"0OIl")
# The alphabets that are parts of base64's.
_WITHIN_BASE64 = (
    ("hex", Runs(rb"0-9A-Fa-f", 20)),
    ("base32", Runs(rb"A-Z2-7", 20)),
    ("base32", Runs(rb"a-z2-7", 20)),
    ("base32hex", Runs(rb"0-9A-V", 20)),
    ("base32hex", Runs(rb"0-9a-v", 20)),
    ("bits", Runs(rb"01", 96)),
)
_NUMERALS = (("decimal", Runs(rb"0-9", 28)), ("base58", Runs(_BASE58_DIGITS, 48)))
_LONGEST_NUMERAL = 4300
"""Reading one takes quadratic time, which is why Python writes none longer."""
_GROUPS = {"base64": (4, b"A"), "hex": (2, b"0"), "base32": (8, b"a"), "base32hex": (8, b"0"), "bits": (8, b"0")}
# What `echo $(base64 file)` makes of line breaks, and the indentation that YAML adds.
_SPACE_IN_RUN = re.compile(rb" (?:(?<=[A-Za-z0-9+/]{60} )|(?<=[A-Za-z0-9+/]{60}\n ) *)")
# Dots part the labels of a DNS name.
_BREAKS = b"\r\n\t."
_UU_LENGTH = re.compile(rb"\r?\n.")
_FROM_UU = bytes.maketrans(
    bytes(range(32, 97)), (string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/A").encode()
)
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_FROM_BASE32 = bytes.maketrans(b"abcdefghijklmnopqrstuvwxyz234567", b"0123456789abcdefghijklmnopqrstuv")
_FROM_BASE58 = bytes.maketrans(_BASE58_DIGITS, bytes(range(58)))
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_FIELD = Runs(rb"A-Za-z0-9+/_.\r\n-", 32)
_FIELD_START = re.compile(rb"\A|(?<=[/_.\n-])(?![/.\r\n])")
_FIELD_ALPHABET = re.compile(
    rb"(?P<bits>[01]{192,})|(?P<hex>[0-9A-Fa-f]{48,})|(?P<base32>[A-Z2-7]{39,}|[a-z2-7]{39,})"
    rb"|(?P<base32hex>[0-9A-V]{39,}|[0-9a-v]{39,})|(?P<base64>(?=(?:[^A-Z]{0,14}[A-Z]){5})[A-Za-z0-9+/_-]{32,})"
)
_BASE85_START = re.compile(rb"\A|(?<=[\"=])|(?<=<~)")
_MOST_STARTS = 8
_LONGEST_LABEL = 128


class TextDecoder:
    """Decodes each run of characters once, however many forms of a text it turns up in."""

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def decodings(self, data: bytes) -> Iterator[tuple[str, bytes, bool]]:
        """Yield each encoding that may be in use, with what it would mean. Most of it is noise, which does no harm.

        Those marked true are single fields, decoded from where they may start. They add nothing to the rest unless
        they are compressed in a format that has no first bytes to go by.
        """
        if not data.isascii():
            # Compressed data and decoded noise are full of chance escapes, and each layer would search it all again.
            data = b" | ".join(_TEXT.find(data))
        if not data:
            return
        unwrapped = _SPACE_IN_RUN.sub(b"", data)
        yield from ((name, inner, False) for name, inner in self._base64_and_its_parts(unwrapped))
        yield from ((name, inner, True) for name, inner in _fields(self._new("field", _FIELD.find(unwrapped))))
        for name, found in base85.runs(data):
            runs = self._new(name, found)
            values = b"".join(base85.digits(name, run) for run in runs)
            yield from ((name, base85.decode(values[skip:]), False) for skip in range(5 if runs else 0))
            for run in runs:
                for start in islice(_BASE85_START.finditer(run, 0, _LONGEST_LABEL // 4), _MOST_STARTS):
                    yield name, base85.decode(base85.digits(name, run[start.end() :])), True
        # Lists of numbers and lines of dashes are in uuencode's alphabet too, but use little of it.
        runs = self._new("uuencode", (run for run in _UUENCODED.find(data) if len(set(run)) > 20))
        lines = [_UU_LENGTH.sub(b"", run).translate(_FROM_UU, b"\r\n") for run in runs]
        yield from (("uuencode", inner, False) for _, inner in _alignments("base64", lines))
        yield from ((name, inner, False) for name, inner in listed_bytes(data))
        yield from ((name, inner, False) for name, inner in unescapings(data))

    def _base64_and_its_parts(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        runs = self._new("base64", _BASE64.find(data.translate(None, _BREAKS)))
        if not runs:
            return
        yield from _alignments("base64", runs)
        text = b" ".join(runs)
        for name, finder in _WITHIN_BASE64:
            found = finder.find(text)
            if name == "base32hex":
                found = [run for run in found if run.translate(None, string.hexdigits.encode())]
            yield from _alignments(name, found)
        for name, finder in _NUMERALS:
            yield name, b" ".join(_numeral(name, run) for run in finder.find(text) if len(run) <= _LONGEST_NUMERAL)

    def _new(self, name: str, runs: Iterable[bytes]) -> list[bytes]:
        new = {key: run for run in runs if (key := hash((name, run))) not in self._seen}
        self._seen.update(new)
        return list(new.values())


def ends_in_a_run(data: bytes) -> bool:
    """Say whether a text breaks off in the middle of encoded data."""
    end = data[-1024:].translate(None, b"\r\n")
    alphabets = (*base85.ALPHABETS.values(), (string.ascii_letters + string.digits + "+/_-%\\").encode())
    return len(set(end)) > 12 and any(not end.translate(None, alphabet) for alphabet in alphabets)


def _fields(runs: list[bytes]) -> Iterator[tuple[str, bytes]]:
    """A field may follow a path, a header's name or a label, which are made of the same characters."""
    for run in runs:
        for start in islice(_FIELD_START.finditer(run, 0, _LONGEST_LABEL), _MOST_STARTS):
            found = _FIELD_ALPHABET.match(run[start.end() :].translate(None, _BREAKS))
            if found and found.lastgroup:
                group, zero = _GROUPS[found.lastgroup]
                yield found.lastgroup, _decode(found.lastgroup, found[0] + zero * (-len(found[0]) % group))


def _alignments(name: str, runs: list[bytes]) -> Iterator[tuple[str, bytes]]:
    """Decode all runs at once, for each place in a group at which the encoded text may start."""
    group, zero = _GROUPS[name]
    text = b"".join(run + zero * (group + -len(run) % group) for run in runs)
    for skip in range(group if runs else 0):
        decoded = _decode(name, text[skip : len(text) - group + skip])
        yield name, decoded
        if name == "bits":
            yield name, decoded.translate(_MIRRORED)


def _decode(name: str, text: bytes) -> bytes:
    if name == "hex":
        return binascii.unhexlify(text)
    if name == "base64":
        return binascii.a2b_base64(text.translate(_FROM_URL_SAFE))
    if name == "bits":
        return int(text, 2).to_bytes(len(text) // 8)
    # Some ten times faster than `base64.b32decode`, which is written in Python.
    return int(text.lower().translate(_FROM_BASE32) if name == "base32" else text, 32).to_bytes(len(text) // 8 * 5)


def _numeral(name: str, run: bytes) -> bytes:
    number = int(run) if name == "decimal" else reduce(lambda a, b: a * 58 + b, run.translate(_FROM_BASE58), 0)
    return number.to_bytes((number.bit_length() + 7) // 8)
