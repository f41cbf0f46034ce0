"""The part of the cache that holds guest images, disks and snapshots."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bellglass.cache import cache_folder

UNUSED_SECONDS = 14 * 24 * 3600


def folder_of(name: str) -> Path:
    """Return a folder of the cache. Only its owner may enter: disks hold copies of the user's files."""
    cache_folder("vm").chmod(0o700)
    return cache_folder(f"vm/{name}")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def cached(folder: Path, make: Callable[[Path], None], *, again: bool = False) -> Path:
    """Return `folder`, which `make` fills first if it is missing. It appears whole or not at all."""
    if again or not folder.is_dir():
        with folder.with_name(f"{folder.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if again or not folder.is_dir():
                _make(folder, make)
    os.utime(folder)
    return folder


def _make(folder: Path, make: Callable[[Path], None]) -> None:
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        make(partial)
        # A hypervisor reads these under another user id, whatever the umask was.
        for path in partial.iterdir():
            if path.is_file():
                path.chmod(0o644)
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def forget_unused(name: str, most: int = 64) -> None:
    """Drop what no run has used for two weeks, and all but the `most` last used. A running guest is not harmed."""
    with suppress(OSError):
        entries = [(path.stat().st_mtime, path) for path in folder_of(name).iterdir() if path.is_dir()]
        for rank, (used, path) in enumerate(sorted(entries, reverse=True)):
            if rank >= most or time.time() - used > UNUSED_SECONDS:
                shutil.rmtree(path)
                path.with_name(f"{path.name}.lock").unlink(missing_ok=True)
