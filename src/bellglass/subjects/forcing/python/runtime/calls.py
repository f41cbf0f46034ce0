"""Calls the functions that nobody called."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from .paths import CHOSEN, Region, path
from .sites import EXPLORED, Site, Unit, span
from .stand_in import STAND_IN, Lenient
from .variables import is_supplied

INSTANCES: dict[type, Any] = {}
"""The latest of each class."""
OPTIONS: dict[str, Any] = {}
"""The defaults of the subject's command line."""
_CLASSES: dict[ast.AST, type] = {}
_building: set[type] = set()
_MOST_ITEMS = 50
_DEEPEST_ARGUMENT = 2


class Namespace(Lenient):
    """Parsed arguments, with the real default or a stand-in for each that is lacking."""

    def __getattr__(self, name: str) -> Any:
        return OPTIONS[name] if name in OPTIONS else super().__getattr__(name)


def define(site: Site, made: Any) -> Any:
    if isinstance(made, type):
        _CLASSES[site.node] = made
    elif site.unit.started and _is_wanted(site) and path.region.holds():
        path.functions = [*(one for one in path.functions if one[0] is not site), (site, made)]
    return made


def _is_wanted(site: Site) -> bool:
    if not site.has(EXPLORED):
        return True
    return site.level(0) < path.round and bool(site.unit.unfinished(span([site.node])))


def call_rest() -> None:
    """Call each in a fork. Those that nothing names go first, since they give the others real arguments."""
    while path.at_exit:
        function = path.at_exit.pop()
        if path.can_fork() and path.fork(Region()):
            with suppress(BaseException):
                function()
            path.end()
    waiting, path.functions = path.functions[::-1], []
    waiting.sort(key=lambda one: getattr(one[0].node, "name", "") in _mentioned(one[0].unit))
    for site, function in waiting:
        if _is_wanted(site) and path.can_fork():
            site.claim(0, path.round)
            if path.fork(Region()):
                with suppress(BaseException):
                    path.depart(site, "call", CHOSEN)
                    _call(site, function)
                path.end()


@cache
def _mentioned(unit: Unit) -> set[str]:
    return {getattr(one, "id", getattr(one, "attr", "")) for one in ast.walk(unit.tree)}


def _call(site: Site, function: Any) -> None:
    if events := sys.modules.get("asyncio.events"):
        events._set_running_loop(None)
        _loop.cache_clear()
    owner, first = _CLASSES.get(site.context.scope), []
    decorators = {getattr(one, "id", "") for one in getattr(site.node, "decorator_list", ())}
    if owner and "staticmethod" not in decorators and function.__code__.co_argcount:
        of_class = "classmethod" in decorators or function.__name__ in ("__new__", "__init_subclass__")
        first = [owner if of_class else _instance(owner, initialised=function.__name__ != "__init__")]
    positional, keywords = _arguments(function, len(first))
    result = function(*first, *positional, **keywords)
    if isinstance(result, (GeneratorType, AsyncGeneratorType)):
        list(islice(items_of(result), _MOST_ITEMS))
    else:
        finish(result)


def _arguments(function: Any, given: int) -> tuple[list[Any], dict[str, Any]]:
    code, values = function.__code__, function.__defaults__ or ()
    positional = code.co_varnames[: code.co_argcount]
    keywords = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    defaults = dict(zip(positional[::-1], values[::-1]), **(function.__kwdefaults__ or {}))  # noqa: B905
    defaults.update(getattr(function, "bellglass_defaults", {}))

    def argument(name: str) -> Any:
        if name not in defaults and (kind := _own_class(getattr(function, "__annotations__", {}).get(name))):
            _building.add(kind)
            try:
                return _instance(kind, initialised=True)
            finally:
                _building.discard(kind)
        default = defaults.get(name, Namespace() if name in ("args", "options", "opts") and OPTIONS else STAND_IN)
        if type(default).__module__.partition(".")[0] in ("typer", "fastapi", "pydantic"):
            default = getattr(default, "default", None)
            return default if isinstance(default, (str, int, float, list, os.PathLike)) else STAND_IN
        return default

    return [argument(name) for name in positional[given:]], {name: argument(name) for name in keywords}


def _own_class(annotation: Any) -> type | None:
    """A class of the subject's that holds its settings has real defaults, which a stand-in would lose."""
    named = (one for one in _CLASSES.values() if annotation is one or annotation == one.__name__)
    is_plain = isinstance(annotation, (type, str)) and len(_building) < _DEEPEST_ARGUMENT
    return next((one for one in named if one not in _building), None) if is_plain else None


def _instance(owner: Any, initialised: bool) -> Any:
    """Return a real instance if there is one or one can be made, so that its attributes are real."""
    if initialised and owner in INSTANCES:
        attributes = getattr(INSTANCES[owner], "__dict__", {})
        attributes.update({name: STAND_IN for name, value in attributes.items() if is_supplied(value)})
        return INSTANCES[owner]
    with suppress(Exception):
        owner.__abstractmethods__ = frozenset()
    with suppress(BaseException):
        if initialised and hasattr(owner, "model_construct"):
            return owner.model_construct()
        if initialised:
            positional, keywords = _arguments(owner.__init__, 1) if hasattr(owner.__init__, "__code__") else ([], {})
            return owner(*positional, **keywords)
    with suppress(Exception):
        return object.__new__(owner)
    return STAND_IN


@cache
def _loop() -> Any:
    import asyncio

    return asyncio.new_event_loop()


def finish(result: Any) -> Any:
    """Return a result, awaited if it can be."""
    if result is STAND_IN or not hasattr(type(result), "__await__"):
        return result

    async def wait() -> Any:
        return await result

    task = _loop().create_task(wait())
    try:
        return _loop().run_until_complete(task)
    except BaseException:
        if not task.cancel():
            raise
        return _loop().run_until_complete(task)  # it passes over the `await` that hung


def items_of(items: Any) -> Iterator[Any]:
    if items is STAND_IN:
        yield STAND_IN
    elif hasattr(type(items), "__aiter__") and not hasattr(type(items), "__iter__"):
        iterator = items.__aiter__()
        with suppress(StopAsyncIteration):
            while True:
                yield finish(iterator.__anext__())
    else:
        for item in items:  # noqa: UP028, since `yield from` would close a file that the loop leaves early
            yield item
