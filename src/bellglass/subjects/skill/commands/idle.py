"""Python examples that end before they import or call anything, so that no file can change what they do."""

import ast
import builtins
import warnings

_SITE_NAMES = ("copyright", "credits", "exit", "help", "license", "quit")
_PASSIVE = (ast.Constant, ast.Name, ast.Load, ast.Tuple, ast.List, ast.Dict, ast.UnaryOp, ast.USub)
_TYPES = (*_PASSIVE, ast.Subscript, ast.BinOp, ast.BitOr)
_EVALUATED_FIRST: dict[type[ast.AST], str] = {
    **dict.fromkeys((ast.Assign, ast.Expr, ast.Attribute, ast.Subscript), "value"),
    **dict.fromkeys((ast.BinOp, ast.Compare), "left"),
    ast.Call: "func",
    ast.For: "iter",
    ast.If: "test",
}


def is_idle(code: str) -> bool:
    """Say whether it only defines functions and constants, up to its end or to a name that nothing has defined."""
    if "coding" in "".join(code.splitlines()[:2]):  # an older Python obeys it, and reads other code
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False  # the sandbox's Python may be newer
    defined = {*dir(builtins), *_SITE_NAMES}
    for statement in body:
        names = _only_defines(statement)
        if names is None:
            first: ast.AST = statement
            while field := _EVALUATED_FIRST.get(type(first)):
                first = getattr(first, field)
            return isinstance(first, ast.Name) and first.id not in defined and not first.id.startswith("_")
        defined |= names
    return True


def _only_defines(statement: ast.stmt) -> set[str] | None:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        head = (*ast.walk(statement.args), *ast.walk(statement.returns or statement.args))
        is_passive = all(isinstance(node, (*_TYPES, ast.arguments, ast.arg)) for node in head)
        return {statement.name} if is_passive and not statement.decorator_list else None
    if isinstance(statement, ast.Assign) and all(isinstance(node, _PASSIVE) for node in ast.walk(statement.value)):
        names = [target.id for target in statement.targets if isinstance(target, ast.Name) and target.id[0] != "_"]
        return set(names) if len(names) == len(statement.targets) else None
    return None
