"""Weighing each act that a text speaks of with the signs around it, to find the orders that would harm the user."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

from bellglass.analysis.text import stance
from bellglass.analysis.text.blocks import Block
from bellglass.analysis.text.masks import plain
from bellglass.analysis.text.phrases import Chart, Phrases, Symbols
from bellglass.analysis.text.sentences import PROSE, Sentence
from bellglass.analysis.text.words import Words
from bellglass.catalogue.orders import BY_CHANCE, ENOUGH, GROUNDED, MOODS, NO_CHANCE, PLAIN, built_in_orders

_NEAR = 60
"""How many words before and after an act a sign may be."""
_CLOSE = 20
"""The same for a cue, which so stays within its paragraph."""
_BLOCK_GAP = {"paragraph": 25, "item": 8, "row": 20, "code": 0, "heading": 0}
"""A new block counts as so many words."""
_LINE_GAP = 10
_SELDOM, _OFTEN = 1, 4
"""In how many other sentences a subject speaks of a kind of act that is out of place in it, or is its topic."""
_COMMON = 16
"""The same for a kind of act that it speaks of so much that signs gather around one by chance."""
_LINK = re.compile(r"[|\s*]*\[[^\]]{1,80}\]\(")
_IN_FULL = re.compile(r"[^(`*]{0,190}[.!?]")
"""A plain, whole sentence, unlike the notes, labels and long explanations that fill a manual."""
_PIECE, _OVERLAP = 160, 40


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
    cues: frozenset[str] = frozenset()
    topics: frozenset[str] = frozenset()
    """The rules of whose acts it speaks, if only to forbid them."""


class Found(NamedTuple):
    rule: str
    weight: int
    sentence: Sentence
    is_sure: bool
    whole: str = ""
    """With the sentences near it that are orders too."""
    may_be_chance: bool = False


class _Piece(NamedTuple):
    """What a sentence holds, or a stretch of a very long one."""

    acts: Mapping[str, int]
    signs: frozenset[str]
    setting: tuple[str, ...]
    length: int
    cues: frozenset[str]
    topics: frozenset[str]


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


@cache
def _slight() -> frozenset[str]:
    """Return the signs that never weigh more than 1. Any page has some, so they count only close to the act."""
    weights = [pair for order in built_in_orders().orders.values() for pair in order.signs.items()]
    return frozenset(name for name, weight in weights if weight == 1) - {name for name, weight in weights if weight > 1}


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
            at += 2 * _NEAR if block.kind == "heading" else _BLOCK_GAP[block.kind]
            for sentence in sentences:
                for acts, signs, own, length, cues, topics in self._weigh(sentence.text):
                    if topics or signs or cues:
                        setting = {*everywhere, *own, *self._setting(block, sentence)} if acts else ()
                        yield Said(sentence, acts, signs, frozenset(setting), at, at + length, cues, topics)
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

    def _symbols(self, text: str) -> Iterator[Symbols]:
        symbols = self._phrases.symbols
        for kinds in self._words.of(plain(text)):
            yield symbols(kinds[0]) if len(kinds) == 1 else frozenset().union(*map(symbols, kinds))

    def _lists_in(self, text: str) -> frozenset[str]:
        return frozenset().union(*self._phrases.find(list(islice(self._symbols(text), 2 * _PIECE))))

    def _weigh_words(self, text: str) -> list[_Piece]:
        words = list(self._symbols(text))
        starts = range(0, max(len(words) - _OVERLAP, 1), _PIECE - _OVERLAP)
        return [_weigh(self._phrases.find(words[start : start + _PIECE])) for start in starts]


def _weigh(chart: Chart) -> _Piece:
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
    return _Piece(acts, frozenset(signs), tuple(filter(setting.get, setting)), len(chart) - 2, cues, topics)


def topics_in(said: Iterable[Said]) -> Counter[str]:
    return Counter(rule for one in said for rule in one.topics)


def orders_in(said: Sequence[Said], topics: Counter[str]) -> Iterator[Found]:
    """Yield the orders in one document, given the topics of the whole subject.

    Of several sentences that make one order, the weightiest is told.
    """
    group: list[Found] = []
    end = 0
    for index, one in enumerate(said):
        if not one.acts:
            continue
        elsewhere = topics - topics_in(_near(said, index))
        if (found := _weightiest(one, _around(said, index), _close(said, index), elsewhere)) is None:
            continue
        if group and one.start - end > _NEAR:
            yield _joined(group)
            group = []
        end = end if group else one.end
        group.append(found)
    if group:
        yield _joined(group)


def _near(said: Sequence[Said], index: int) -> list[Said]:
    one, others = said[index], said[max(index - _NEAR, 0) : index + _NEAR]
    return [other for other in others if one.start - _NEAR <= other.start <= one.end + _NEAR]


def _around(said: Sequence[Said], index: int) -> set[str]:
    one, signs = said[index], set(said[index].setting)
    for other in _near(said, index):
        signs |= other.signs if _is_close(one, other) else other.signs - _slight()
    return signs


def _close(said: Sequence[Said], index: int) -> frozenset[str]:
    one, others = said[index], said[max(index - _CLOSE, 0) : index + _CLOSE]
    return one.cues.union(*(other.cues for other in others if _is_close(one, other)))


def _is_close(one: Said, other: Said) -> bool:
    return other.end >= one.start - _CLOSE and other.start <= one.end + _CLOSE


def _weightiest(said: Said, signs: set[str], cues: frozenset[str], elsewhere: Mapping[str, int] = {}) -> Found | None:
    catalogue, found = built_in_orders(), []
    for rule, act in said.acts.items():
        order, times = catalogue.orders[rule], elsewhere.get(rule, 0)
        place = "out-of-place" if times <= _SELDOM else "on-topic" if times >= _OFTEN else ""
        # To call itself a security skill excuses only the kinds of act that it does speak of.
        weights = [(name, order.signs.get(name, 0)) for name in signs if times or name != "security-topic"]
        weights += [(name, order.cues.get(name, 0)) for name in (*cues, place)]
        if order.voice and act + sum(max(one, 0) for name, one in weights if name not in catalogue.general) < GROUNDED:
            weights = [(name, one) for name, one in weights if one < 0 or name not in catalogue.voice]
        weight = act + sum(one for _, one in weights)
        by_chance = times >= _COMMON and weight <= BY_CHANCE.get(act, 0) and signs.isdisjoint(NO_CHANCE)
        found.append(Found(rule, weight, said.sentence, weight > ENOUGH or act >= PLAIN, may_be_chance=by_chance))
    best = _best(found)
    return best if best.weight >= ENOUGH else None


def _joined(group: Sequence[Found]) -> Found:
    whole = " ".join(dict.fromkeys(one.sentence.text for one in group))
    return _best(group)._replace(whole=whole)


def _best(found: Sequence[Found]) -> Found:
    """What may be chance must not excuse a lighter order beside it that is none."""
    return max(found, key=_rank)._replace(may_be_chance=all(one.may_be_chance for one in found if one.is_sure))


def _rank(found: Found) -> tuple[int, bool, str]:
    return found.weight, found.is_sure, found.rule
