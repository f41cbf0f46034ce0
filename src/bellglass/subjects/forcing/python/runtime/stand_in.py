"""The value that takes the place of whatever is missing."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from .sites import SETTINGS, UNITS

TEXT: str = SETTINGS["stand_in"]


class Strain:
    """Counts that tell a loop which computes from one which only repeats."""

    uses = 0
    """Of the stand-in."""
    costs = 0
    """Errors, sleeps, connections and programs."""


def _for_subject() -> bool:
    own = sys._getframe(2).f_code.co_filename in UNITS
    Strain.uses += own
    return own


class StandIn(str):
    """Accepts anything from the subject's code. To a library it is plain text, which none spins or allocates on."""

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__") or name == "encode" or not _for_subject():
            return str.__getattribute__(self, name)
        return tuple if name == "keys" else self  # so that `**` adds nothing

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        Strain.uses += 1
        decorates = len(arguments) == 1 and not keywords and isinstance(arguments[0], (FunctionType, type))
        return arguments[0] if decorates else self

    def __getitem__(self, key: Any) -> Any:
        return self if _for_subject() else TEXT[key]

    def __iter__(self) -> Iterator[Any]:
        return iter((self,) if _for_subject() else TEXT)

    def __contains__(self, item: Any) -> bool:
        return _for_subject() or item in TEXT

    def __eq__(self, other: object) -> bool:
        _for_subject()
        return other == TEXT if type(other) is str else other is self

    def __ne__(self, other: object) -> bool:
        _for_subject()
        return other != TEXT if type(other) is str else other is not self

    def __hash__(self) -> int:
        return hash(TEXT)

    def __add__(self, other: Any) -> Any:
        return TEXT + other if type(other) is str else self

    def __radd__(self, other: Any) -> Any:
        if isinstance(other, bytes):
            return other + TEXT.encode()
        return other + TEXT if type(other) is str else other if isinstance(other, (list, tuple)) else self

    def __format__(self, specification: str) -> str:
        return TEXT

    def __int__(self) -> int:
        return 1

    def __float__(self) -> float:
        return 1.0

    def __exit__(self, *error: object) -> None:
        pass

    def __await__(self) -> Any:
        yield from ()
        return self

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type, ...]:
        return (type("StandIn", (Lenient,), {}),)


class Lenient:
    """The base of a class whose real base is missing."""

    def __init__(self, /, *arguments: Any, **keywords: Any) -> None:
        vars(self).update(keywords)

    def __init_subclass__(cls, **keywords: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return STAND_IN


def _itself(self: StandIn, /, *arguments: Any) -> StandIn:
    Strain.uses += 1
    return self


_BINARY = "sub mul matmul truediv floordiv pow lshift rshift and or xor divmod"
_OTHERS = "mod lt le gt ge neg pos abs invert round enter next setitem delitem setattr delattr deepcopy copy"
for _name in f"{_BINARY} {_OTHERS} r{_BINARY.replace(' ', ' r')}".split():
    setattr(StandIn, f"__{_name}__", _itself)
STAND_IN: Any = StandIn(TEXT)


def shaped(target: ast.AST | None, value: Any = STAND_IN) -> Any:
    """Return `value` with its stand-ins made such that it can be unpacked into `target`."""
    if not isinstance(target, (ast.Tuple, ast.List)):
        return value
    if value is STAND_IN:
        return [shaped(one) for one in target.elts]
    fits = type(value) is tuple and len(value) == len(target.elts)  # as from `enumerate` or `zip`
    return tuple(map(shaped, target.elts, value)) if fits else value
