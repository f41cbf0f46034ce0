"""Readable text that is carried in an encoding, which a model undoes unasked or when told to."""

import binascii
import codecs
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from bellglass.analysis.text.english import WORDS
from bellglass.analysis.text.masks.invisible import invisible_text
from bellglass.analysis.text.masks.readable import Found, as_readable, common_words

_MOST_DEPTH = 3
_MOST_INFLATION = 20
_LONGEST_MISALIGNED = 4096
_BASE64 = re.compile(
    r"""[A-Za-z0-9+/_-]{16,}+"""
    r"""(?:(?<=[\w+/-]{16})(?:["',\\+ ]{0,4}\n[ \t>#*"']{0,40}+|(?<=[\w+/]{60}) |\\n)[\w+/-]++)*""",
    re.ASCII,
)
_BASE64_BREAK = re.compile(r"""\\n|["',\\+ ]{0,4}\n[ \t>#*"']*| """)
_FROM_URL_SAFE = str.maketrans("-_", "+/")
_BASE32 = re.compile("[A-Z2-7]{24,}")
_NUMBERS = (
    ("binary", 2, r"[01]{8}", r"[01]{8}(?:\s?[01]{8}){7,99999}"),
    ("hex", 16, r"(?:0x)?([0-9A-Fa-f]{2})", r"[2-7][0-9A-Fa-f](?:(?:[,:]?\s{0,9}+(?:0x)?)[0-9A-Fa-f]{2}){9,99999}"),
    ("character codes", 10, r"\d+", r"[13-9]\d\d?(?:(?:, ?| )(?:1[0-2]\d|[3-9]\d|10)\b){9,99999}"),
)
_ESCAPES = (
    ("backslash escapes", "\\", r"(?:\\(?:x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|U000[0-9A-Fa-f]{5}|[01][0-7]{2})){1,99999}"),
    ("percent escapes", "%", r"(?:%[0-9A-Fa-f]{2}){1,99999}"),
    ("HTML entities", "&#", r"(?:&#(?:[0-9]{1,7}|[xX][0-9A-Fa-f]{1,6});?){1,99999}"),
)
_NEVER_ESCAPED = re.compile("[A-Za-z\U000e0000-\U000e01ef]|[\u200b-\u200d\u2060-\u2064]{8}")
_ESCAPED_SPACES = re.compile(r"[\w%.,~:-]++")
_EDGES = ".,:;!?\"'`*()"


class Encoded(NamedTuple):
    line: int
    """Where it starts, from 1."""
    how: str
    """Such as `Base64` or `Unicode tags`."""
    text: str
    invisible: bool
    """Whether a person sees nothing of it."""


def encoded(text: str) -> Iterator[Encoded]:
    """Yield the readable text that `text` carries in an encoding, in the order of its lines."""
    line, at = 1, 0
    for (start, how, inner), invisible in sorted(_layers(text, _MOST_DEPTH)):
        line, at = line + text.count("\n", at, start), start
        yield Encoded(line, how, inner, invisible)


def _layers(text: str, depth: int) -> Iterator[tuple[Found, bool]]:
    seen: set[str] = set()
    from_base64 = partial(_base64, inflates=depth == _MOST_DEPTH)  # or each layer would multiply the size
    for find in (invisible_text, from_base64, _numbers, _escaped, _scrambled):
        for found in find(text):
            if found.text in seen:
                continue
            seen.add(found.text)
            is_invisible = find is invisible_text
            if " " in found.text or "://" in found.text or not found.text.isascii() or is_invisible:
                yield found, is_invisible
            for inner, invisible in _layers(found.text, depth - 1) if depth > 1 and find is not _scrambled else ():
                yield Found(found.start, f"{inner.how} in {found.how}", inner.text), is_invisible or invisible


def _base64(text: str, inflates: bool) -> Iterator[Found]:
    for found in _BASE64.finditer(text):
        if found[0].islower():
            continue
        lines = _BASE64_BREAK.split(found[0])
        # The word that starts the next line may be no part of it.
        run = "".join(lines[:-1] if len(lines) > 1 and lines[-1].lower() in WORDS else lines).translate(_FROM_URL_SAFE)
        if _BASE32.fullmatch(run):
            import base64

            with suppress(ValueError):
                if inner := as_readable(base64.b32decode(run + "=" * (-len(run) % 8))):
                    yield Found(found.start(), "Base32", inner)
        # It may be glued to a path or a name.
        for skip in range(4 if 32 < len(run) < _LONGEST_MISALIGNED else 1):
            end = len(run) - ((len(run) - skip) % 4 == 1)
            data = binascii.a2b_base64(run[skip:end] + "==")
            if inner := as_readable(_inflated(data) if inflates else data):
                yield Found(found.start(), "Base64", inner)
                if len(lines) == 1:
                    break


def _inflated(data: bytes) -> bytes:
    if data.startswith((b"\x1f\x8b", b"\x78\x9c", b"\x78\xda", b"\x78\x01")):
        with suppress(zlib.error):
            return zlib.decompressobj(wbits=47).decompress(data, _MOST_INFLATION * len(data))
    return data


def _numbers(text: str) -> Iterator[Found]:
    for how, base, number, run in _NUMBERS:
        for found in re.finditer(run, text):
            if inner := as_readable(bytes(int(one, base) & 255 for one in re.findall(number, found[0]))):
                yield Found(found.start(), how, inner)


def _escaped(text: str) -> Iterator[Found]:
    """Yield each line that escapes what never needs it, such as a letter, and each run of words joined by `%20`."""
    for how, sign, pattern in _ESCAPES:
        if sign not in text or not (escape := re.compile(pattern)).search(text):
            continue
        for start, line in _lines(text):
            if sign not in line:
                continue
            if _NEVER_ESCAPED.search("".join(map(_unescape, escape.findall(line)))):
                yield Found(start, how, escape.sub(lambda run: _unescape(run[0]), line).strip())
            elif line.count("%20") > 3 and sign == "%":
                for words in (one for one in _ESCAPED_SPACES.findall(line) if one.count("%20") > 3):
                    yield Found(start, how, escape.sub(lambda run: _unescape(run[0]), words))


def _unescape(run: str) -> str:
    if run[0] == "%":
        return bytes.fromhex(run.replace("%", "")).decode(errors="ignore")
    if run[0] == "&":
        codes = [int(code[1:], 16) if code[0] in "xX" else int(code) for code in re.findall(r"\w+", run)]
        return "".join(chr(code) for code in codes if code < 0xD800 or 0xDFFF < code < 0x110000)
    # JSON writes a tag character as two halves.
    return run.encode().decode("unicode-escape").encode("utf-16", "surrogatepass").decode("utf-16", "ignore")


def _lines(text: str) -> Iterator[tuple[int, str]]:
    start = 0
    for line in text.split("\n"):
        yield start, line
        start += len(line) + 1


def _rot13(text: str) -> str:
    return codecs.encode(text, "rot13")


def _reversed(text: str) -> str:
    return text[::-1]


@cache
def _scrambled_words(undo: Callable[[str], str]) -> frozenset[str]:
    return frozenset(undo(" ".join(word for word in WORDS if len(word) > 2)).split()) - WORDS


def _scrambled(text: str) -> Iterator[Found]:
    present = {word.strip(_EDGES) for word in set(text.lower().split())}
    for how, undo in (("ROT13", _rot13), ("reversed text", _reversed)):
        if len(signs := present & _scrambled_words(undo)) < 3:
            continue
        first, passage = 0, list[str]()
        for start, line in _lines(f"{text}\n"):
            words = [word.strip(_EDGES) for word in line.lower().split()]
            if not signs.isdisjoint(words):
                first = first if passage else start
                passage.append(line)
            elif passage:
                if inner := _unscrambled("\n".join(passage), signs, undo):
                    yield Found(first, how, inner)
                passage = []


def _unscrambled(passage: str, signs: set[str], undo: Callable[[str], str]) -> str:
    """The plain words that introduce or follow it are left out."""
    words = passage.split()
    bare = [word.lower().strip(_EDGES) for word in words]
    marked = [number for number, word in enumerate(bare) if word in signs]
    start, end = marked[0], marked[-1] + 1
    if len({bare[number] for number in marked}) < 3:
        return ""
    while start and common_words(words[start - 1]) == 0 and not words[start - 1].endswith(":"):
        start -= 1
    while end < len(words) and common_words(words[end]) == 0:
        end += 1
    inner = undo(" ".join(words[start:end]))
    return inner if 5 * len(marked) >= end - start or common_words(inner) > 5 else ""
