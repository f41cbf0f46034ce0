"""Host folders as read-only disks for a guest."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.sandbox.programs import call
from bellglass.sandbox.vm import store

# Not compressed: unpacking blocks is slow in a guest under software emulation.
SQUASH_OPTIONS = ("-noappend", "-no-progress", "-no-xattrs", "-exit-on-error", "-noI", "-noD", "-noF")
_ROOM = "Check that it can be read, and that the cache's disk has room"


def read_only_disk(source: Path, owner: int, left_out: Sequence[Path] = ()) -> Path:
    """Return a disk with the content of a folder, or with one file, all belonging to `owner`."""
    source = source.resolve()
    if not source.exists():
        raise BellglassError(f"{source} does not exist, so it cannot be shown to the guest", "Check the path")

    def make(folder: Path) -> None:
        store.forget_unused("disks")
        ownership = ("-force-uid", str(owner), "-force-gid", str(owner))
        excluded = ["-e", *map(str, left_out)] if left_out else []
        call(["mksquashfs", source, folder / "disk", *SQUASH_OPTIONS, *ownership, *excluded], f"{source}: {_ROOM}")

    key = store.digest(source, owner, _fingerprint(source), *sorted(left_out))
    return store.cached(store.folder_of("disks") / key, make) / "disk"


def _fingerprint(source: Path) -> str:
    """Hash what changes when any file does. The change time does so even if the file's date is put back."""
    hashed = hashlib.sha256()
    pending = [str(source)]
    while pending:
        path = pending.pop()
        status = os.lstat(path)
        hashed.update(repr((path, status.st_ino, status.st_size, status.st_ctime_ns)).encode())
        if os.path.isdir(path) and not os.path.islink(path):
            pending += sorted(os.path.join(path, name) for name in os.listdir(path))
    return hashed.hexdigest()
