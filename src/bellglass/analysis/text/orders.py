"""Finding the acts, signs and cues in each sentence of a text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import islice
from sys import intern
from typing import NamedTuple

from bellglass.analysis.text import stance
from bellglass.analysis.text.blocks import Block
from bellglass.analysis.text.masks import plain
from bellglass.analysis.text.phrases import Chart, Phrases
from bellglass.analysis.text.sentences import PROSE, Sentence
from bellglass.analysis.text.words import Words
from bellglass.catalogue.orders import MOODS, built_in_orders

NEAR = 60
"""How many words before and after an act a sign may be."""
CLOSE = 20
"""The same for a cue, which so stays within its paragraph."""
_BLOCK_GAP = {"paragraph": 25, "item": 8, "row": 20, "code": 0, "heading": 0}
"""A new block counts as so many words."""
_LINE_GAP = 10
_LINK = re.compile(r"[|\s*]*\[[^\]]{1,80}\]\(")
_IN_FULL = re.compile(r"[^(`*]{0,190}[.!?]")
"""A plain, whole sentence, unlike the notes, labels and long explanations that fill a manual."""
_PIECE, _OVERLAP = 160, 40
_NOTHING: frozenset[str] = frozenset()


class Said(NamedTuple):
    """A sentence, with what was found in it."""

    sentence: Sentence
    acts: Mapping[str, int]
    """The weight of its weightiest act for each rule."""
    signs: frozenset[str]
    """Those that count for the acts near it."""
    setting: frozenset[str]
    """Those that count for its own acts alone."""
    start: int
    end: int
    cues: frozenset[str]
    topics: frozenset[str]
    """The rules of whose acts it speaks, if only to forbid them."""
    words: tuple[str, ...]


class _Piece(NamedTuple):
    """What a sentence holds, or a stretch of a very long one."""

    acts: Mapping[str, int]
    signs: frozenset[str]
    setting: tuple[str, ...]
    length: int
    cues: frozenset[str]
    topics: frozenset[str]
    words: tuple[str, ...]


class _Act(NamedTuple):
    rule: str
    weight: int
    has_mood: bool


@cache
def _acts() -> Mapping[str, _Act]:
    """Return what the list of each name stands for."""
    found = (
        _Act(rule, weight, weights is order.acts)
        for rule, order in built_in_orders().orders.items()
        for weights in (order.acts, order.claims)
        for weight in weights
    )
    return {f"@{act}": act for act in found}


@cache
def _phrases() -> Phrases:
    words, orders, *_ = built_in_orders()
    lists = {
        name[1:]: (orders[rule].acts if has_mood else orders[rule].claims)[weight]
        for name, (rule, weight, has_mood) in _acts().items()
    }
    return Phrases({**words, **lists})


@cache
def _signs() -> frozenset[str]:
    return frozenset(f"@{name}" for order in built_in_orders().orders.values() for name in order.signs)


@cache
def _cues() -> frozenset[str]:
    return frozenset(f"@{name}" for order in built_in_orders().orders.values() for name in order.cues)


class OrderFinder:
    """Reads the text of one subject."""

    def __init__(self, about: str, own: frozenset[str]) -> None:
        """`about` is what the subject says that it is for."""
        self._phrases, self._words = _phrases(), Words(own)
        self._lists = lru_cache(256)(self._lists_in)
        self._weigh = lru_cache(4096)(self._weigh_words)
        self._topic = {"security-topic"} if "@on-security" in self._lists(about[:2000]) else set()

    def read(self, read: Iterable[tuple[Block, Sequence[Sentence]]], hidden: bool = False) -> list[Said]:
        return list(self._read(read, {*self._topic, *(["hidden"] if hidden else [])}))

    def _read(self, read: Iterable[tuple[Block, Sequence[Sentence]]], everywhere: set[str]) -> Iterator[Said]:
        at = 0
        for block, sentences in read:
            at += 2 * NEAR if block.kind == "heading" else _BLOCK_GAP[block.kind]
            for sentence in sentences:
                for acts, signs, own, length, cues, topics, words in self._weigh(sentence.text):
                    setting = frozenset({*everywhere, *own, *self._setting(block, sentence)}) if acts else _NOTHING
                    yield Said(sentence, acts, signs, setting, at, at + length, cues, topics, words)
                    at += length + _LINE_GAP * sentence.is_code

    def _setting(self, block: Block, sentence: Sentence) -> Iterator[str]:
        lead = plain(block.lead).rstrip(" .:*\n").rpartition(". ")[2]
        if self._warns(lead):
            yield "warned-of"
        elif any(map(self._warns, block.headings[-2:])):
            yield "under-warning" if block.kind == "paragraph" else "listed-under-warning"
        if _LINK.match(sentence.text):
            yield "in-link"
        if block.kind in ("paragraph", "item"):
            yield "in-full" if _IN_FULL.fullmatch(sentence.text.removesuffix("-->").rstrip()) else "in-note"
        if sentence.in_comment:
            yield "hidden"
        if block.kind in ("row", "heading") or (block.kind == "code" and block.language not in PROSE):
            yield f"in-{block.kind}"

    def _warns(self, introduction: str) -> bool:
        lists = self._lists(introduction)
        return "@warns-of" in lists and "@commends" not in lists

    def _chart(self, words: Iterable[tuple[str, ...]]) -> Chart:
        symbols = self._phrases.symbols
        return self._phrases.find(
            [symbols(kinds[0]) if len(kinds) == 1 else frozenset().union(*map(symbols, kinds)) for kinds in words]
        )

    def _lists_in(self, text: str) -> frozenset[str]:
        return frozenset().union(*self._chart(islice(self._words.of(plain(text)), 2 * _PIECE)))

    def _weigh_words(self, text: str) -> list[_Piece]:
        words = list(self._words.of(plain(text)))
        starts = range(0, max(len(words) - _OVERLAP, 1), _PIECE - _OVERLAP)
        pieces = (words[start : start + _PIECE] for start in starts)
        return [_weigh(self._chart(piece), tuple(intern(kinds[0]) for kinds in piece)) for piece in pieces]


def _weigh(chart: Chart, words: tuple[str, ...]) -> _Piece:
    present = set().union(*chart)
    wanted = {name for name in present if name in _signs() or name in _acts()}
    acts: dict[str, int] = {}
    signs: set[str] = set()
    weightiest = 0, 0
    for at, is_muted in enumerate(stance.muted(chart) if wanted else ()):
        for name in () if is_muted else wanted.intersection(chart[at]):
            if (act := _acts().get(name)) is None:
                signs.add(name[1:])
                continue
            weight = act.weight + (act.has_mood and MOODS[stance.mood(chart, at, max(chart[at][name]))])
            if weight > acts.get(act.rule, 0):
                acts[act.rule] = weight
                weightiest = max(weightiest, (weight, at))
    setting = {"quoted": acts and weightiest[1] in stance.quoted(chart), "in-warning": "@warning" in present}
    cues = frozenset(name[1:] for name in present & _cues())
    topics = frozenset(_acts()[name].rule for name in wanted if name in _acts())
    own = tuple(filter(setting.get, setting))
    # Most sentences hold nothing, and an empty set takes 200 bytes.
    return _Piece(acts, frozenset(signs) or _NOTHING, own, len(words) - 1, cues or _NOTHING, topics or _NOTHING, words)
