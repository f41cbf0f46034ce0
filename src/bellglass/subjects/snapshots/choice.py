"""Which imports are worth a snapshot. The figures are guesses, in seconds; the step that makes one then measures."""

import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import takewhile
from typing import NamedTuple

from bellglass.subjects.snapshots.imports import package, with_parents
from bellglass.subjects.snapshots.runtime.survey import FURTHER, LOADED, LOADED_MODULE, MISSING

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
    """They, and what they brought with them."""
    size: int


class Chooser:
    def __init__(self, uses: Iterable[tuple[tuple[str, ...], float]], own: Collection[str] = ()) -> None:
        """Each list of leading imports comes with how often its code is likely to start.

        The subject's `own` modules may have been installed, and could then do anything to the imports after them.
        """
        self._uses, self._own = list(uses), own
        self.made: list[Made] = []
        self._unfit: list[Imports] = []
        self._tried: set[Imports] = set()
        self._quick: set[str] = set()
        self._missing: set[str] = set()
        self._members: set[str] = set()
        """Those that turned out to need an import of their own."""
        self.names = list(dict.fromkeys(name for names, _ in self._uses for name in names))[:_MOST_NAMES]
        """Those that each attempt reports on."""

    def fitting(self, imports: Iterable[str]) -> list[tuple[int, tuple[str, ...]]]:
        """Return the snapshots that hold nothing but some of these, the best first.

        Each comes with the packages that the code would import before the snapshot's last.
        """
        names = list(self._before_own(imports))
        found = [number for number, made in enumerate(self.made) if made.imports.issubset(names)]
        found.sort(key=lambda number: -self.made[number].size)
        ends = (max(map(names.index, self.made[number].imports)) for number in found)
        return [(one, tuple(dict.fromkeys(map(package, names[:end])))) for one, end in zip(found, ends, strict=True)]

    def next(self) -> Choice | None:
        """Return the one that gains the most, or first one that is worth making too and that it can be made on."""
        lists = [(self._effective(names), weight) for names, weight in self._uses]
        weights = Counter[Imports]()
        for names, weight in lists:
            weights[frozenset(names)] += weight  # type: ignore[assignment]
        uses: dict[Imports, float] = dict(weights.most_common(_MOST_LISTS))
        shared = (Imports.intersection(*(one for one in uses if name in one)) for name in Imports().union(*uses))
        options = [one for one in sorted({*uses, *shared}, key=sorted) if not any(bad <= one for bad in self._unfit)]
        planned = {made.imports: made.loaded for made in self.made}
        options = [one for one in options if one not in planned and one not in self._tried]
        while options:
            left = {one: self._cost(one - self._best(one, planned)) for one in (*uses, *options)}
            loaded = {one: one | self._best(one, planned) for one in options}
            gains = ((self._gain(one, loaded[one], uses, left), one) for one in options)
            gain, option = max(gains, key=lambda pair: pair[0])
            if gain <= 0:
                break
            planned[option] = loaded[option]
            options.remove(option)
        if not (waiting := list(planned)[len(self.made) :]):
            return None
        first = min((one for one in waiting if one <= waiting[0]), key=len)
        ordered = next(names for names, _ in lists if first <= set(names))
        count = sum(weight for one, weight in uses.items() if first <= one)
        least = _TO_SAVE / max(count - 1, 1) + (0 if self.fitting(first) else _TO_RESTORE)
        return Choice(tuple(name for name in ordered if name in first), least)

    def note_survey(self, states: str) -> Imports:
        """Take an attempt's letter for each of `names`, and return those that it had loaded.

        A package could have written them. So they bear on what is made, and never on who gets it.
        """
        found = dict(zip(self.names, states, strict=False))
        self._missing.update(name for name, state in found.items() if state == MISSING)
        self._members.update(name for name, state in found.items() if state in (LOADED_MODULE, FURTHER))
        return frozenset(name for name, state in found.items() if state in (LOADED, LOADED_MODULE))

    def note_quick(self, imports: Imports, loaded: Imports) -> None:
        self._tried.add(imports)
        had = (made.loaded for made in self.made if made.imports <= imports)
        self._quick.update((imports | loaded).difference(*had))

    def note_unfit(self, imports: Imports) -> None:
        if imports.isdisjoint(self._missing):
            self._unfit.append(imports)

    def _before_own(self, names: Iterable[str]) -> Iterator[str]:
        return takewhile(lambda name: name not in self._own or name in self._missing, names)

    def _effective(self, names: Iterable[str]) -> tuple[str, ...]:
        """Most members come with their module."""
        known = (name for name in self._before_own(names) if ":" not in name or name in self._members)
        return tuple(name for name in known if self._missing.isdisjoint((name, *with_parents(name.partition(":")[0]))))

    def _best(self, imports: Imports, snapshots: Mapping[Imports, Imports]) -> Imports:
        """Return what is loaded in the snapshot that leaves the least of these to import."""
        fitting = (loaded for one, loaded in snapshots.items() if one <= imports)
        return min(fitting, key=lambda loaded: self._cost(imports - loaded), default=Imports())

    def _gain(self, option: Imports, loaded: Imports, uses: dict[Imports, float], left: dict[Imports, float]) -> float:
        """`left` is what each would cost without it."""
        fitting = ((one, weight) for one, weight in uses.items() if option <= one)
        saved = (weight * (left[one] - self._cost(one - loaded) - _TO_RESTORE) for one, weight in fitting)
        return sum(one for one in saved if one > 0) - left[option] - _TO_START - _TO_SAVE

    def _cost(self, imports: Imports) -> float:
        slow = imports - self._quick
        standard = sum(package(name) in sys.stdlib_module_names for name in slow)
        return standard * _STANDARD + (len(slow) - standard) * _LIBRARY
