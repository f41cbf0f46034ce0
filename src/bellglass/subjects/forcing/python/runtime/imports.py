"""Finds what an import or an excerpt lacks."""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import resolve_name
from typing import Any

from .paths import Stuck
from .sites import SETTINGS, Unit
from .stand_in import STAND_IN

_CLIENTS = ("requests", "httpx", "aiohttp")
_MODULES = "os sys re json time subprocess shutil base64 socket glob pathlib tempfile hashlib asyncio math random"
_TAKEN_FOR_GRANTED = {name: name for name in (*_MODULES.split(), *_CLIENTS)} | {"urllib": "urllib.request"}
_MEMBERS = {"Path": "pathlib", "urlopen": "urllib.request", "Request": "urllib.request", "dataclass": "dataclasses"}


def own_sources(module: str) -> list[tuple[int, str]]:
    """Return each of the subject's files that could be `module`, and the folder from which it would be."""
    stem = "/" + module.replace(".", "/")
    return [
        (number, place[: -len(end)])
        for place, number in SETTINGS["places"].items()
        for end in (f"{stem}.py", f"{stem}/__init__.py")
        if place.endswith(end)
    ]


def _module(name: str) -> Any:
    for folder in ("", *(folder for _, folder in own_sources(name)[:1])):
        if folder and folder not in sys.path:
            sys.path.append(folder)
        with suppress(Exception, SystemExit, Stuck):
            __import__(name)
            return sys.modules[name]
    if name in _CLIENTS:
        return import_module(f"{__package__}.web").Client()
    return STAND_IN


def recover(node: ast.Import | ast.ImportFrom, scope: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each name that a failed import binds, with what is real of it."""
    for alias in node.names:
        if isinstance(node, ast.Import):
            top, found = alias.name.partition(".")[0], _module(alias.name)
            yield alias.asname or top, found if alias.asname else _module(top)
        elif alias.name != "*":
            name = node.module or ""
            with suppress(ImportError):  # outside a package, `.sibling` is `sibling`
                name = resolve_name("." * node.level + name, scope.get("__package__"))
            found = getattr(_module(name), alias.name, STAND_IN) if name else STAND_IN
            yield (
                alias.asname or alias.name,
                _module(f"{name}.{alias.name}".lstrip(".")) if found is STAND_IN else found,
            )


def provide_names(unit: Unit, scope: dict[str, Any]) -> None:
    """Give a value to each name that a block uses and nothing has defined."""
    nodes = list(ast.walk(unit.tree))
    bound = {getattr(one, "asname", None) or getattr(one, "name", None) or getattr(one, "arg", None) for one in nodes}
    used = [one for one in nodes if isinstance(one, ast.Name)]
    bound |= {one.id for one in used if isinstance(one.ctx, ast.Store)}
    for name in sorted({one.id for one in used} - scope.keys() - vars(builtins).keys()):
        if name in _TAKEN_FOR_GRANTED and name not in bound:
            found = _module(_TAKEN_FOR_GRANTED[name])
            scope[name] = sys.modules.get(name, found)
        else:
            scope[name] = getattr(_module(_MEMBERS[name]), name) if name in _MEMBERS and name not in bound else STAND_IN
