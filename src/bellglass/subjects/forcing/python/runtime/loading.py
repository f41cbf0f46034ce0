"""Compiles the subject's code with our hooks, whether it is started, imported or computed."""

# No `annotations` from `__future__` here: `exec` and `compile` would pass it on to the code that they are given.
import ast
import builtins
import json
import os
import sys
import time
import zlib
from contextlib import suppress
from functools import cache
from importlib.machinery import SourceFileLoader
from typing import Any

from . import handing, hooks
from .expressions import HOOKS
from .instrument import Counter, Instrumenter
from .paths import path
from .sites import FOLDER, SETTINGS, UNITS, Context, Unit
from .statements import statements

_compile, _get_code = compile, SourceFileLoader.get_code
_BAD_CODE = (SyntaxError, ValueError, RecursionError, MemoryError)
_DEPTHS = (6, 2, 0)
_LONGEST_COMPUTED = 1 << 18
_BEGAN = time.time()


@cache
def source(number: int) -> Any:
    with open(f"{FOLDER}/{number}.json", "rb") as file:
        return json.load(file)


@cache
def load(number: int) -> "Unit | None":
    """Try the text as it is first: this Python may be newer than the one that counted and repaired it."""
    found = source(number)
    filename = found["place"] or f"<block {number}>"
    for text in (found["text"], found["repaired"] if SETTINGS["force"] else None):
        if text is None:
            break
        with suppress(*_BAD_CODE):
            tree = _compile("\n" * (found["line"] - 1) + text, filename, "exec", ast.PyCF_ONLY_AST)
            unit = Unit(number, filename, tree)
            unit.repaired = text is not found["text"]
            free: dict[int, list[int]] = {}
            for index, line in enumerate(found["lines"]):
                free.setdefault(line, []).append(index)
            unit.numbers = {node: free[line].pop(0) for line, _, node in statements(tree) if free.get(line)}
            _build(unit, f"{number}-{sys.version_info[1]}", closed=False)
            return unit
    return None


def _build(unit: Unit, name: str, closed: bool) -> None:
    tree, limit = unit.tree, sys.getrecursionlimit()
    context = Context(tree, 1 << 30, closed=closed)
    rewriters: list[Any] = [Instrumenter(unit, depth) for depth in _DEPTHS if SETTINGS["force"]]
    sys.setrecursionlimit(limit + 4000)
    try:
        for rewriter in (*rewriters, last := Counter(unit)):
            unit.sites, unit.lines = [], {}
            try:
                if isinstance(tree, ast.Expression):
                    new: Any = ast.Expression(Instrumenter(unit, 0).expression(tree.body, context))
                else:
                    new = ast.Module(rewriter.block(tree.body, context), [])
                unit.code = _compile(new, unit.filename, "eval" if isinstance(tree, ast.Expression) else "exec")
                return unit.share(name)
            except _BAD_CODE:
                if rewriter is last:
                    raise
    finally:
        sys.setrecursionlimit(limit)


def _own_code(filename: Any) -> Any:
    number = SETTINGS["places"].get(os.path.realpath(filename)) if isinstance(filename, str) else None
    unit = None if number is None else load(number)
    return unit.code if unit and (path.forced or not unit.repaired) else None


def _is_generated(name: str) -> bool:
    return os.path.exists(name) and os.stat(name).st_ctime > _BEGAN


def rewrite_imports() -> None:
    setattr(builtins, HOOKS, hooks)
    basenames = {os.path.basename(place) for place in SETTINGS["places"]}

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        if path.forced and (not loader.path.endswith(".py") or _is_generated(loader.path)):
            handing.script(loader.path, "python3")
        return (os.path.basename(loader.path) in basenames and _own_code(loader.path)) or _get_code(loader, name)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def _computed(text: Any, mode: str, closed: bool) -> Any:
    """Return the code for text that the subject made. It is forced, but not counted."""
    site = path.site
    if site is None or not isinstance(text, (str, bytes)):
        return None
    if len(text) > _LONGEST_COMPUTED:
        handing.report("python3", text)
        return None
    digest = zlib.crc32(text if isinstance(text, bytes) else text.encode(errors="replace"))
    name = f"{site.unit.number}-{mode}-{digest}-{closed:d}"
    if f"<{name}>" not in UNITS:
        with suppress(*_BAD_CODE):
            tree = _compile(text.strip() if mode == "eval" else text, "<string>", mode, ast.PyCF_ONLY_AST)
            _build(Unit(site.unit.number, f"<{name}>", tree, site.unit.origin or site.line), name, closed)
    return getattr(UNITS.get(f"<{name}>"), "code", None)


def rewrite_computed() -> None:
    def runner(real: Any, mode: str) -> Any:
        def run(text: Any, /, globals: Any = None, locals: Any = None, **keywords: Any) -> Any:
            caller = sys._getframe(1)
            if globals is None:
                globals, locals = caller.f_globals, caller.f_locals if locals is None else locals
            if caller.f_code.co_filename in UNITS:
                text = _computed(text, mode, closed=locals is not None and locals is not globals) or text
                if "__builtins__" in globals:  # which may be a set of its own
                    globals[HOOKS] = hooks
            return real(text, globals, locals, **keywords)

        return run

    def compile_text(source: Any, filename: Any, mode: str, *arguments: Any, **keywords: Any) -> Any:
        caller, code = sys._getframe(1), None
        if caller.f_globals.get("__name__") == "runpy":
            code = _own_code(filename)
            handing.script(os.fsdecode(filename), "python3")
        elif caller.f_code.co_filename in UNITS and mode != "single" and not arguments and not keywords:
            code = _computed(source, mode, closed=True)
        return code or _compile(source, filename, mode, *arguments, **keywords)

    vars(builtins).update(exec=runner(exec, "exec"), eval=runner(eval, "eval"), compile=compile_text)
