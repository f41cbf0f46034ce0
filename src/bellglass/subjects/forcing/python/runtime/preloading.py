"""Imports and compiles once what every fork would."""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from . import loading
from .imports import own_sources
from .sites import SETTINGS


def preload(numbers: Sequence[int], key: str) -> None:
    gc.disable()  # nearly all of this stays
    waiting, namesakes = list(dict.fromkeys(numbers)), set()
    for number in waiting:  # it grows by the subject's own modules
        for name in loading.source(number)[key]:
            top, (package, _, member) = name.partition(".")[0], name.rpartition(".")
            own = [other for other, _ in own_sources(name) or own_sources(top)]
            if own or any(f"/{top}/" in place for place in SETTINGS["places"]):
                # A skill's folder, or one of its files, often has the name of the library that it is about.
                if not any(map(_is_installed, _places(top))):
                    waiting += (other for other in own[:2] if other not in waiting and loading.load(other))
                    continue
                namesakes.add(top)
            with suppress(BaseException):
                if not hasattr(sys.modules.get(package), member):
                    __import__(name)
    sys.meta_path[:0] = [_SetAside(top) for top in sorted(namesakes) if top in sys.modules]
    gc.freeze()
    gc.enable()


def _is_installed(place: str) -> bool:
    return "-packages/" in place and not any(own.startswith(place) for own in SETTINGS["places"])


def _places(top: str) -> list[str]:
    spec = PathFinder.find_spec(top)
    return list(spec.submodule_search_locations or [spec.origin or ""]) if spec else []


class _SetAside:
    """Holds a library until an import leads to it, since the subject may yet put its own namesake on the path."""

    def __init__(self, top: str) -> None:
        self._top, self._places, self._spec = top, _places(top), getattr(sys.modules[top], "__spec__", None)
        self._modules = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == top}

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name != self._top or not self._modules or _places(name) != self._places:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> Any:
        return self._modules[self._top]

    def exec_module(self, module: Any) -> None:
        module.__spec__ = self._spec
        sys.modules.update(self._modules)
        self._modules = {}
