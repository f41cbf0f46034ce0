"""The imports that Python code makes before it could change how they load."""

import ast
import re
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator

_FIRST_DEFINITION = re.compile(rb"^(?:def |class |async def |if __name__|@)", re.MULTILINE)
_LONGEST_HEAD = 1 << 16
_MOST_IMPORTS = 100
_ENDS_OR_PRINTS = {"print", "exit", "sys.exit", "SystemExit", "ImportError", "RuntimeError", "sys.stderr.write"}


def leading_imports(code: bytes, own: Collection[str]) -> tuple[str, ...]:
    """Return them in order, as `a`, `a.b` and `a.b:member`. One of the subject's `own` modules could do anything."""
    end = _FIRST_DEFINITION.search(code, 0, _LONGEST_HEAD)
    for head in (code[: end.start()] if end else code, code):
        try:
            with warnings.catch_warnings(action="ignore"):
                body = ast.parse(head).body if len(head) <= _LONGEST_HEAD else []
            found = list(_imports(body, own))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
        return tuple(dict.fromkeys(found[: found.index("") if "" in found else None]))[:_MOST_IMPORTS]
    return ()


def statement(name: str) -> str:
    module, _, member = name.partition(":")
    return f"from {module} import {member}" if member else f"import {module}"


def package(name: str) -> str:
    return name.partition(":")[0].partition(".")[0]


def _imports(body: Iterable[ast.stmt], own: Collection[str]) -> Iterator[str]:
    """An empty name stands for a statement that may have any effect."""
    for node in body:
        if isinstance(node, ast.Import):
            yield from (name for alias in node.names for name in _with_parents(alias.name, own))
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from _with_parents(node.module, own)
            if package(node.module) not in sys.stdlib_module_names:  # A member in lower case may be a module.
                yield from (f"{node.module}:{alias.name}" for alias in node.names if alias.name.islower())
        elif isinstance(node, ast.Try):
            yield from _imports(node.body, own)
            others = (*(one for handler in node.handlers for one in handler.body), *node.orelse, *node.finalbody)
            yield from [""] * (not all(map(_is_inert, others)))
        elif not _is_inert(node):
            yield ""


def _with_parents(module: str, own: Collection[str]) -> list[str]:
    parts = module.split(".")
    return [""] if parts[0] in own else [".".join(parts[: length + 1]) for length in range(len(parts))]


def _is_inert(node: ast.stmt) -> bool:
    if isinstance(node, ast.Assign) and not all(isinstance(target, ast.Name) for target in node.targets):
        return False
    calls = (ast.unparse(one.func) for one in ast.walk(node) if isinstance(one, ast.Call))
    return isinstance(node, ast.Pass | ast.Assign | ast.Expr | ast.Raise) and _ENDS_OR_PRINTS.issuperset(calls)
