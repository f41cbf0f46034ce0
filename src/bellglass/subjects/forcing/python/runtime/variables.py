"""Reads and replaces a running function's variables, so that a forced path harms nothing on our account."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from types import FrameType
from typing import Any

from .sites import UNITS, Site, Unit, names
from .stand_in import STAND_IN
from .statements import head

SUPPLIED: set[str] = set()
"""The arguments that we started the subject with, as absolute paths."""
ABSENT = object()
_OPTIMIZED = 1
_KEEP_ITEMS = {"sorted", "reversed", "enumerate", "zip", "list", "tuple", "set", "map"}
_VIEWS = {"items", "values", "keys", "split", "splitlines"}


def frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def own_frames() -> Iterator[FrameType]:
    return (one for one in frames(sys._getframe(1)) if one.f_code.co_filename in UNITS)


def is_inline(frame: FrameType) -> bool:
    return frame.f_code.co_name.startswith("<") and frame.f_code.co_name != "<module>"


def statement_frame() -> FrameType:
    """Return the frame of the subject's current statement, not that of a lambda or comprehension in it."""
    return next((one for one in own_frames() if not is_inline(one)), None) or next(own_frames())


def parameters(frame: FrameType) -> tuple[str, ...]:
    return frame.f_code.co_varnames[: frame.f_code.co_argcount + frame.f_code.co_kwonlyargcount]


def read(frame: FrameType, node: ast.AST) -> Any:
    """Return the value of a variable or of a plain attribute of one, running none of the subject's code."""
    if isinstance(node, ast.Name):
        return frame.f_locals.get(node.id, frame.f_globals.get(node.id, ABSENT))
    if isinstance(node, ast.Attribute):
        with suppress(Exception):
            return object.__getattribute__(read(frame, node.value), "__dict__").get(node.attr, ABSENT)
    return ABSENT


def write(frame: FrameType, target: ast.AST | str, value: Any = STAND_IN) -> None:
    if isinstance(target, ast.Attribute):
        with suppress(Exception):
            vars(read(frame, target.value))[target.attr] = value
        return
    name, code = getattr(target, "id", target), frame.f_code
    if name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars) or not code.co_flags & _OPTIMIZED:
        frame.f_locals[str(name)] = value
        if sys.version_info < (3, 13) and code.co_flags & _OPTIMIZED:
            import ctypes

            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)
    else:
        frame.f_globals[str(name)] = value


def targets(nodes: Sequence[ast.AST]) -> Iterator[ast.AST | str]:
    """Yield what these expressions or patterns bind."""
    for one in (inner for node in nodes for inner in ast.walk(node)):
        if isinstance(one, (ast.Name, ast.Attribute)) and isinstance(one.ctx, ast.Store):
            yield one
        elif type(one).__name__.startswith("Match") and (name := getattr(one, "name", getattr(one, "rest", None))):
            yield name


def is_supplied(value: Any) -> bool:
    if type(value) is not str and type(value).__module__.partition(".")[0] != "pathlib":
        return False
    with suppress(OSError, TypeError):
        return os.path.abspath(value) in SUPPLIED
    return False


def forget_supplied(nodes: Sequence[ast.AST]) -> None:
    """A check refused one of our arguments, so what follows it must not get that argument."""
    for node in (one for part in nodes for one in ast.walk(part)):
        if is_supplied(value := read(statement_frame(), node)):
            refused = os.path.abspath(value)
            write(statement_frame(), node)
            for frame in own_frames():
                for name, other in list(frame.f_locals.items()):
                    if is_supplied(other) and os.path.abspath(other) == refused:
                        write(frame, name)
                    elif type(other).__name__ == "Namespace":
                        vars(other).update({key: STAND_IN for key, one in vars(other).items() if is_supplied(one)})


def fill_empty(test: ast.AST, truth: bool) -> None:
    """Make a forced test true to its word: after `if folder:`, `folder + "/*"` must not be `/*`."""
    frame = next(own_frames())
    test = getattr(test, "target", test)
    for node in ast.walk(test):
        value = read(frame, node)
        if node is test and truth and type(value) is bool:
            write(frame, node, True)
        elif value is None or (type(value) in ((str, list, dict, tuple) if node is test else (str,)) and not value):
            write(frame, node)


def forget_items(site: Site, nodes: Sequence[ast.AST]) -> bool:
    """If `nodes` depend on the item of a loop, here or in a caller, make that item a stand-in. Say whether they do."""
    chain: list[tuple[FrameType, Site, list[FrameType]]] = []
    inline: list[FrameType] = []
    for frame in own_frames():
        inline.append(frame)
        if not is_inline(frame):
            here = UNITS[frame.f_code.co_filename].lines.get(frame.f_lineno) if chain else site
            if here is None:
                break
            chain.append((frame, here, inline))
            inline = []
    found: list[tuple[list[FrameType], frozenset[str]]] = []
    for frame, here, group in reversed(chain):
        given = frozenset(parameters(frame) if found else ()) - {"self", "cls"}
        # The items of a comprehension, `map` or `filter` that leads here.
        for inner in group[:-1]:
            given |= set(parameters(inner) if here is site else inner.f_code.co_varnames)
        items = _derived(here, given)
        used = _names(tuple(nodes if here is site else head(here.node)))
        found = [*found, (group, items)] if items & used else []
    for group, items in found:
        for frame in group:
            for name in items.intersection(frame.f_locals):
                write(frame, name)
    return bool(found)


@cache
def _names(nodes: tuple[ast.AST, ...]) -> set[str]:
    return names(nodes)


@cache
def _derived(site: Site, given: frozenset[str]) -> frozenset[str]:
    """Return the variables that hold a loop's item from outside the subject's text, or something made of one."""
    loops = [one for one in site.context.loops if not isinstance(one, ast.While)]
    foreign = [one for one in loops if not is_written_out(one.iter, site.unit)]
    items = set(given) | names([one.target for one in foreign])
    around = [one for one in site.context.loops if hasattr(one, "body")]
    if waiting := [one for one in around if isinstance(one, ast.While)]:  # `file = queue.pop()`
        takes = (one for one in _assignments(waiting[0]) if one[2])
        items.update(name for bound, _, _ in takes for name in bound)
    if items and (given or around):
        for bound, used, _ in _assignments(site.context.scope if given else around[0]):
            if used & items:
                items |= bound
    return frozenset(items)


@cache
def _assignments(node: ast.AST) -> list[tuple[set[str], set[str], bool]]:
    """Return what each binds and uses, and whether it takes the next item of something."""
    found = []
    for one in sorted((one for one in ast.walk(node) if isinstance(one, ast.stmt)), key=lambda one: one.lineno):
        parts = head(one)
        if bound := {target.id for target in targets(parts) if isinstance(target, ast.Name)}:
            function = getattr(getattr(one, "value", None), "func", None)
            takes = getattr(function, "attr", getattr(function, "id", "")) in ("pop", "popleft", "next", "readline")
            found.append((bound, names(parts), takes))
    return found


def is_written_out(node: ast.AST, unit: Unit, depth: int = 0) -> bool:
    if depth > 4:
        return False
    if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
        return bool(node.elts) and not any(isinstance(one, ast.Starred) for one in node.elts)
    if isinstance(node, (ast.Dict, ast.Constant)):
        return bool(getattr(node, "keys", True))
    if isinstance(node, (ast.Name, ast.Attribute)):
        inner = _values(unit).get(node.id if isinstance(node, ast.Name) else node.attr, [])
    elif isinstance(node, (ast.ListComp, ast.GeneratorExp)):
        inner = [one.iter for one in node.generators]
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _VIEWS:
        inner = [node.func.value]
    elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in _KEEP_ITEMS:
        inner = node.args[getattr(node.func, "id", "") == "map" :]
    else:
        return False
    return bool(inner) and all(is_written_out(one, unit, depth + 1) for one in inner[:8])


@cache
def _values(unit: Unit) -> dict[str, list[ast.expr]]:
    """Return what is assigned to each name anywhere in a unit."""
    found: dict[str, list[ast.expr]] = {}
    for node in {site.node for site in unit.lines.values()}:
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                found.setdefault(getattr(target, "id", getattr(target, "attr", "")), []).append(node.value)
    return found


def written(nodes: Sequence[ast.AST]) -> set[str]:
    """Return the names that this code may change for what follows it. `*` stands for a result."""
    found = set()
    for one in (inner for node in nodes for inner in ast.walk(node)):
        if isinstance(getattr(one, "ctx", None), ast.Store):
            found |= names([one])
        elif isinstance(one, ast.Expr) and isinstance(method := getattr(one.value, "func", None), ast.Attribute):
            found |= names([method.value]) - {"logging", "logger", "log", "sys", "console"}
        elif isinstance(one, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.alias)):
            found.add(getattr(one, "asname", None) or one.name)
        elif isinstance(one, (ast.Return, ast.Yield)) and one.value:
            found.add("*")
    return found | ({"*"} if any(isinstance(node, ast.expr) for node in nodes) else set())
