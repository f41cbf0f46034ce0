"""Whether the imports of a snapshot would come out the same in the process that is starting."""

from __future__ import annotations

import os
import sys
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

MOST_CONTENT = 4 << 20
"""Bytes of the files that imports open and that could change, which each warm start compares."""
QUICK, TOO_LARGE = "it is quick to import", "its memory is too large"
_SET_BY_SHELLS = {"_", "SHLVL", "PWD", "OLDPWD", "BASH_ENV", "PYTHONPATH", "BELLGLASS_PASS"}
_READ_BY_C = (
    *("LD_", "GLIBC_", "MALLOC_", "GCONV_", "LC_", "LANG", "LOCPATH", "TZ", "HOME", "TMP", "XDG_", "PYTHON"),
    *("OMP_", "GOMP_", "KMP_", "GOTO", "OPENBLAS_", "MKL_", "NPY_", "ARROW_", "OPENSSL_", "SSL_", "FONTCONFIG_"),
)
"""Reads of the environment are seen only in Python. So these count as read, as do names that start with a module's."""
_INHERITED = (b"Umask:", b"SigBlk:", b"SigIgn:", b"Uid:")


class Unfit(Exception):
    """Says why some imports cannot be saved."""


def process_state() -> tuple[object, ...]:
    """Return what a library could depend on, or change, outside the process's memory."""
    with open("/proc/self/status", "rb") as status, open("/proc/self/limits", "rb") as limits:
        inherited = [line for line in status if line.startswith(_INHERITED)], limits.read()
    return *inherited, os.getcwd(), sorted(os.listdir("/proc/self/fd")), any(map(os.isatty, range(3)))


def interpreter_state(modules: set[str]) -> tuple[object, ...]:
    return os.readlink("/proc/self/exe"), sys.prefix, tuple(sys.flags), sys.path[:], sorted(modules)


def stamp(path: str, listed: bool) -> object:
    """Return what differs once a file has changed. A folder's entries count only if it was `listed`."""
    try:
        status = os.stat(path)
    except OSError as error:
        return error.errno
    is_folder = status.st_mode & 0o170000 == 0o040000
    return (status.st_mode,) if is_folder and not listed else (status.st_ino, status.st_ctime_ns, status.st_size)


def content(path: str) -> bytes | list[str] | None:
    """Return a file's bytes or a folder's names. Nothing else is opened, since a pipe could block."""
    if os.path.isdir(path):
        return sorted(os.listdir(path))
    if not os.path.isfile(path):
        return [""] if os.path.lexists(path) else None
    with open(path, "rb") as file:
        return file.read(MOST_CONTENT + 1)


def is_imported_from(folder: str, name: str, code: bytes) -> bool:
    """Say whether importing `name` would run this code, and not a package, an extension or bytecode in its place."""
    spec = PathFinder.find_spec(name, [folder])
    if name in sys.modules or not spec or not spec.cached or os.path.lexists(spec.cached):
        return False
    return spec.origin == f"{folder}/{name}.py" and content(spec.origin) == code


def hold(seen: dict[str, Any], note: dict[str, Any], folders: Iterable[str]) -> bool:
    """`seen` is what the imports depended on. Modules are looked for in `folders` before anywhere else."""
    if note["state"] != seen["state"] or seen["argv"] not in (None, note["argv"]):
        return False
    for name in {name for name, _ in os.environ.items() ^ seen["environment"].items()} - _SET_BY_SHELLS:
        if not seen["variables"].isdisjoint((name, "")) or name.startswith(_READ_BY_C):
            return False
        if name.partition("_")[0].lower() in seen["packages"]:
            return False
    # A module of the subject's that comes before one of the libraries could change how that loads.
    modules = seen["modules"].union(note["earlier"])
    for folder in filter(os.path.exists, folders):
        if not os.path.isdir(folder) or any(_shadows(folder, entry, modules) for entry in os.listdir(folder)):
            return False
    return all(stamp(path, listed) == was for path, listed, was in seen["files"])


def _shadows(folder: str, entry: str, modules: set[str]) -> bool:
    name, _, suffix = entry.partition(".")
    if entry.endswith((".dist-info", ".egg-info")):
        return True
    return name in modules and (entry.endswith((".py", ".pyc", ".so")) or not suffix)
