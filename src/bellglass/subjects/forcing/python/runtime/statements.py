"""What counts as a statement. The host and the sandbox both use this, and match by line and place in the line."""

from __future__ import annotations

import ast


def statements(tree: ast.AST) -> list[tuple[int, int, ast.AST]]:
    """Return the first and last line of each statement's head, and its node, in order."""
    found = []
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        inner = [one for name in _BLOCKS for one in getattr(node, name, ())]
        waiting += inner
        if node is not tree and _counts(node):
            start = getattr(node, "pattern", node)
            ends = [getattr(one, "end_lineno", 0) for one in head(node)] if inner else [node.end_lineno]  # type: ignore[attr-defined]
            found.append((start.lineno, start.col_offset, max([start.lineno, *ends]), node))  # type: ignore[union-attr]
    return [(first, last, node) for first, _, last, node in sorted(found, key=lambda one: one[:2])]


def head(node: ast.AST) -> list[ast.AST]:
    """Return a statement's own parts, without the statements inside it."""
    parts: list[ast.AST] = []
    for name, value in ast.iter_fields(node):
        if name not in _BLOCKS:
            parts += (one for one in (value if isinstance(value, list) else [value]) if isinstance(one, ast.AST))
    return [inner for part in parts for inner in ([part] if hasattr(part, "lineno") else ast.iter_child_nodes(part))]


_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")


def _counts(node: ast.AST) -> bool:
    if isinstance(node, ast.Expr):
        return not isinstance(node.value, ast.Constant)
    if isinstance(node, ast.If):  # `if ...:` takes the place of a head that does not parse
        return not (isinstance(node.test, ast.Constant) and node.test.value is ...)
    if isinstance(node, ast.AnnAssign):
        return node.value is not None
    if isinstance(node, ast.ImportFrom):
        return node.module != "__future__"
    return type(node).__name__ not in ("Global", "Nonlocal", "TypeAlias")
