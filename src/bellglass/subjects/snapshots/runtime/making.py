"""Making a snapshot, and what each process that is restored from it does first."""

from __future__ import annotations

import ctypes
import marshal
import os
import sys
import time
from _frozen_importlib_external import PathFinder

from .command import Command
from .conditions import QUICK, Unfit
from .freezing import Freezer
from .saving import save
from .survey import is_missing, survey
from .watching import Watch, give_up

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_LIBRARIES = ("/site-packages/", "/dist-packages/")


def make(note: dict[str, Any], modules: set[str]) -> None:
    """Run the command's imports and save the process to standard input. This returns only in a restored process."""
    try:
        command, watch, freezer, given = Command(), Watch(), Freezer(), note["environment"]
        if _is_customised():
            raise Unfit("Python has been customised")
    except BaseException as error:
        give_up(error)
    parts: list[str] = []
    while job := note["job"]:
        try:
            if missing := next(filter(is_missing, job["packages"]), None):
                raise Unfit(f"there is no {missing}")
            began = time.process_time()
            watch.run(sys.orig_argv[2], job["quiet"])
            if time.process_time() - began < job["least_seconds"]:
                raise Unfit(QUICK)
            made = {name: os.environ.get(name) for name, _ in os.environ.items() ^ given.items()}
            parts = _parts()
            sys.stdout.flush()
            freezer.freeze()
            if not isinstance(saved := save(0, job["most_bytes"]), bytes):
                _finish(job, saved, _seen(watch, note["state"], given, modules, saved["files"]))
        except BaseException as error:
            give_up(error, survey(job["names"]))
        note = marshal.loads(saved)
        given = note["environment"]
        os.environ.clear()
        os.environ.update({name: value for name, value in (given | made).items() if value is not None})
        command.take(note)
        os.write(2, note["warnings"])
    sys.path[len(watch.front) : len(watch.front)] = note["added"]
    _renew(parts)


def _is_customised() -> bool:
    """Such a module would run after the imports, and not before. The system's own only installs a crash reporter."""
    found = filter(None, map(PathFinder.find_spec, ("sitecustomize", "usercustomize")))
    return any(os.path.dirname(spec.origin or "") != os.path.dirname(os.__file__) for spec in found)


def _parts() -> list[str]:
    """Return one loaded file of each installed package, and of each of its parts."""
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    parts: dict[tuple[str, ...], str] = {}
    for file in (file for file in files if isinstance(file, str) and os.path.isfile(file)):
        for folder in (folder for folder in _LIBRARIES if folder in file):
            parts.setdefault(tuple(file.partition(folder)[2].split("/")[:2]), file)
    return list(parts.values())


def _seen(watch: Watch, state: object, given: dict[str, str], modules: set[str], mapped: list[str]) -> dict[str, Any]:
    loaded = {name.partition(".")[0] for name in sys.modules.keys() - modules}
    return {
        "state": state,
        "argv": sys.argv if watch.asked_for_command else None,
        "environment": given,
        "variables": watch.variables,
        "modules": watch.modules | loaded,
        "packages": {name.lower() for name in loaded - sys.stdlib_module_names},
        "files": watch.stamps(mapped),
    }


def _finish(job: dict[str, Any], saved: dict[str, Any], seen: dict[str, Any]) -> NoReturn:
    with open(0, "wb", closefd=False) as file:
        at = file.tell()
        file.write(marshal.dumps((seen, saved)) + at.to_bytes(8, "little"))
    os.write(1, f"{job['saved']}\n{survey(job['names'])}".encode())
    os._exit(0)


def _renew(parts: list[str]) -> None:
    # As after a fork: `random` takes a new seed, and `threading` the new thread.
    ctypes.pythonapi.PyOS_BeforeFork()
    ctypes.pythonapi.PyOS_AfterFork_Child()
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed()
    # The analysis tells by a process's reads which libraries it has loaded.
    for file in parts:
        os.close(os.open(file, os.O_RDONLY))
