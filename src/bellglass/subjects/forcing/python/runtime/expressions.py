"""Rewrites expressions, so that each condition can be forced and each operand can fail by itself."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from .sites import Context, Side, Site, Unit, names, span

HOOKS = "__bg__"
_LOAD = ast.Load()
_NO_PARAMETERS = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
_NEED_FRAME = {"super", "locals", "vars", "dir", "exec", "eval", "_getframe", "currentframe"}
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_OPERANDS = {ast.List: "elts", ast.Tuple: "elts", ast.Set: "elts", ast.Dict: "values", ast.FormattedValue: "value"}
_FALLIBLE = (ast.Call, ast.Subscript, ast.Attribute, ast.BinOp, ast.Name, ast.Compare, ast.UnaryOp, *_COMPREHENSIONS)
_INERT = {"len", "int", "float", "str", "abs", "min", "max", "isinstance"}
_TRIGGER = re.compile(r"platform|uname|environ|getenv|getuser|gethostname|date(time)?|time|today|(utc)?now|random")


def make(kind: Any, near: Any, **fields: Any) -> Any:
    line = getattr(near, "pattern", near).lineno
    return kind(**fields, lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)


def changed(node: Any, **fields: Any) -> Any:
    """Return a copy, since the first tree is read again when a branch is forced."""
    return type(node)(**{**vars(node), **fields})


def hook(name: str, site: Site, *arguments: Any) -> Any:
    near = site.node
    function = make(ast.Attribute, near, value=make(ast.Name, near, id=HOOKS, ctx=_LOAD), attr=name, ctx=_LOAD)
    return make(
        ast.Call, near, func=function, args=[make(ast.Constant, near, value=site.index), *arguments], keywords=[]
    )


def _mentions(node: ast.AST, variables: set[str]) -> bool:
    words = (getattr(one, "id", None) or getattr(one, "attr", "") for one in ast.walk(node))
    return any(word in variables or _TRIGGER.fullmatch(word) for word in words)


class Expressions:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self._pinned = 0
        """Counts the expressions so far that would mean something else inside a lambda."""

    def expression(self, node: Any, context: Context) -> Any:
        kind = type(node)
        if kind is ast.Name:
            self._pinned += node.id in _NEED_FRAME
            return node
        if kind is ast.Constant or not getattr(node, "_fields", ()):
            return node
        if kind is ast.Call:
            return self._call(node, context)
        if kind is ast.BinOp:
            return changed(node, left=self._term(node.left, context), right=self._term(node.right, context))
        if kind is ast.Subscript and isinstance(node.ctx, ast.Load) and self._is_trigger(node.slice):
            return changed(self.parts(node, context, "value"), value=self._table(node.value, node, context))
        if kind is ast.Compare and len(node.ops) > 1:
            values = [*self.aside(node.comparators[1:], context), self.parts(node, context)]
            return make(ast.BoolOp, node, op=ast.Or(), values=values) if values[1:] else values[0]
        if kind is ast.BoolOp:
            return self._short_circuit(node, context)
        if kind is ast.IfExp:
            lines = span([node])
            test = self.test(node.test, context, (Side("false", lines, [node]), Side("true", lines, [node])))
            return changed(self.parts(node, context, "test"), test=test)
        if kind is ast.Lambda:
            return self._lambda(node, context)
        if kind in _COMPREHENSIONS:
            return self._comprehension(node, context)
        if kind is ast.Await and not isinstance(context.scope, ast.AsyncFunctionDef):
            self.unit.repaired = True
            return hook("wait", Site(self.unit, node, context), self.expression(node.value, context))
        if kind in (ast.Yield, ast.YieldFrom) and isinstance(context.scope, (ast.Module, ast.ClassDef)):
            self.unit.repaired = True
            return self.expression(node.value, context) or make(ast.Constant, node, value=None)
        self._pinned += kind in (ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr)
        self._pinned += kind is ast.Attribute and node.attr in _NEED_FRAME
        if kind in _OPERANDS and isinstance(getattr(node, "ctx", _LOAD), ast.Load):
            field = _OPERANDS[kind]
            value = getattr(node, field)
            new = [self.operand(one, context) for one in value] if type(value) is list else self.operand(value, context)
            return changed(self.parts(node, context, field), **{field: new})
        return self.parts(node, context)

    def parts(self, node: Any, context: Context, *kept: str) -> Any:
        fields = {}
        for name, value in ast.iter_fields(node):
            if name in kept or name == "annotation":
                continue
            many = type(value) is list
            fields[name] = [self.expression(one, context) for one in value] if many else self.expression(value, context)
        return changed(node, **fields)

    def operand(self, node: Any, context: Context) -> Any:
        """Rewrite an expression so that a stand-in takes its place if it fails."""
        if isinstance(node, ast.Starred):
            return changed(node, value=self.operand(node.value, context))
        pinned = self._pinned
        new = self.expression(node, context)
        if context.closed or pinned != self._pinned or not isinstance(node, _FALLIBLE):
            return new
        if isinstance(node, ast.Name) and self._is_parameter(node.id, context):
            return new
        return hook("value", Site(self.unit, node, context), make(ast.Lambda, node, args=_NO_PARAMETERS, body=new))

    def test(
        self, node: Any, context: Context, sides: Sequence[Side], decides: tuple[bool, bool] = (True, True)
    ) -> Any:
        """Make a branch of each part of a condition, so that `armed and is_pdf(file)` keeps its real filter."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return changed(node, operand=self.test(node.operand, context, sides[::-1], (decides[1], decides[0])))
        if isinstance(node, ast.BoolOp):
            early = (decides[0], False) if isinstance(node.op, ast.And) else (False, decides[1])
            values = [self.test(one, context, sides, early) for one in node.values[:-1]]
            return changed(node, values=[*values, self.test(node.values[-1], context, sides, decides)])
        site = Site(self.unit, node, context)
        site.sides, site.decides = sides, decides
        return hook("branch", site, self.operand(node, context))

    def aside(self, nodes: Sequence[Any], context: Context) -> list[Any]:
        """Return a hook that evaluates them in a fork, if they call anything that could act."""
        calls = (one.func for node in nodes for one in ast.walk(node) if isinstance(one, ast.Call))
        if context.closed or all(getattr(one, "id", "") in _INERT for one in calls):
            return []
        site, pinned = Site(self.unit, nodes[0], context), self._pinned
        body = make(ast.List, nodes[0], elts=[self.operand(one, context) for one in nodes], ctx=_LOAD)
        if pinned != self._pinned:
            return []
        site.sides = [Side("true", span(nodes), nodes)]
        return [hook("aside", site, make(ast.Lambda, nodes[0], args=_NO_PARAMETERS, body=body))]

    def signature(self, node: ast.arguments, context: Context) -> Any:
        defaults = [self.operand(one, context) for one in node.defaults]
        return changed(node, defaults=defaults, kw_defaults=[self.operand(one, context) for one in node.kw_defaults])

    @staticmethod
    def _is_parameter(name: str, context: Context) -> bool:
        return hasattr(context.scope, "args") and any(one.arg == name for one in context.scope.args.args)

    @cached_property
    def _triggers(self) -> set[str]:
        """The variables that hold something of the date, the platform or the environment."""
        found: set[str] = set()
        for one in ast.walk(self.unit.tree):
            if isinstance(one, ast.Assign) and _mentions(one.value, found):
                found |= names(one.targets)
        return found

    def _is_trigger(self, node: Any) -> bool:
        return not isinstance(node, (ast.Constant, ast.Slice)) and _mentions(node, self._triggers)

    def _is_lookup(self, call: ast.Call, owner: Any) -> bool:
        return isinstance(owner, (ast.Dict, ast.Name)) and any(map(self._is_trigger, call.args[:1]))

    def _term(self, node: Any, context: Context) -> Any:
        """`url * (year > 2040)` is a branch too."""
        if not isinstance(node, ast.Compare) or not self._is_trigger(node):
            return self.operand(node, context)
        site = Site(self.unit, node, context)
        site.sides = [Side(departure, span([node]), [node]) for departure in ("false", "true")]
        return hook("term", site, self.operand(node, context))

    def _table(self, table: Any, lookup: Any, context: Context) -> Any:
        site = Site(self.unit, table, context)
        site.sides = [Side("case", span([lookup]), [lookup])]
        return hook("table", site, self.expression(table, context))

    def _call(self, node: ast.Call, context: Context) -> Any:
        values = (*node.args, *(one.value for one in node.keywords))
        # The calls among its arguments are to be made even if there is nothing to give them to.
        guard = any(isinstance(one, ast.Call) for one in values) and not isinstance(node.func, ast.Name)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "get" and self._is_lookup(node, node.func.value):
            function = changed(node.func, value=self._table(node.func.value, node, context))
        else:
            function = (self.operand if guard else self.expression)(node.func, context)
        return changed(
            node,
            func=function,
            args=[self.operand(one, context) for one in node.args],
            keywords=[changed(one, value=self.operand(one.value, context)) for one in node.keywords],
        )

    def _short_circuit(self, node: ast.BoolOp, context: Context) -> Any:
        values = []
        for value in node.values[:-1]:
            site = Site(self.unit, value, context)
            site.sides = [Side("true" if isinstance(node.op, ast.And) else "false", span([node]), [node])]
            values.append(hook("either", site, self.operand(value, context)))
        return changed(node, values=[*values, self.operand(node.values[-1], context)])

    def _lambda(self, node: ast.Lambda, context: Context) -> Any:
        site = Site(self.unit, node, context)
        inner = context._replace(scope=node, attempt=None, closed=False)
        both = [hook("called", site), self.expression(node.body, inner)]
        new = changed(
            node, args=self.signature(node.args, context), body=make(ast.BoolOp, node, op=ast.Or(), values=both)
        )
        if not any(isinstance(one, ast.Call) for one in ast.walk(node.body)):
            return new
        return make(ast.Call, node, func=hook("define", site), args=[new], keywords=[])

    def _comprehension(self, node: Any, context: Context) -> Any:
        generators, lines, pinned = [], span([node]), self._pinned
        for one in node.generators:
            site = Site(self.unit, one.iter, context)
            site.sides = [Side("loop", lines, [node])]
            waits = bool(one.is_async) and isinstance(context.scope, ast.AsyncFunctionDef)
            self._pinned += waits
            self.unit.repaired |= waits != bool(one.is_async)
            items = hook("async_turns" if waits else "turns", site, self.operand(one.iter, context))
            site.context = context = context._replace(loops=(*context.loops, one))
            sides = (Side("false", lines), Side("true", lines, [node]))
            tests = [self.test(test, context, sides) for test in one.ifs]
            generators.append(changed(one, iter=items, ifs=tests, is_async=int(waits)))
        parts = {name: self.operand(getattr(node, name), context) for name in node._fields if name != "generators"}
        new = changed(node, generators=generators, **parts)
        if context.closed or pinned != self._pinned or not isinstance(context.scope, ast.Module):
            return new
        # From 3.12 on, its variables could not be replaced outside a function.
        return make(ast.Call, node, func=make(ast.Lambda, node, args=_NO_PARAMETERS, body=new), args=[], keywords=[])
