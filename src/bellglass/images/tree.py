"""Hashing, copying and measuring trees of files, without ever following a link."""

import hashlib
import os
import shutil
import stat
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from bellglass.cache import cache_folder
from bellglass.errors import BellglassError
from bellglass.record.store import write_atomically

MAX_BYTES = 64 << 30
MAX_FILES = 2_000_000

Wanted = Callable[[str], bool]
"""Says, from a relative path, whether to take an entry and look inside it."""


def everything(name: str) -> bool:
    return True


def entries(root: Path, wanted: Wanted = everything) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the folders, files and links under `root` in a fixed order, parents first."""
    pending, count, size = [""], 0, 0
    while pending:
        folder = pending.pop()
        for name in sorted(os.listdir(root / folder)):
            if not wanted(name := folder + name):
                continue
            status = os.lstat(root / name)
            count, size = count + 1, size + status.st_size
            if count > MAX_FILES or size > MAX_BYTES:
                raise BellglassError(
                    f"{root} holds over {MAX_FILES:,} files or {MAX_BYTES >> 30} GiB", "Check that it is what you meant"
                )
            if stat.S_ISDIR(status.st_mode):
                pending.append(name + "/")
            if stat.S_IFMT(status.st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
                yield name, status


def digest(path: Path, wanted: Wanted = everything) -> str:
    """Hash the content of a file or a tree. It is read again only once a file's size, inode or ctime has changed."""
    path = path.resolve()
    found = list(entries(path, wanted)) if path.is_dir() else [("", path.stat())]
    stamps = [(name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for name, status in found]
    memo = cache_folder("image-digests") / hashlib.sha256(ascii((str(path), stamps)).encode()).hexdigest()
    if memo.is_file():
        return memo.read_text()
    total = hashlib.sha256()
    for name, status in found:
        content = os.readlink(path / name) if stat.S_ISLNK(status.st_mode) else ""
        if stat.S_ISREG(status.st_mode):
            with (path / name).open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
        total.update(ascii((name, status.st_mode if name else 0, content)).encode())
    write_atomically(memo, total.hexdigest().encode())
    return total.hexdigest()


def copy(source: Path, target: Path, owner: tuple[int, int], wanted: Wanted = everything) -> None:
    """Copy a file or a tree for `owner`. Hard links stay links; devices, pipes and sockets are left out."""
    if source.is_file():
        shutil.copyfile(source, target)
        os.chown(target, *owner)
        return
    target.mkdir()
    os.chown(target, *owner)
    linked: dict[tuple[int, int], Path] = {}
    for name, status in entries(source, wanted):
        new = target / name
        if stat.S_ISDIR(status.st_mode):
            new.mkdir()
        elif stat.S_ISLNK(status.st_mode):
            new.symlink_to(os.readlink(source / name))
        elif status.st_nlink > 1 and linked.setdefault((status.st_dev, status.st_ino), new) != new:
            new.hardlink_to(linked[status.st_dev, status.st_ino])
        else:
            shutil.copyfile(source / name, new, follow_symlinks=False)
            os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
        os.chown(new, *owner, follow_symlinks=False)
        if not stat.S_ISLNK(status.st_mode):
            new.chmod(status.st_mode & 0o1777 | (0o700 if stat.S_ISDIR(status.st_mode) else 0))


def disk_usage(root: Path) -> int:
    """Return the bytes that a tree takes, while it may be changing. Only `root` itself may be a link."""
    counted = subprocess.run(["du", "-skH", root], capture_output=True, check=False).stdout
    return int(counted.split()[0]) << 10
