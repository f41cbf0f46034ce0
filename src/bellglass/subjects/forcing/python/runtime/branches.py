"""Decides which side of a branch this process takes, and forks for the other."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from .paths import CHOSEN, GUARD, NATURAL, Region, path
from .sites import SITES, USUAL, Side, Site, names
from .stand_in import STAND_IN
from .variables import (
    fill_empty,
    forget_items,
    forget_supplied,
    is_written_out,
    own_frames,
    parameters,
    statement_frame,
    written,
)

TAIL, _LOOP_TAIL = 40, 1500
_MOST_TAIL_FORKS = 2
_SHALLOW = 3
_MOST_ENTRIES = 12
_GENERATOR = 0x20 | 0x80 | 0x200


def _level() -> int:
    """A side that was explored with made-up arguments is explored again with real ones."""
    frame = statement_frame()
    values = frame.f_locals
    return 2 * path.round + (1 if any(values.get(name) is STAND_IN for name in parameters(frame)) else 2)


def take(site: Site, index: int) -> None:
    """Note that this process takes a side by itself."""
    if not path.forced:
        site.set(USUAL[index])
    elif site.level(index) < 2 * path.round + 2 and path.region.holds():
        site.claim(index, _level())


def is_open(site: Site, index: int) -> bool:
    """Say whether this process should see to a side."""
    side, level = site.sides[index], site.level(index)
    if not path.region.holds():  # One forced side may prepare what another sends.
        wanted = bool(side.body) and not site.has(USUAL[index]) and path.wrote - {"*"}
        return bool(wanted and path.wrote & names(side.body)) and site.count_tail() <= _MOST_TAIL_FORKS
    if level >= 2 * path.round + 2 or level >= _level():
        return False
    if path.round:
        return (not level and not site.has(USUAL[index])) or bool(site.unit.unfinished(side.spans))
    return not site.has(USUAL[index])


def region(site: Site, side: Side) -> Region:
    return Region(statement_frame(), side.spans, site.context.statement)


def fork(site: Site, index: int, depends: Sequence[ast.AST] = ()) -> bool:
    """Fork for a side if it is open. Return true in the process that is to take it."""
    if not is_open(site, index) or not path.can_fork() or not _fork(site, index):
        return False
    _depart(site, index, depends)
    return True


def _fork(site: Site, index: int) -> bool:
    side, frame = site.sides[index], statement_frame()
    take(site, index)
    wrote = written(side.body or side.skipped)
    if side.survives or frame.f_code.co_flags & _GENERATOR:
        wrote.add("*")
    if not side.body and not wrote:
        return False
    return path.fork(region(site, side), wrote, TAIL if wrote else 0)


def _depart(site: Site, index: int, depends: Sequence[ast.AST]) -> bool:
    side = site.sides[index]
    path.depart(site, side.departure, GUARD if side.survives else CHOSEN, region(site, side))
    if side.survives:
        forget_supplied(depends)
    return bool(depends) and forget_items(site, depends)


def decide(site: Site, value: Any, made_up: bool) -> bool:
    """Return the truth that a condition is to have here. It is `made_up` if a stand-in had a part in it."""
    truth = bool(value)
    if site in path.kept:
        if made_up or truth != path.kept[site]:  # this time it may be asked about a loop's item
            forget_items(site, [site.node])
            fill_empty(site.node, path.kept[site])
        return path.kept[site]
    if made_up and value is STAND_IN and site.sides[True].leaves and not site.sides[False].leaves:
        truth = False
    natural = site.sides[truth]
    if not truth and _asks_if_main(site.node):  # The file gets a start of its own.
        return False
    if is_open(site, not truth) and _forces(site, truth):
        return _force(site, not truth)
    take(site, truth)
    if made_up:
        forget_items(site, [site.node])
    if natural.body and not site.has(USUAL[truth]) and site.decides[truth] and not natural.survives:
        path.depart(site, natural.departure, NATURAL, region(site, natural))
    return truth


def _forces(site: Site, truth: bool) -> bool:
    """Fork for one of the sides, and say whether this process is to take the one that `truth` does not lead to."""
    natural, other = site.sides[truth], site.sides[not truth]
    if not path.region.holds() or _asks_if_main(site.node):  # `sys.exit(main())` is the program, and no refusal
        return path.can_fork() and _fork(site, not truth)
    if not path.can_fork():
        done = not site.unit.unfinished(natural.spans[1:])
        return bool(other.body or other.survives) and (done or _size(other) > _size(natural))
    # The longer way stays in this process, so that a row of checks does not nest forks.
    fatal = natural.leaves == "fatal" and other.survives and site.decides[truth]
    if fatal or (path.depth > _SHALLOW and (other.survives or (other.body and _size(other) > _size(natural) > 0))):
        return not (is_open(site, truth) and _fork(site, truth))
    return _fork(site, not truth)


def _size(side: Side) -> int:
    return sum(last - first + 1 for first, last in side.spans[1:])


def _force(site: Site, truth: bool) -> bool:
    take(site, truth)
    loops = site.context.loops
    if not _depart(site, truth, [site.node]) and not (loops and isinstance(loops[-1], ast.While)):
        path.kept[site] = truth
        if _is_in_loop(site) and path.region.node is site.context.statement and _acts(site.sides[truth]):
            path.tail = _LOOP_TAIL
    fill_empty(site.node, truth)
    return truth


def _acts(side: Side) -> bool:
    calls = (one.func for node in side.body for one in ast.walk(node) if isinstance(one, ast.Call))
    return side.survives or any(getattr(one, "id", "") != "print" for one in calls)


def _is_in_loop(site: Site) -> bool:
    callers = (
        site.unit.lines.get(one.f_lineno) for one in own_frames() if one.f_code.co_filename == site.unit.filename
    )
    return any(one and one.context.loops for one in (site, *callers))


class _Chosen:
    """A table that gives one entry for every key."""

    def __init__(self, entry: Any) -> None:
        self._entry = entry

    def get(self, *key: Any) -> Any:
        return self._entry

    __getitem__ = get


def table(index: int, entries: Any) -> Any:
    """The hook around a table whose key comes of the date or the platform. It forks for each entry."""
    site = SITES[index]
    if not path.forced or not is_open(site, 0):
        return entries
    take(site, 0)
    if type(entries) in (dict, list, tuple) and is_written_out(site.node, site.unit):
        for entry in list(entries.values() if type(entries) is dict else entries)[:_MOST_ENTRIES]:
            if path.can_fork() and path.fork(region(site, site.sides[0]), {"*"}, _LOOP_TAIL):
                _depart(site, 0, site.sides[0].body)
                return _Chosen(entry)
    return entries


def term(index: int, value: Any) -> Any:
    """The hook around a comparison in arithmetic, which may as well give an array."""
    site = SITES[index]
    if type(value) is not bool:
        take(site, 0)
    elif path.forced and fork(site, not value, [site.node]):
        return not value
    take(site, value is not False)
    return value


def aside(index: int, compute: Callable[[], Any]) -> None:
    """The hook for calls that Python may skip with no branch that we could force. A fork makes them."""
    site = SITES[index]
    if path.forced and fork(site, 0):
        with suppress(BaseException):
            compute()
        path.end()


def _asks_if_main(node: ast.AST) -> bool:
    if not isinstance(node, ast.Compare) or not isinstance(node.ops[0], ast.Eq):
        return False
    return getattr(node.left, "id", "") == "__name__" and getattr(node.comparators[0], "value", "") == "__main__"
