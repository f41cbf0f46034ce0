"""What an attempt has found out about the names that the subject imports, so that the next is a better one."""

from __future__ import annotations

import sys
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

UNKNOWN, LOADED, MISSING, LOADED_MODULE, FURTHER = "-lxmf"
"""The last two are for members that do not come with their module: one that is loaded by now, and one that is not."""


def survey(names: Iterable[str]) -> str:
    """Return a letter for each name. Nothing is imported for it."""
    return "".join(map(_state, names))


def is_missing(package: str) -> bool:
    return package not in sys.modules and package not in sys.stdlib_module_names and not PathFinder.find_spec(package)


def _state(name: str) -> str:
    parent, colon, member = name.rpartition(":" if ":" in name else ".")
    if not colon or name in sys.modules:
        return LOADED if name in sys.modules else MISSING if is_missing(name) else UNKNOWN
    if not (held := getattr(sys.modules.get(parent), "__dict__", None)):
        return UNKNOWN
    module = f"{parent}.{member}"
    if colon == ":" and member in held:
        return LOADED_MODULE if held[member] is sys.modules.get(module, ...) else LOADED
    if "__path__" in held and PathFinder.find_spec(module, list(held["__path__"])):
        return FURTHER if colon == ":" else UNKNOWN
    return FURTHER if colon == ":" and "__getattr__" in held else MISSING
