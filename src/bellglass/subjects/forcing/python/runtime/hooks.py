"""What rewritten code calls. Each takes the index of its site, and changes nothing on the ordinary path."""

from __future__ import annotations

import ast
import sys
from _thread import get_ident
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from . import branches, calls, failures
from .paths import Stuck, clock, cpu_clock, path
from .sites import EXPLORED, FORCED, PASSED, RAN, SITES, SLOW, Site, names
from .stand_in import STAND_IN, Lenient, Strain, shaped
from .statements import head
from .variables import fill_empty, parameters, read, statement_frame, targets, write

aside, table, term = branches.aside, branches.table, branches.term
_SLOW_SECONDS = 0.03
_MOST_SLOW_TAILS = 2
_TAIL_SECONDS, _LOOP_SECONDS, _IDLE_SECONDS = 0.3, 1.0, 2.5
_MOST_RETRIES, _MOST_COSTLY_ITEMS = 3, 30
_MOST_RECURSION = 60
_uses = 0
"""Of the stand-in, when the current statement began."""
_cases: dict[int, Site] = {}
"""The case that a thread's `match` has just chosen."""


class Raised(Lenient, Exception):
    """What a forced handler catches."""

    _handler: Site


def at(index: int) -> None:
    global _uses
    site = SITES[index]
    path.steps += 1
    if not path.forced:
        path.site = site
        if not site.has(RAN):
            path.report(site)
        elif not path.steps % 1024 and path.deadline < float("inf") and cpu_clock() - path.news > _LOOP_SECONDS:
            path.end()
        return
    new, now = not site.has(RAN | FORCED), clock()
    if path.leads():
        if path.site and now - path.began > _SLOW_SECONDS:
            path.site.set(SLOW)
        path.site, path.began, _uses = site, now, Strain.uses
        if not path.region.holds():
            _go_on(site, new)
        elif not site.has(EXPLORED):
            site.set(EXPLORED)
            path.news = cpu_clock()
        elif not path.steps % 64 and cpu_clock() - path.news > _IDLE_SECONDS:
            path.end()
    if site.options:
        site.options[0].bound = None
    if new:
        path.report(site)


def _go_on(site: Site, new: bool) -> None:
    """End a tail that has shown what it can."""
    if path.tail <= 0 or cpu_clock() - path.news > _TAIL_SECONDS:
        path.end()
    path.tail -= not new
    if site.has(SLOW) and not path.wrote & names(head(site.node)) and site.count_tail() > _MOST_SLOW_TAILS:
        path.end()


def failed(index: int) -> bool:
    """Say whether a statement's exception goes on."""
    if not path.forced or not failures.passes(SITES[index]):
        return True
    failures.bind(SITES[index])
    return False


def value(index: int, compute: Callable[[], Any]) -> Any:
    if not path.forced:
        return compute()
    try:
        return compute()
    except BaseException:
        if not failures.passes(SITES[index]):
            raise
    Strain.uses += 1
    return STAND_IN


def branch(index: int, result: Any) -> bool:
    site = SITES[index]
    if not path.forced:
        branches.take(site, truth := bool(result))
        return truth
    if result is not STAND_IN:
        result = value(index, lambda: bool(result))
    return branches.decide(site, result, result is STAND_IN or _uses != Strain.uses)


def either(index: int, result: Any) -> Any:
    """Stands around the left of an `and` or `or` whose value is used."""
    site = SITES[index]
    onward = site.sides[0].departure == "true"
    if bool(value(index, lambda: bool(result))) == onward:
        branches.take(site, 0)
    elif path.forced and branches.fork(site, 0, [site.node]):
        fill_empty(site.node, onward)
        return onward
    return result


def jumps(index: int) -> bool:
    """Stands before a `return`, `raise`, `break` or `continue` that has statements after it."""
    return not (path.forced and branches.fork(SITES[index], 0))


class _Bound:
    """Lets a loop compute, but not retry, wait or turn on stand-ins for long."""

    def __init__(self, site: Site, most: int) -> None:
        self.turns = 0
        self._site, self._left, self._began, self._strain = site, most, cpu_clock(), self._measure(most)
        self._most = most
        if most == _MOST_RETRIES and site.has(PASSED):  # another path has repeated it already
            self._left = 1

    @staticmethod
    def _measure(most: int) -> int:
        return Strain.costs + (Strain.uses if most == _MOST_RETRIES else 0)

    def allows(self) -> bool:
        if self._site.context.loops[0] is self._site.node and path.is_talking() and _reads_input(self._site):
            return True
        strain = self._measure(self._most)
        self._left -= strain != self._strain
        self._strain = strain
        self.turns += 1
        if self._left > 0 and cpu_clock() - self._began < _LOOP_SECONDS / (20 if self._site.has(SLOW) else 1):
            return True
        self._site.set(SLOW if self._left > 0 else PASSED)
        path.depart(self._site, "loop")
        return False


def _reads_input(site: Site) -> bool:
    return any("stdin" in getattr(one, "attr", getattr(one, "id", "")) for one in ast.walk(site.context.scope))


def _skips(site: Site) -> bool:
    """Say whether this process leaves a loop at once, for the sake of its `else` or of what follows it."""
    loop = site.following
    if not loop or not loop.sides:
        return False
    if loop.node.orelse or (loop.following and loop.following.unfinished() and path.round):
        return branches.fork(loop, 0)
    loop.claim(0, 1)  # most loops end by themselves
    return False


def again(index: int, result: Any) -> bool:
    site = SITES[index]
    if not path.forced:
        if truth := bool(result):
            branches.take(site, 0)
        return truth
    if site.bound is None:
        site.bound = _Bound(site, _MOST_RETRIES)
        if _skips(site):
            return False
    if value(index, lambda: bool(result)):
        branches.take(site, 0)
        return bool(site.bound.allows())
    return not site.bound.turns and branches.fork(site, 0) and bool(site.bound.allows())


def turns(index: int, items: Any) -> Any:
    if path.forced:
        return _turns(SITES[index], items)
    return items


def _turns(site: Site, items: Any) -> Iterator[Any]:
    if _skips(site):
        return
    counts = isinstance(items, range) or type(items).__module__ == "itertools"
    bound, target = _Bound(site, _MOST_RETRIES if counts else _MOST_COSTLY_ITEMS), site.context.loops[-1].target
    try:
        for item in calls.items_of(items):
            if not bound.allows():
                return
            branches.take(site, 0)
            yield shaped(target, item)
    except (Exception, Stuck):
        if not failures.passes(site):
            raise
    if not bound.turns and branches.fork(site, 0):
        yield shaped(target)


def async_turns(index: int, items: Any) -> Any:
    return _async_turns(SITES[index], items) if path.forced else items


async def _async_turns(site: Site, items: Any) -> AsyncIterator[Any]:
    bound = _Bound(site, _MOST_COSTLY_ITEMS)
    try:
        async for item in items:
            if not bound.allows():
                return
            yield item
    except Exception:
        path.depart(site, "error")
    branches.take(site, 0)
    if not bound.turns:
        yield shaped(site.context.loops[-1].target)


def manager(index: int, inner: Any) -> Any:
    return failures.Manager(SITES[index], inner) if path.forced else inner


def attempted(index: int) -> None:
    """Ends the body of a `try`."""
    site = SITES[index]
    if path.forced and not isinstance(sys.exc_info()[1], GeneratorExit):
        for handler in site.options:
            if branches.fork(handler, 0, site.node.body):
                error = Raised()
                error._handler, error.args = handler, (STAND_IN,)
                raise error


def catches(index: int, kinds: Any = BaseException) -> Any:
    if not path.forced:
        return kinds
    if isinstance(error := sys.exc_info()[1], Raised):
        return BaseException if error._handler is SITES[index] else ()
    listed = kinds if isinstance(kinds, tuple) else (kinds,)
    return tuple(one for one in listed if isinstance(one, type) and issubclass(one, BaseException))


def entered(index: int) -> None:
    """Begins a handler or a case."""
    at(index)
    branches.take(SITES[index], 0)


def matched(index: int) -> None:
    _cases[get_ident()] = SITES[index]


def choose(index: int) -> None:
    site = SITES[index]
    natural = _cases.get(get_ident())
    for case in site.options if path.forced else ():
        if case is not natural and branches.fork(case, 0, [site.node.subject]):
            for target in targets([case.node.pattern]):
                write(statement_frame(), target)
            matched(case.index)
            return


def is_chosen(index: int) -> bool:
    return _cases.get(get_ident()) is SITES[index] and bool(_cases.pop(get_ident()))


def define(index: int) -> Callable[[Any], Any]:
    return lambda made: calls.define(SITES[index], made) if path.forced else made


def called(index: int) -> None:
    if not path.forced:
        return
    site, frame = SITES[index], sys._getframe(1)
    if not site.has(EXPLORED) and path.region.holds():
        site.set(EXPLORED)
    values = [read(frame, ast.Name(name)) for name in parameters(frame)]
    if values and isinstance(site.context.scope, ast.ClassDef):
        calls.INSTANCES[type(values[0])] = values[0]
    depth, caller = 0, frame.f_back
    while caller:
        depth, caller = depth + (caller.f_code is frame.f_code), caller.f_back
    if depth > _MOST_RECURSION or (depth > 2 and (path.kept or any(one is STAND_IN for one in values))):
        raise RecursionError


def returned(index: int) -> None:
    if path.handler is sys._getframe(1):
        path.end()


def wait(index: int, awaitable: Any) -> Any:
    """Takes the place of an `await` outside any coroutine."""
    return calls.finish(awaitable)
