"""The imports that Python code makes before it could change how they load."""

import ast
import re
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

_FIRST_DEFINITION = re.compile(rb"^(?:def |class |async def |if __name__|@)", re.MULTILINE)
_LONGEST_HEAD = 1 << 16
_MOST_IMPORTS, _MOST_HELPERS = 200, 4
_EXITS = {"exit", "sys.exit"}
_ENDS_OR_PRINTS = {*_EXITS, "print", "SystemExit", "ImportError", "RuntimeError", "sys.stderr.write"}


class Leading(NamedTuple):
    names: tuple[str, ...]
    """In order, as `a`, `a.b` and `a.b:member`."""
    helpers: tuple[tuple[str, bytes], ...] = ()
    """The subject's own modules that make some of them, each with the code that it must still have."""


def leading_imports(code: bytes, beside: Mapping[str, bytes]) -> Leading:
    """`beside` has the modules in the code's folder. The first that is imported could do anything after its own."""
    names: list[str] = []
    helpers: dict[str, bytes] = {}
    while True:
        found = _leading(code, beside)
        own = next((name for name in found if name in beside), "")
        names += found[: found.index(own)] if own else found
        if not beside.get(own) or own in helpers or own in sys.stdlib_module_names or len(helpers) == _MOST_HELPERS:
            return Leading(tuple(dict.fromkeys(names))[:_MOST_IMPORTS], tuple(helpers.items()))
        code = helpers[own] = beside[own]


def beside(path: str, scripts: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return the modules in a script's folder. A package has no code here."""
    folder = path[: path.rfind("/") + 1]
    inner = {other.removeprefix(folder): code for other, code in scripts.items() if other.startswith(folder)}
    modules = {name.removesuffix(".py"): code for name, code in inner.items() if name.endswith(".py")}
    return modules | {name.partition("/")[0]: b"" for name in inner if name.count("/") == 1 and "/__init__." in name}


def own_modules(scripts: Mapping[str, bytes]) -> set[str]:
    """Return the names by which the scripts could be imported, were their folders installed."""
    packages = {path.rpartition("/")[0] for path in scripts if path.endswith("/__init__.py")}
    places = (path.removesuffix(".py").rpartition("/") for path in (*scripts, *packages))
    return {name for folder, _, name in places if folder not in packages}


def _leading(code: bytes, own: Collection[str]) -> list[str]:
    end = _FIRST_DEFINITION.search(code, 0, _LONGEST_HEAD)
    for head in (code[: end.start()] if end else code, code):
        try:
            with warnings.catch_warnings(action="ignore"):
                body = ast.parse(head).body if len(head) <= _LONGEST_HEAD else []
            found = list(_imports(body, _harmless_calls(body), own))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
        return found[: found.index("") if "" in found else None]
    return []


def statement(name: str) -> str:
    module, _, member = name.partition(":")
    return f"from {module} import {member}" if member else f"import {module}"


def package(name: str) -> str:
    return name.partition(":")[0].partition(".")[0]


def _imports(body: Iterable[ast.stmt], calls: set[str], own: Collection[str]) -> Iterator[str]:
    """An empty name stands for a statement that may have any effect."""
    for node in body:
        if isinstance(node, ast.Import):
            yield from (name for alias in node.names for name in with_parents(alias.name))
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from with_parents(node.module)
            if package(node.module) not in sys.stdlib_module_names:
                yield from (f"{node.module}:{alias.name}" for alias in node.names if alias.name != "*")
        elif isinstance(node, ast.Try):
            yield from _tried(node, calls, own)
        elif not _is_inert(node, calls):
            yield ""


def _tried(node: ast.Try, calls: set[str], own: Collection[str]) -> Iterator[str]:
    """Where the code goes on after a failure, it could find the imports that were left out somewhere else."""
    kinds = [ast.Expr(handler.type) for handler in node.handlers if handler.type]
    after = [*kinds, *(one for handler in node.handlers for one in handler.body), *node.finalbody]
    first, *rest = node.body
    if all(_is_inert(one, calls) for one in after) and all(_ends(handler.body[-1]) for handler in node.handlers):
        yield from _imports(node.body, calls, own)
        rest = []
    elif isinstance(first, ast.ImportFrom) or (isinstance(first, ast.Import) and len(first.names) == 1):
        yield from ("" if name in own else name for name in _imports([first], calls, own))
    else:
        yield ""
    if not all(_is_inert(one, calls) for one in (*rest, *after, *node.orelse)):
        yield ""


def with_parents(module: str) -> list[str]:
    parts = module.split(".")
    return [".".join(parts[: length + 1]) for length in range(len(parts))]


def _harmless_calls(body: list[ast.stmt]) -> set[str]:
    """Leave out those whose names the code may have given to something else."""
    bound = set()
    for node in ast.walk(ast.Module(body, [])):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound.add(node.id)
        elif isinstance(node, ast.alias) and node.asname:
            bound.add(node.asname)
    return {name for name in _ENDS_OR_PRINTS if package(name) not in bound}


def _ends(node: ast.stmt) -> bool:
    call = node.value if isinstance(node, ast.Expr) else None
    return isinstance(node, ast.Raise) or (isinstance(call, ast.Call) and ast.unparse(call.func) in _EXITS)


def _is_inert(node: ast.stmt, calls: set[str]) -> bool:
    if not isinstance(node, ast.Pass | ast.Assign | ast.Expr | ast.Raise):
        return False
    parts = list(ast.walk(node))
    # A comprehension assigns too.
    if any(isinstance(one, ast.Attribute | ast.Subscript) and isinstance(one.ctx, ast.Store) for one in parts):
        return False
    return calls.issuperset(ast.unparse(one.func) for one in parts if isinstance(one, ast.Call))
