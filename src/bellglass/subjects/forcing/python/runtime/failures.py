"""Goes on after a statement that raised or exited."""

from __future__ import annotations

import ast
import sys
from typing import Any

from . import calls, imports
from .branches import TAIL
from .paths import GUARD, Region, Stuck, path
from .sites import EXPLORED, FORCED, PASSED, RAN, UNITS, Site
from .stand_in import STAND_IN, Strain, shaped
from .statements import head
from .variables import forget_items, forget_supplied, own_frames, statement_frame, targets, write

_PROTOCOLS = {"__getattr__", "__getattribute__", "__getitem__", "__next__", "__anext__"}
_left_to_handler: tuple[Any, Any] = (None, None)
"""An exception, and the `try` whose handlers are to get it."""
_ignored: set[ast.AST] = set()
"""Each `try` whose body this process finishes, whatever it raises."""


def passes(site: Site) -> bool:
    """Say whether to pass over the exception that is being handled."""
    global _left_to_handler
    error, context = sys.exc_info()[1], site.context
    if error is None or isinstance(error, GeneratorExit) or getattr(context.scope, "name", "") in _PROTOCOLS:
        return False
    if _left_to_handler[0] is error and _left_to_handler[1] is context.attempt:
        return False
    if not any(own_frames()):  # a generator that a library drives
        return False
    Strain.costs += 1
    exits, inside = isinstance(error, SystemExit), path.region.holds()
    meant = exits or _was_raised(error)
    parts = head(site.node) if isinstance(site.node, ast.stmt) else [site.node]
    rest = Region(statement_frame(), ((site.line, context.end),))
    if context.attempt and context.attempt not in _ignored and not exits and not isinstance(error, Stuck):
        # The handler may hold the real way on, such as a default or another import. So both ways are taken.
        following = getattr(site.unit.lines.get(site.line), "following", None)
        is_last_chance = bool(following and not following.has(RAN | FORCED))  # for a tail that alone came this far
        wanted = (inside or is_last_chance) and not site.has(PASSED) and not (meant and site.following is None)
        if wanted:
            site.set(PASSED)
        if not wanted or (path.can_fork() and not path.fork(rest, {"*"}, TAIL)):
            _left_to_handler = error, context.attempt
            return False
        _ignored.add(context.attempt)
        forget_items(site, parts)
    elif meant:
        if not inside or path.region.node is site.node:
            path.end()
        if isinstance(site.node, ast.stmt) and (not site.following or _is_explored(site.following)):
            return False
        if exits and not isinstance(site.node, ast.stmt):
            return False
    if meant or isinstance(error, AssertionError):
        forget_supplied(parts)
        forget_items(site, parts)
    if exits:
        path.depart(site, "exit", GUARD, rest)
    else:
        missing = isinstance(error, (ImportError, NameError))
        path.depart(site, "wait" if isinstance(error, Stuck) else "missing" if missing else "error")
    return True


def _is_explored(site: Site) -> bool:
    return site.has(EXPLORED) and not (path.round and site.unit.unfinished(((site.line, site.context.end),)))


def _was_raised(error: BaseException) -> bool:
    """Say whether a `raise` of the subject's own is behind it."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if trace is None:
        return False
    unit = UNITS.get(trace.tb_frame.f_code.co_filename)
    site = unit.lines.get(trace.tb_lineno) if unit else None
    return type(error).__name__ == "Raised" or bool(site and isinstance(site.node, ast.Raise))


def bind(site: Site) -> None:
    """Give a value to each name that a failed statement would have bound."""
    node, frame = site.node, statement_frame()
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        for name, found in imports.recover(node, frame.f_globals):
            write(frame, name, found)
    elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        write(frame, node.name)
    elif not isinstance(node, ast.AugAssign) or not isinstance(
        frame.f_locals.get(getattr(node.target, "id", "")), list
    ):
        for target in targets(head(node)):
            write(frame, target)


class Manager:
    """Lets the body of a `with` run even if it cannot be entered."""

    def __init__(self, site: Site, inner: Any) -> None:
        self._site, self._inner = site, inner

    def __enter__(self) -> Any:
        try:
            waits = not hasattr(type(self._inner), "__enter__")
            entered = calls.finish(self._inner.__aenter__()) if waits else self._inner.__enter__()
        except (Exception, Stuck):
            entered = self._refused()
        return self._fitted(entered)

    def __exit__(self, *error: Any) -> Any:
        waits = not hasattr(type(self._inner), "__exit__")
        return calls.finish(self._inner.__aexit__(*error)) if waits else self._inner.__exit__(*error)

    async def __aenter__(self) -> Any:
        try:
            entered = STAND_IN if self._inner is STAND_IN else await self._inner.__aenter__()
        except Exception:
            entered = self._refused()
        return self._fitted(entered)

    async def __aexit__(self, *error: Any) -> Any:
        return None if self._inner is STAND_IN else await self._inner.__aexit__(*error)

    def _fitted(self, entered: Any) -> Any:
        items = self._site.context.statement.items
        target = next(one.optional_vars for one in items if one.context_expr is self._site.node)
        return shaped(target) if entered is STAND_IN else entered

    def _refused(self) -> Any:
        path.depart(self._site, "error")
        self._inner = STAND_IN
        return STAND_IN
