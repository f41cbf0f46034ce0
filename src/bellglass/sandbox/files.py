"""Examining and deleting a subject's files, alike on the host and in a microVM's guest."""

import errno
import os
import stat
from contextlib import suppress
from typing import TYPE_CHECKING

from bellglass.errors import BellglassError

if TYPE_CHECKING:
    from bellglass.record.run import FileKind

PATH_MAX = 4096
_KINDS: "dict[int, FileKind]" = {stat.S_IFREG: "file", stat.S_IFDIR: "dir", stat.S_IFLNK: "symlink"}


def cannot_put(path: str, error: OSError) -> BellglassError:
    full = error.errno == errno.ENOSPC
    fix = "Raise `limits.disk_mb`" if full else "Check that it can be read and is not under a tool folder"
    return BellglassError(f"Cannot put {path} in the sandbox: {error.strerror}", fix)


def examine(folder: int | None, name: str) -> "tuple[FileKind, int, str, int, str]":
    """Return a file's kind, mode, target, size and stamp."""
    status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    kind = _KINDS.get(stat.S_IFMT(status.st_mode), "other")
    return (
        kind,
        stat.S_IMODE(status.st_mode),
        os.readlink(name, dir_fd=folder) if kind == "symlink" else "",
        status.st_size if kind == "file" else 0,
        f"{status.st_ino}:{status.st_ctime_ns}:{status.st_size}:{status.st_mode}",
    )


def remove_tree(folder: int, name: str) -> None:
    """Delete a tree of any depth with one open folder, by going down and back up through `..`."""
    here = os.dup(folder)
    pending = [[name]]
    try:
        while pending[-1] or len(pending) > 1:
            if pending[-1]:
                step = pending[-1][-1]
                try:
                    with suppress(FileNotFoundError):
                        os.unlink(step, dir_fd=here)
                    pending[-1].pop()
                    continue
                except IsADirectoryError:
                    os.chmod(step, 0o700, dir_fd=here)
            else:
                step = ".."
            there = os.open(step, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=here)
            os.close(here)
            here = there
            if step == "..":
                pending.pop()
                os.rmdir(pending[-1].pop(), dir_fd=here)
            else:
                pending.append(os.listdir(here))
    finally:
        os.close(here)
