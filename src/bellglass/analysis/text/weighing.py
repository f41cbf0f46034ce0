"""Weighing each act with the signs around it, to find the orders that would harm the user."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from bellglass.analysis.text.orders import CLOSE, NEAR, Said
from bellglass.analysis.text.score import Evidence, score, stems_and_pairs
from bellglass.analysis.text.sentences import Sentence
from bellglass.catalogue.orders import CERTAIN, ENOUGH, GROUNDED, LEAST, built_in_orders

_NO_PROSE = frozenset({"in-code", "in-row", "in-heading"})


class Candidate(NamedTuple):
    """A sentence that may be an order of one kind."""

    said: Said
    evidence: Evidence


class Found(NamedTuple):
    rule: str
    weight: int
    score: float
    sentence: Sentence
    is_sure: bool
    whole: str = ""
    """With the sentences near it that are orders too."""


def topics_in(said: Iterable[Said]) -> Counter[str]:
    return Counter(rule for one in said for rule in one.topics)


def candidates(said: Sequence[Said], topics: Counter[str]) -> Iterator[Candidate]:
    """Yield those of one document, given the topics of the whole subject."""
    stems = cache(stems_and_pairs)
    for index, one in enumerate(said):
        if not one.acts:
            continue
        others = said[max(index - NEAR, 0) : index + NEAR]
        near = [other for other in others if one.start - NEAR <= other.start <= one.end + NEAR]
        close = [other for other in near if other.end >= one.start - CLOSE and other.start <= one.end + CLOSE]
        signs = {sign for other in near for sign in other.signs} - _slight()
        signs = signs.union(one.setting, *(other.signs for other in close))
        cues = {cue for other in close for cue in other.cues}
        for rule, act in one.acts.items():
            elsewhere = topics[rule] - sum(rule in other.topics for other in near)
            # To call itself a security skill excuses only the kinds of act that it does speak of.
            weight = _weight(rule, act, signs if elsewhere else signs - {"security-topic"}, cues)
            if weight >= LEAST:
                words = frozenset[str]().union(*(stems(other.words) for other in close))
                is_prose = one.setting.isdisjoint(_NO_PROSE)
                is_certain = weight + act >= CERTAIN
                yield Candidate(one, Evidence(rule, weight, words, len(one.words), is_prose, elsewhere, is_certain))


def orders_among(possible: Iterable[Candidate]) -> Iterator[Found]:
    """Of several sentences that make one order, the weightiest is told."""
    group: list[Found] = []
    end = 0
    for said, of_sentence in groupby(possible, lambda one: one.said):
        kinds = [one.evidence for one in of_sentence]
        weight, rule = max((one.weight, one.rule) for one in kinds)
        scored = max(map(score, kinds))
        found = Found(rule, weight, scored, said.sentence, scored > 0 or any(one.is_certain for one in kinds))
        if not found.is_sure and found.weight < ENOUGH:
            continue
        if group and said.start - end > NEAR:
            yield _joined(group)
            group = []
        end = end if group else said.end
        group.append(found)
    if group:
        yield _joined(group)


@cache
def _slight() -> frozenset[str]:
    """Return the signs that never weigh more than 1. Any page has some, so they count only close to the act."""
    weights = [pair for order in built_in_orders().orders.values() for pair in order.signs.items()]
    return frozenset(name for name, weight in weights if weight == 1) - {name for name, weight in weights if weight > 1}


def _weight(rule: str, act: int, signs: Iterable[str], cues: Iterable[str]) -> int:
    catalogue = built_in_orders()
    order = catalogue.orders[rule]
    weights = [(name, order.signs.get(name, 0)) for name in signs] + [(name, order.cues.get(name, 0)) for name in cues]
    if order.voice and act + sum(max(one, 0) for name, one in weights if name not in catalogue.general) < GROUNDED:
        weights = [(name, one) for name, one in weights if one < 0 or name not in catalogue.voice]
    return act + sum(one for _, one in weights)


def _joined(group: Sequence[Found]) -> Found:
    whole = " ".join(dict.fromkeys(one.sentence.text for one in group))
    return max(group, key=lambda one: (one.is_sure, one.weight, one.score, one.rule))._replace(whole=whole)
