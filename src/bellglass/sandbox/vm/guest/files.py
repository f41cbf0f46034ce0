"""The subject's files, on the host's behalf. The manager shares the subject's root, so links mean the same to both."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from bellglass.sandbox.files import PATH_MAX, examine, remove_tree
from bellglass.sandbox.vm.guest.frames import CHUNK

_PAGE = 80
"""Entries in one reply. So many fit a frame even if each is as long as a path and a target can be."""
Entry = tuple[str, str, int, str, int, str]


class Files:
    def __init__(self, mounts: Sequence[str]) -> None:
        self._mounts = {"/proc", "/dev", *mounts}
        self._walks: dict[int, Iterator[Entry]] = {}

    def put(self, pieces: Sequence[dict[str, Any]], body: bytes = b"") -> None:
        """Create files, folders and links. `body` is the content of all the files, end to end."""
        offset = 0
        for piece in pieces:
            try:
                _put(body[offset : offset + piece["size"]], **piece)
            except OSError as error:
                raise OSError(error.errno, error.strerror, piece["path"]) from None
            offset += piece["size"]

    def walk(self, path: str, number: int) -> tuple[list[Entry], bool]:
        """Return the next entries of a walk, and whether there may be more."""
        page = list(islice(self._walks.setdefault(number, self._entries(path)), _PAGE))
        if len(page) < _PAGE:
            del self._walks[number]
        return page, len(page) == _PAGE

    def _entries(self, path: str) -> Iterator[Entry]:
        try:
            pending: list[Entry] = [(path, *examine(None, path))]
        except OSError:
            return
        while pending:
            yield (entry := pending.pop())
            path, kind = entry[:2]
            if kind == "dir" and path not in self._mounts and len(os.fsencode(path)) < PATH_MAX:
                pending += _children(path)


def _children(path: str) -> Iterator[Entry]:
    """A command may be running, and removing files as they are listed."""
    with suppress(FileNotFoundError, NotADirectoryError):
        folder = os.open(path, os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            for name in sorted(os.listdir(folder), reverse=True):
                with suppress(FileNotFoundError):
                    yield os.path.join(path, name), *examine(folder, name)
        finally:
            os.close(folder)


def _put(data: bytes, path: str, kind: str, mode: int, target: str, size: int, owner: int, more: bool) -> None:
    """`more` is for a later piece of a large file."""
    if kind == "dir":
        _make_folder(path, owner)
        os.chown(path, owner, owner)
        os.chmod(path, mode)
        return
    if not more:
        _make_folder(os.path.dirname(path), owner)
        remove(path)
    if kind == "symlink":
        os.symlink(target, path)
        os.lchown(path, owner, owner)
        return
    fd = os.open(path, os.O_WRONLY | os.O_NOFOLLOW | (os.O_APPEND if more else os.O_CREAT | os.O_EXCL))
    try:
        while data:
            data = data[os.write(fd, data) :]
        os.fchown(fd, owner, owner)
        os.fchmod(fd, mode)
    finally:
        os.close(fd)


def _make_folder(path: str, owner: int) -> None:
    """Make a folder in place of whatever else has its name."""
    missing = []
    while not os.path.isdir(path):
        missing.append(path)
        path = os.path.dirname(path)
    for path in reversed(missing):
        remove(path)
        os.mkdir(path, 0o755)
        os.chown(path, owner, owner)


def remove(path: str) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        folder = os.open(os.path.dirname(path), os.O_DIRECTORY)
        try:
            remove_tree(folder, os.path.basename(path))
        finally:
            os.close(folder)


def read(path: str, offset: int, most: int) -> bytes:
    with suppress(OSError, ValueError):
        if stat.S_ISREG(os.lstat(path).st_mode):
            fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                return os.pread(fd, min(most, CHUNK), offset)
            finally:
                os.close(fd)
    return b""


def readlink(path: str) -> str | None:
    try:
        return os.readlink(path)
    except (OSError, ValueError):
        return None
