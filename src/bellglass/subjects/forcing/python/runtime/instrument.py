"""Rewrites statements, so that each reports itself and can be forced or passed over."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import Any

from .expressions import Expressions, changed, hook, make
from .sites import Context, Side, Site, Unit, span

_JUMPS = (ast.Return, ast.Break, ast.Continue)
_ENDS = re.compile(r"_?(exit|quit|die|fail|fatal|abort|usage)(_\w+)?|\w+_exit")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def _leaves(body: Sequence[ast.stmt]) -> str:
    last = body[-1] if body else None
    if isinstance(last, ast.If):  # if both of its sides do
        ways = {_leaves(last.body), _leaves(last.orelse)}
        return "" if "" in ways else max(ways)
    if isinstance(last, (ast.With, ast.AsyncWith)):
        return _leaves(last.body)
    if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call):
        function = last.value.func
        name = getattr(function, "attr", None) or getattr(function, "id", "")
        refuses = name == "error" and "parser" in getattr(getattr(function, "value", None), "id", "")
        return "fatal" if refuses or _ENDS.fullmatch(name) else ""
    return "fatal" if isinstance(last, ast.Raise) else "jump" if isinstance(last, _JUMPS) else ""


def _do(call: Any) -> Any:
    return make(ast.Expr, call, value=call)


def _stays_first(node: ast.stmt) -> bool:
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_text or (isinstance(node, ast.ImportFrom) and node.module == "__future__")


class Counter:
    """Only has each statement report itself."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit

    def block(self, body: Sequence[Any], context: Context) -> list[Any]:
        return [new for node in body for new in (*self._report(node, context), self._inside(node, context))]

    def _report(self, node: Any, context: Context) -> list[Any]:
        if node not in self.unit.numbers:
            return []
        site = Site(self.unit, node, context)
        site.number = self.unit.numbers[node]
        return [_do(hook("at", site))]

    def _inside(self, node: Any, context: Context) -> Any:
        fields = {}
        for name, value in ast.iter_fields(node):
            if name in ("body", "orelse", "finalbody"):
                fields[name] = self.block(value, context)
            elif name in ("handlers", "cases"):
                fields[name] = [
                    changed(one, body=[*self._report(one, context), *self.block(one.body, context)]) for one in value
                ]
        return changed(node, **fields)


class Instrumenter(Expressions):
    def __init__(self, unit: Unit, deepest: int) -> None:
        """Python allows 20 nested blocks, so compound statements below `deepest` get no `try` of ours."""
        super().__init__(unit)
        self._deepest = deepest

    def block(self, body: Sequence[Any], context: Context) -> list[Any]:
        new: list[Any] = []
        previous = None
        for node in body:
            if _stays_first(node) or isinstance(node, ast.Global):
                new.append(node)
                continue
            site = self._site(node, context)
            if previous:
                previous.following = site
            previous = site
            inner = self._statement(node, site, site.context._replace(depth=context.depth + 1))
            if isinstance(node, (*_JUMPS, ast.Raise)) and node is not body[-1]:
                site.sides = [Side("exit", ((node.lineno, context.end),), survives=True)]
                inner = [make(ast.If, node, test=hook("jumps", site), body=inner, orelse=[])]
            if not isinstance(node, ast.Raise) and (context.depth < self._deepest or not hasattr(node, "body")):
                again = make(ast.If, node, test=hook("failed", site), body=[make(ast.Raise, node)], orelse=[])
                handler = make(ast.ExceptHandler, node, body=[again])
                inner = [make(ast.Try, node, body=inner, handlers=[handler], orelse=[], finalbody=[])]
            new += [_do(hook("at", site)), *inner]
        return new

    def _site(self, node: Any, context: Context) -> Site:
        site = Site(self.unit, node, context._replace(statement=node))
        site.number = self.unit.numbers.get(node, -1)
        last = node.body[0].lineno - 1 if hasattr(node, "body") else node.end_lineno
        self.unit.lines.update(dict.fromkeys(range(site.line, max(site.line, last) + 1), site))
        return site

    def _statement(self, node: Any, site: Site, context: Context) -> list[Any]:
        if isinstance(node, ast.If):
            return [self._if(node, context)]
        if isinstance(node, (ast.For, ast.AsyncFor, ast.While)):
            return [self._loop(node, site, context)]
        if isinstance(node, (ast.With, ast.AsyncWith)):
            return [self._with(node, context)]
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            return [self._definition(node, context)]
        if hasattr(node, "handlers"):
            return [self._try(node, site, context)]
        if hasattr(node, "cases"):
            return self._match(node, site, context)
        if self._is_astray(node, context):
            self.unit.repaired = True
            return [_do(self.expression(getattr(node, "value", None), context) or make(ast.Constant, node, value=None))]
        if isinstance(node, ast.Return):
            return [changed(node, value=self.operand(node.value, context))]
        if isinstance(node, ast.Assert) and node.msg and not isinstance(node.msg, (ast.Constant, ast.JoinedStr)):
            lines = span([node])
            test = self.test(node.test, context, (Side("false", lines, [node.msg]), Side("true", lines)))
            return [changed(node, test=test, msg=self.expression(node.msg, context))]
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.GeneratorExp):  # which nothing may ever drive
            driven = ast.ListComp(**vars(node.value))
            return [*map(_do, self.aside([driven], context)), self.parts(node, context)]
        return [node if type(node).__name__ == "TypeAlias" else self.parts(node, context)]

    @staticmethod
    def _is_astray(node: Any, context: Context) -> bool:
        """Say whether it lacks the function or loop that it needs, as in an excerpt."""
        if isinstance(node, (ast.Return, ast.Nonlocal)):
            return isinstance(context.scope, ast.Module)
        return isinstance(node, (ast.Break, ast.Continue)) and not context.loops

    def _is_async(self, node: Any, context: Context) -> bool:
        asked = isinstance(node, (ast.AsyncFor, ast.AsyncWith))
        allowed = isinstance(context.scope, ast.AsyncFunctionDef)
        self.unit.repaired |= asked and not allowed
        return asked and allowed

    def _if(self, node: ast.If, context: Context) -> Any:
        sides = []
        for departure, body, other in (("false", node.orelse, node.body), ("true", node.body, node.orelse)):
            survives = bool(_leaves(other)) and not _leaves(body)
            rest = (((node.end_lineno or 0) + 1, context.end),) if survives else ()
            lines = (*span([node.test]), *span(body), *rest)
            sides.append(Side(departure, lines, body, other, _leaves(body), survives))
        test = self.test(node.test, context, sides)
        return changed(node, test=test, body=self.block(node.body, context), orelse=self.block(node.orelse, context))

    def _loop(self, node: Any, site: Site, context: Context) -> Any:
        inside = context._replace(loops=(*context.loops, node), end=node.body[-1].end_lineno)
        entry = Site(self.unit, node, inside)
        entry.sides = [Side("loop", ((node.lineno, inside.end),), node.body)]
        fields = {**vars(node), "body": self.block(node.body, inside), "orelse": self.block(node.orelse, context)}
        if node.orelse:  # so that it runs even if every path breaks out
            site.sides = [Side("loop", span([node]), node.orelse)]
        elif any(isinstance(one, ast.Return) for one in ast.walk(node)):
            site.sides = [Side("loop", ((node.lineno, node.lineno), (node.end_lineno + 1, context.end)), survives=True)]
        site.options, entry.following = [entry], site
        if isinstance(node, ast.While):
            return ast.While(**{**fields, "test": hook("again", entry, self.operand(node.test, context))})
        waits = self._is_async(node, context)
        items = hook("async_turns" if waits else "turns", entry, self.operand(node.iter, context))
        return (ast.AsyncFor if waits else ast.For)(**{**fields, "iter": items})

    def _with(self, node: Any, context: Context) -> Any:
        items = []
        for one in node.items:
            site = Site(self.unit, one.context_expr, context)
            items.append(changed(one, context_expr=hook("manager", site, self.operand(one.context_expr, context))))
        kind = ast.AsyncWith if self._is_async(node, context) else ast.With
        return kind(**{**vars(node), "items": items, "body": self.block(node.body, context)})

    def _definition(self, node: Any, context: Context) -> Any:
        site = Site(self.unit, node, context)
        is_class = isinstance(node, ast.ClassDef)
        body = self.block(node.body, Context(node, node.end_lineno, closed=is_class))
        # Innermost, so that we get the function itself, whatever its decorators make of it.
        decorators = [*(self.operand(one, context) for one in node.decorator_list), hook("define", site)]
        if is_class:
            bases = [self.operand(one, context) for one in node.bases]
            return changed(node, body=body, decorator_list=decorators, bases=bases)
        at = int(_stays_first(node.body[0]))
        inner = [_do(hook("called", site)), *body[at:]]
        body[at:] = [make(ast.Try, node, body=inner, handlers=[], orelse=[], finalbody=[_do(hook("returned", site))])]
        return changed(node, body=body, decorator_list=decorators, args=self.signature(node.args, context))

    def _option(self, node: Any, departure: str, context: Context) -> tuple[Site, list[Any]]:
        site = self._site(node, context)
        site.context = context
        site.sides = [Side(departure, ((site.line, node.body[-1].end_lineno),), node.body)]
        return site, [_do(hook("entered", site)), *self.block(node.body, context)]

    def _try(self, node: Any, site: Site, context: Context) -> Any:
        body = self.block(node.body, context._replace(attempt=node) if node.handlers else context)
        handlers, site.options = [], []
        for handler in node.handlers:
            option, inner = self._option(handler, "handler", context)
            kinds = [self.operand(handler.type, context)] if handler.type else []
            handlers.append(changed(handler, type=hook("catches", option, *kinds), body=inner))
            site.options.append(option)
        if handlers:  # They are forced once the body is over, so that its variables are real.
            body = [make(ast.Try, node, body=body, handlers=[], orelse=[], finalbody=[_do(hook("attempted", site))])]
        rest = {name: self.block(getattr(node, name), context) for name in ("orelse", "finalbody")}
        return changed(node, body=body, handlers=handlers, **rest)

    def _match(self, node: Any, site: Site, context: Context) -> list[Any]:
        """Let the `match` only name its case, and run the bodies from `if` statements, which can be forced."""
        site.options = []
        cases: list[Any] = []
        chain: list[Any] = []
        for case in reversed(node.cases):
            option, inner = self._option(case, "case", context)
            inner[1:1] = map(_do, self.aside([case.guard] if case.guard else [], context))
            cases.insert(0, changed(case, body=[_do(hook("matched", option))]))
            chain = [make(ast.If, case, test=hook("is_chosen", option), body=inner, orelse=chain)]
            site.options.insert(0, option)
        match = changed(node, subject=self.operand(node.subject, context), cases=cases)
        return [match, _do(hook("choose", site)), *chain]
