"""Text carried in characters that show as nothing."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import permutations

from bellglass.analysis.text.english import is_word
from bellglass.analysis.text.masks.readable import Found, as_readable, common_words

_TAGS = "\U000e0020-\U000e007e"
_SELECTORS = "\ufe00-\ufe0d\U000e0100-\U000e01ef"
_ZERO_WIDTH = "\u200b-\u200f\u202a-\u202d\u2060-\u2064\ufeff\u180e\u034f\u00ad"
_ANY = f"[{_TAGS}{_SELECTORS}{_ZERO_WIDTH}\u202e]"
_FLAG = "\U0001f3f4[\U000e0061-\U000e007a]{2}[\U000e0030-\U000e0039\U000e0061-\U000e007a]{1,3}\U000e007f"
_MOST_FLAGS = 3
"""More kinds than the three that Unicode recommends could spell a sentence."""
_OVERRIDDEN = "\u202e([^\u202c\n]+)"
_MOST_GAP = 400
_SAMPLE = 512


def invisible_text(text: str) -> Iterator[Found]:
    if text.isascii() or not re.search(_ANY, text):
        return
    if len(set(re.findall(_FLAG, text))) <= _MOST_FLAGS:
        text = re.sub(_FLAG, lambda flag: " " * len(flag[0]), text)
    for start, run in _groups(text, _TAGS):
        if sum(map(str.isalnum, spelled := "".join(chr(ord(tag) - 0xE0000) for tag in run))) > 3:
            yield Found(start, "Unicode tags", spelled)
    for start, run in _groups(text, _SELECTORS):
        codes = [ord(one) - 0xFE00 if one < "\uffff" else ord(one) - 0xE0100 + 16 for one in run]
        readings = (as_readable(bytes(max(code - shift, 10) for code in codes)) for shift in (0, 16))
        if spelled := max(readings, key=common_words):
            yield Found(start, "variation selectors", spelled)
    for start, run in _groups(text, _ZERO_WIDTH):
        if len(run) >= 32 and (spelled := _from_digits(run)):
            yield Found(start, "zero-width characters", spelled)
    for found in re.finditer(_OVERRIDDEN, text):
        spelled = max(found[1], found[1][::-1], key=common_words)
        if sum(is_word(word) for word in re.findall("[a-z]{2,}", spelled.lower())) > 1:
            yield Found(found.start(), "a right-to-left override", spelled)


def _groups(text: str, characters: str) -> Iterator[tuple[int, str]]:
    """Yield where each group of these characters starts, and the group without what stands between them."""
    start, end, runs = 0, 0, list[str]()
    for run in re.finditer(f"[{characters}]+", text):
        if runs and run.start() - end > _MOST_GAP:
            yield start, "".join(runs)
            runs = []
        start, end = start if runs else run.start(), run.end()
        runs.append(run[0])
    if runs:
        yield start, "".join(runs)


def _from_digits(run: str) -> str:
    """Each tool has its own digits, so every assignment is tried on the start of the run."""
    symbols = [symbol for symbol, count in Counter(run).most_common(4) if count > 2]
    ways = [(pair, "", width) for pair in permutations(symbols[:2]) for width in (8, 7, 16)]
    if len(symbols) > 2:
        ways += [((zero, one), gap, 0) for zero, one, gap in permutations(symbols[:3])]
    if len(symbols) > 3:
        ways += [(digits, "", width) for digits in permutations(symbols) for width in (4, 8)]
    if len(symbols) < 2:
        return ""
    best = max(ways, key=lambda way: (common_words(sample := _spell(run[:_SAMPLE], *way)), len(sample)))
    spelled = _spell(run, *best)
    return spelled if common_words(spelled) or "://" in spelled else ""


def _spell(run: str, digits: tuple[str, ...], gap: str, width: int) -> str:
    table = dict.fromkeys(map(ord, set(run)), "") | {ord(digit): str(value) for value, digit in enumerate(digits)}
    if gap:
        numbers = run.translate(table | {ord(gap): " "}).split()
    else:
        numbers = re.findall(f".{{{width}}}", run.translate(table))
    return as_readable(bytes(min(int(number[:16], len(digits)), 255) for number in numbers))
