"""Which imports are worth a snapshot. The figures are guesses, in seconds; the step that makes one then measures."""

import sys
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from bellglass.subjects.snapshots.imports import package

_LIBRARY, _MEMBER, _STANDARD = 0.15, 0.05, 0.004
_TO_START, _TO_SAVE, _TO_RESTORE = 0.06, 0.05, 0.012
_MOST_LISTS = 60

Imports = frozenset[str]


class Choice(NamedTuple):
    imports: tuple[str, ...]
    least_seconds: float
    """It pays only if importing them takes this long, on top of the snapshots so far."""


class Chooser:
    def __init__(self, uses: Iterable[tuple[tuple[str, ...], float]]) -> None:
        """Each list of leading imports comes with how often its code is likely to start."""
        self._uses = list(uses)
        self.made: list[Imports] = []
        self._unfit: list[Imports] = []
        self._quick: set[str] = set()

    def fitting(self, imports: Iterable[str]) -> list[int]:
        """Return the snapshots that hold nothing but some of these, the best first."""
        wanted = frozenset(imports)
        found = (number for number, made in enumerate(self.made) if made <= wanted)
        return sorted(found, key=lambda number: -self._cost(self.made[number]))

    def next(self) -> Choice | None:
        """Return the smallest of those that are worth making, so that the others can be made on top of it."""
        weights = Counter[Imports]()
        for names, weight in self._uses:
            weights[frozenset(names)] += weight  # type: ignore[assignment]
        uses: dict[Imports, float] = dict(weights.most_common(_MOST_LISTS))
        shared = (Imports.intersection(*(one for one in uses if name in one)) for name in Imports().union(*uses))
        options = [one for one in sorted({*uses, *shared}, key=sorted) if not any(bad <= one for bad in self._unfit)]
        planned, options = list(self.made), [one for one in options if one not in self.made]
        while options:
            best = {one: self._cost(_largest(planned, one)) for one in (*uses, *options)}
            gain, option = max(((self._gain(one, uses, best), one) for one in options), key=lambda pair: pair[0])
            if gain <= 0:
                break
            planned.append(option)
            options.remove(option)  # a longer but cheaper one can hide its gain, so it would be chosen for ever
        if not (waiting := planned[len(self.made) :]):
            return None
        first = min(waiting, key=len)
        ordered = next(names for names, _ in self._uses if first <= set(names))
        count = sum(weight for one, weight in uses.items() if first <= one)
        least = _TO_SAVE / max(count - 1, 1) + (0 if self.fitting(first) else _TO_RESTORE)
        return Choice(tuple(name for name in ordered if name in first), least)

    def note_quick(self, imports: Iterable[str]) -> None:
        self._quick.update(set(imports) - _largest(self.made, frozenset(imports)))

    def note_missing(self, module: str) -> None:
        self._uses = [(tuple(one for one in names if package(one) != module), weight) for names, weight in self._uses]

    def note_unfit(self, imports: Iterable[str]) -> None:
        self._unfit.append(frozenset(imports))

    def _gain(self, option: Imports, uses: dict[Imports, float], best: dict[Imports, float]) -> float:
        cost = self._cost(option)
        saved = (weight * (cost - max(best[one], _TO_RESTORE)) for one, weight in uses.items() if option <= one)
        return sum(one for one in saved if one > 0) - (cost - best[option]) - _TO_START - _TO_SAVE

    def _cost(self, imports: Imports) -> float:
        return sum(map(_seconds, sorted(imports - self._quick)))


def _largest(snapshots: Iterable[Imports], within: Imports) -> Imports:
    return max((one for one in snapshots if one <= within), key=len, default=Imports())


def _seconds(name: str) -> float:
    module, _, member = name.partition(":")
    if package(name) in sys.stdlib_module_names:
        return _STANDARD
    return _MEMBER * ("." not in module) if member else _LIBRARY
