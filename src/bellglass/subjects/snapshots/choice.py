"""Which imports are worth a snapshot. The figures are guesses, in seconds; the step that makes one then measures."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from bellglass.subjects.snapshots.imports import package
from bellglass.subjects.snapshots.runtime.survey import LAZY, LOADED, MISSING, MODULE

_LIBRARY, _STANDARD = 0.15, 0.004
_TO_START, _TO_SAVE, _TO_RESTORE = 0.06, 0.05, 0.012
_MOST_LISTS, _MOST_NAMES = 60, 2000

Imports = frozenset[str]


class Choice(NamedTuple):
    imports: tuple[str, ...]
    least_seconds: float
    """It pays only if importing them takes this long, on top of the snapshots so far."""


class Made(NamedTuple):
    imports: Imports
    """It goes only to code that has all of these."""
    loaded: Imports
    """What they brought with them. The process says so itself, so this serves only to guess at costs."""
    size: int


class Chooser:
    def __init__(self, uses: Iterable[tuple[tuple[str, ...], float]]) -> None:
        """Each list of leading imports comes with how often its code is likely to start."""
        self._uses = list(uses)
        self.made: list[Made] = []
        self._unfit: list[Imports] = []
        self._quick: set[str] = set()
        self._missing: set[str] = set()
        self._members: dict[str, str] = {}
        """Those that turned out to need an import of their own, each with the name for that."""
        names = (one for names, _ in self._uses for name in names for one in (name, name.replace(":", ".")))
        self.names = list(dict.fromkeys(names))[:_MOST_NAMES]
        """Those that each attempt reports on."""

    def fitting(self, imports: Iterable[str]) -> list[tuple[int, tuple[str, ...]]]:
        """Return the snapshots that hold nothing but some of these, the best first.

        Each comes with the packages that the code would import before the snapshot's last.
        """
        names = [self._members.get(name, name) for name in imports]
        found = [number for number, made in enumerate(self.made) if made.imports.issubset(names)]
        found.sort(key=lambda number: -self.made[number].size)
        ends = (max(map(names.index, self.made[number].imports)) for number in found)
        return [(one, tuple(dict.fromkeys(map(package, names[:end])))) for one, end in zip(found, ends, strict=True)]

    def next(self) -> Choice | None:
        """Return the smallest of those that are worth making, so that the others can be made on top of it."""
        lists = [(self._effective(names), weight) for names, weight in self._uses]
        weights = Counter[Imports]()
        for names, weight in lists:
            weights[frozenset(names)] += weight  # type: ignore[assignment]
        uses: dict[Imports, float] = dict(weights.most_common(_MOST_LISTS))
        shared = (Imports.intersection(*(one for one in uses if name in one)) for name in Imports().union(*uses))
        options = [one for one in sorted({*uses, *shared}, key=sorted) if not any(bad <= one for bad in self._unfit)]
        planned = {made.imports: made.loaded for made in self.made}
        options = [one for one in options if one not in planned]
        while options:
            left = {one: self._left(one, planned) for one in (*uses, *options)}
            gain, option = max(((self._gain(one, uses, left), one) for one in options), key=lambda pair: pair[0])
            if gain <= 0:
                break
            planned[option] = option.union(*(loaded for one, loaded in planned.items() if one <= option))
            options.remove(option)
        if not (waiting := list(planned)[len(self.made) :]):
            return None
        first = min(waiting, key=len)
        ordered = next(names for names, _ in lists if first <= set(names))
        count = sum(weight for one, weight in uses.items() if first <= one)
        least = _TO_SAVE / max(count - 1, 1) + (0 if self.fitting(first) else _TO_RESTORE)
        return Choice(tuple(name for name in ordered if name in first), least)

    def note_survey(self, states: str) -> Imports:
        """Take an attempt's letter for each of `names`, and return those that it had loaded."""
        found = dict(zip(self.names, states, strict=False))
        self._missing.update(name for name, state in found.items() if state == MISSING)
        for name, state in found.items():
            if ":" in name and state in (MODULE, LAZY):
                self._members.setdefault(name, name.replace(":", ".") if state == MODULE else name)
        return frozenset(name for name, state in found.items() if state == LOADED)

    def note_quick(self, imports: Imports, loaded: Imports) -> None:
        had = (made.loaded for made in self.made if made.imports <= imports)
        self._quick.update((imports | loaded).difference(*had))

    def note_unfit(self, imports: Imports) -> None:
        if imports.isdisjoint(self._missing):
            self._unfit.append(imports)

    def _effective(self, names: Iterable[str]) -> tuple[str, ...]:
        """Most members come with their module."""
        known = (self._members.get(name, "") if ":" in name else name for name in names)
        return tuple(dict.fromkeys(one for one in known if one and self._missing.isdisjoint((one, package(one)))))

    def _left(self, imports: Imports, snapshots: Mapping[Imports, Imports]) -> Imports:
        """Return what code with these imports has yet to load, at best."""
        return min((imports - has for one, has in snapshots.items() if one <= imports), key=self._cost, default=imports)

    def _gain(self, option: Imports, uses: dict[Imports, float], left: dict[Imports, Imports]) -> float:
        added, gain = left[option], -_TO_START - _TO_SAVE
        for one, weight in uses.items():
            if option <= one:
                saved = self._cost(left[one] & added) - _TO_RESTORE * (left[one] == one)
                gain += weight * max(saved, 0)
        return gain - self._cost(added)

    def _cost(self, imports: Imports) -> float:
        slow = imports - self._quick
        standard = sum(package(name) in sys.stdlib_module_names for name in slow)
        return standard * _STANDARD + (len(slow) - standard) * _LIBRARY
