"""The places where rewritten code calls us, and what all processes have done at each."""

from __future__ import annotations

import ast
import json
import mmap
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

FOLDER = os.path.dirname(os.path.dirname(__file__))
with open(f"{FOLDER}/settings.json", "rb") as _file:
    SETTINGS = json.load(_file)

# A site has four shared bytes: these flags, how well each of its two sides was explored, and a count of tails.
RAN, FORCED, EXPLORED, SLOW, PASSED, STUCK = 1, 2, 4, 8, 16, 32
USUAL = (64, 128)
"""The ordinary path takes the false side, and the true side."""
_SIDES, _TAILS, _SIZE = 1, 3, 4

Span = tuple[int, int]


class Side(NamedTuple):
    """One way on from a branch."""

    departure: str
    spans: tuple[Span, ...]
    """The lines that run because of it."""
    body: Sequence[ast.AST] = ()
    skipped: Sequence[ast.AST] = ()
    leaves: str = ""
    """`fatal` if it raises or exits, and `jump` if it returns, breaks or continues."""
    survives: bool = False
    """The other side leaves, so this one is all that follows."""


class Context(NamedTuple):
    """What surrounds a site."""

    scope: Any
    """The module, class or function."""
    end: int
    """The last line of the nearest loop or scope."""
    statement: Any = None
    loops: tuple[Any, ...] = ()
    attempt: Any = None
    """The nearest `try` of this scope whose handlers cover it."""
    closed: bool = False
    """A lambda here would not see the local names."""
    depth: int = 0


class Unit:
    """A file, a block, or text that was computed and then run."""

    def __init__(self, number: int, filename: str, tree: Any, origin: int = 0) -> None:
        self.number, self.filename, self.tree = number, filename, tree
        self.origin = origin
        """For computed text, the line of source `number` that ran it."""
        self.sites: list[Site] = []
        self.lines: dict[int, Site] = {}
        self.numbers: dict[ast.AST, int] = {}
        self.repaired = False
        self.started = bool(origin)
        """This pass is for it, and does not merely import it."""
        self.code: Any = None
        self.shared: Any = None

    def share(self, name: str) -> None:
        size = _SIZE * (len(self.sites) + 1)
        file = os.open(f"{SETTINGS['state']}/python-{name}", os.O_RDWR | os.O_CREAT)
        try:
            if os.fstat(file).st_size < size:
                os.ftruncate(file, size)
            self.shared = mmap.mmap(file, size)
        finally:
            os.close(file)
        UNITS[self.filename] = self

    def unfinished(self, spans: Sequence[Span] = ((0, 1 << 30),)) -> int:
        """Count the statements and sides in these lines that no path has taken."""
        return sum(site.unfinished() for site in self.sites if any(first <= site.line <= last for first, last in spans))


class Site:
    sides: Sequence[Side] = ()
    """Of a condition, the false and the true one. Of a loop, handler or case, the way in."""
    decides = (True, True)
    """Whether its being false, or true, settles the whole condition."""
    options: Sequence[Site] = ()
    """The handlers of a `try`, or the cases of a `match`."""
    following: Site | None = None
    bound: Any = None
    """A running `while` loop's limit."""

    def __init__(self, unit: Unit, node: Any, context: Context) -> None:
        self.unit, self.node, self.context = unit, node, context
        self.line: int = getattr(node, "pattern", node).lineno
        self.number = -1
        self.index, self._cell = len(SITES), _SIZE * len(unit.sites)
        SITES.append(self)
        unit.sites.append(self)

    def has(self, flags: int) -> bool:
        return bool(self.unit.shared[self._cell] & flags)

    def set(self, flags: int) -> None:
        self.unit.shared[self._cell] |= flags

    def level(self, side: int) -> int:
        return int(self.unit.shared[self._cell + _SIDES + side])

    def claim(self, side: int, level: int) -> None:
        self.unit.shared[self._cell + _SIDES + side] = max(level, self.level(side))

    def count_tail(self) -> int:
        count = self.unit.shared[self._cell + _TAILS] = min(self.unit.shared[self._cell + _TAILS] + 1, 255)
        return int(count)

    def unfinished(self) -> bool:
        if self.number >= 0 and not self.has(RAN | FORCED):
            return True
        return any(not self.level(side) and not self.has(USUAL[side]) for side in range(len(self.sides)))


SITES: list[Site] = []
UNITS: dict[str, Unit] = {}
"""By the file name in their code."""


def span(nodes: Sequence[Any]) -> tuple[Span, ...]:
    return ((nodes[0].lineno, nodes[-1].end_lineno),) if nodes else ()


def names(nodes: Sequence[ast.AST]) -> set[str]:
    return {one.id for node in nodes for one in ast.walk(node) if isinstance(one, ast.Name)}
