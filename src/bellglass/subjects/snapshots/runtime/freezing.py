"""Keeping the libraries' objects from the garbage collector, which would search them all at each start and exit."""

from __future__ import annotations

import atexit
import ctypes
import gc
import io
from _weakref import ref
from types import GeneratorType


class Freezer:
    """The collector finalises no frozen object, nor what hangs on one. So that is made up for at exit."""

    def __init__(self) -> None:
        """Call it before the imports, so that its exit handler is the last."""
        self._frozen: list[ref[object]] = []
        self._must_thaw = False
        atexit.register(self._finalise)

    def freeze(self) -> None:
        for one in _with_finalisers():
            try:
                self._frozen.append(ref(one))
            except TypeError:
                self._must_thaw = True
        gc.freeze()

    def _finalise(self) -> None:
        """Thawing is exact, but takes as long as a cold exit. Many libraries have a few finalisers of their own."""
        if self._must_thaw or _with_finalisers():
            gc.unfreeze()
            return
        finalise = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_CallFinalizer", ctypes.pythonapi))
        for reference in self._frozen:
            if (one := reference()) is not None:
                finalise(one)


def _with_finalisers() -> list[object]:
    """Return the objects that are not frozen, and whose end would run code or write a file."""
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if any("__del__" in vars(base) for base in kind.__mro__)}
    return [one for one in objects if type(one) in kinds and not _is_spent(one)]


def _is_spent(one: object) -> bool:
    if isinstance(one, GeneratorType):
        return one.gi_frame is None
    if type(one) in (io.FileIO, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper):
        try:
            return one.fileno() <= 2 or not one.writable()  # type: ignore[attr-defined]
        except (OSError, ValueError):
            return True
    return type(one) in (io.BytesIO, io.StringIO)
