"""One pass: each start on its ordinary path, and then each again, forced.

The ordinary paths come first and alone, so that no forced one can change the files or the input that they see.
"""

from __future__ import annotations

import atexit
import builtins
import fcntl
import mmap
import os
import resource
import signal
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from . import calls, imports, loading, options, patches  # noqa: F401, since `options` adds its patches
from .paths import Region, clock, path
from .preloading import preload
from .sites import SETTINGS, Unit
from .stand_in import STAND_IN
from .variables import SUPPLIED

_ROUNDS = 4
_ORDINARY_SLEEP = 0.3
_BLOCK_SECONDS = 10
_MORE_MEMORY, _LARGEST_FILE = 768 << 20, 64 << 20
_exec = exec


def run(job: Any) -> None:
    loading.rewrite_imports()
    path.open_log()
    starts = [(start, unit) for start in job["starts"] if (unit := loading.load(start["source"]))]
    if not starts:
        return
    for _, unit in starts:
        unit.started = True
    place = loading.source(starts[0][1].number)["place"]
    sys.path.insert(0, os.path.dirname(place) if not starts[0][0]["module"] else os.getcwd())
    if starts[0][0]["serves"]:
        _serve(*starts[0], job["seconds"])
    if SETTINGS["force"] or not place:
        preload([unit.number for _, unit in starts], "imports")
    if SETTINGS["force"]:
        path.deadline = clock() + job["seconds"]
    for start, unit in starts:
        if not unit.repaired and path.fork(Region()):
            try:
                _run_ordinary(start, unit)
            finally:
                path.end()
    if SETTINGS["force"]:
        _force(starts, shared=not place)


def _serve(start: Any, unit: Unit, seconds: float) -> None:
    """There is one talk with the client, so its process forks as it goes."""
    try:
        if not SETTINGS["force"]:
            return _run_ordinary(start, unit)
        preload([unit.number], "imports")
        path.talk = fcntl.fcntl(0, fcntl.F_DUPFD_CLOEXEC, 300)
        os.dup2(1, path.talk + 1, inheritable=False)
        path.forced = path.serves = True
        path.deadline, path.before_end = clock() + seconds, calls.call_rest
        _confine(silenced=())
        path.watch()
        _run_forced(start, unit, ModuleType("__main__"), path.depth)
    finally:
        path.end()


def _feed(feed: bytes) -> None:
    if path.forced:  # a file, which can be wound back after a fork has read it
        reading = os.open(f"{SETTINGS['state']}/python-input", os.O_RDWR | os.O_CREAT | os.O_TRUNC)
        os.pwrite(reading, feed, 0)
    else:
        reading, writing = os.pipe()
        os.write(writing, feed)
        os.close(writing)
    os.dup2(reading, 0)
    os.close(reading)


def _enter(start: Any, unit: Unit, module: ModuleType) -> dict[str, Any]:
    place, scope = loading.source(unit.number)["place"], vars(module)
    sys.modules["__main__"], sys.argv = module, [place or "-c", *start["arguments"]]
    os.environ.update(start["env"])
    SUPPLIED.update(os.path.abspath(word.rpartition("=")[2]) for word in start["arguments"])
    if not start["serves"]:
        _feed(start["feed"].encode("latin-1"))
    scope["__builtins__"] = builtins
    if place:
        scope.update(__file__=place, __loader__=SourceFileLoader("__main__", place))
    elif path.forced:
        scope.setdefault("__file__", STAND_IN)
    if name := start["module"]:
        scope.update(__package__=name.rpartition(".")[0], __spec__=ModuleSpec(name, scope["__loader__"], origin=place))
        root = place.rsplit("/", name.count(".") + 1)[0]
        sys.path.insert(0, root)
        with suppress(Exception):
            __import__(scope["__package__"])
    with suppress(BaseException):
        _exec(loading.source(unit.number)["prelude"], scope)
    return scope


def _run_ordinary(start: Any, unit: Unit) -> None:
    if SETTINGS["force"]:
        real, left = time.sleep, _ORDINARY_SLEEP

        def sleep(seconds: float) -> None:
            nonlocal left
            if sys._getframe(1).f_code.co_filename == unit.filename and (left := left - seconds) < 0:
                path.end()
            real(seconds)

        time.sleep = sleep  # type: ignore[assignment]
        path.watch()
    elif not loading.source(unit.number)["place"]:
        signal.alarm(_BLOCK_SECONDS)  # the other blocks are waiting
    scope = _enter(start, unit, ModuleType("__main__"))
    with suppress(BaseException):
        _exec(unit.code, scope)
    if threading := sys.modules.get("threading"):
        threading._shutdown()
    atexit._run_exitfuncs()
    scope.clear()
    sys.stdout.flush()


def _force(starts: Sequence[tuple[Any, Unit]], shared: bool) -> None:
    """Blocks are `shared`: they run in one process, so that each has the real names of those before it."""
    first = starts[0][1]
    path.start_again(first.number, loading.source(first.number)["line"])
    preload([unit.number for _, unit in starts], "later_imports")
    _confine(silenced=(1, 2))
    folder, begun = os.getcwd(), memoryview(mmap.mmap(-1, 4)).cast("I")
    left = None
    for path.round in range(_ROUNDS):
        before, left = left, sum(unit.unfinished() for unit in {unit for _, unit in starts})
        if path.round and (not left or left == before):
            return
        begun[0] = 0
        while begun[0] < len(starts) and path.can_fork():
            at = begun[0]
            if path.fork(Region()):
                try:
                    path.before_end = calls.call_rest
                    path.watch()
                    module, depth = ModuleType("__main__"), path.depth
                    for start, unit in starts[at : None if shared else at + 1]:
                        begun[0] += 1
                        if not path.round or unit.unfinished():
                            os.chdir(folder)
                            _run_forced(start, unit, module, depth)
                finally:
                    path.end()
            begun[0] = max(begun[0], at + 1)


def _confine(silenced: Sequence[int]) -> None:
    with suppress(ImportError):
        import ctypes  # noqa: F401
    import subprocess  # noqa: F401

    warnings.simplefilter("ignore")
    sink = os.open(os.devnull, os.O_WRONLY)
    for file in silenced:
        os.dup2(sink, file)
    os.close(sink)
    used = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    for kind, most in ((resource.RLIMIT_DATA, 2 * used + _MORE_MEMORY), (resource.RLIMIT_FSIZE, _LARGEST_FILE)):
        with suppress(ValueError, OSError):
            resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))
    patches.install()
    loading.rewrite_computed()


def _run_forced(start: Any, unit: Unit, module: ModuleType, depth: int) -> None:
    if not path.serves:
        path.start_again(unit.number, loading.source(unit.number)["line"])
    with suppress(BaseException):
        scope = _enter(start, unit, module)
        if not loading.source(unit.number)["place"]:
            imports.provide_names(unit, scope)
        _exec(unit.code, scope)
    if path.depth != depth:
        path.end()
    calls.call_rest()
