"""A sandbox's files, reached without ever following a link out of them. A microVM's guest runs this too."""

import ctypes
import errno
import io
import os
import posixpath
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bellglass.capture.abi import PATH_MAX
from bellglass.errors import BellglassError
from bellglass.sandbox.kernel.libc import libc, syscall
from bellglass.sandbox.node import Node

if TYPE_CHECKING:
    from bellglass.record.run import FileKind

    _Entry = tuple[str, FileKind, int, str, int, str, int]

_RESOLVE_NO_MAGICLINKS, _RESOLVE_IN_ROOT = 0x02, 0x10
_MOST_LISTED = 5000
_REAL_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW
_KINDS: "dict[int, FileKind]" = {stat.S_IFREG: "file", stat.S_IFDIR: "dir", stat.S_IFLNK: "symlink"}


class Tree:
    """A root folder in which absolute paths and links mean what they mean inside the sandbox.

    No process of the subject is alive while it is changed, so nothing comes between a check and its use.
    """

    def __init__(self, root: int, ids: tuple[int, int], mounts: Iterable[str]) -> None:
        self._root = root
        self._ids = ids
        self._mounts = frozenset(mounts)
        self._listed: dict[int, tuple[str, list[_Entry]]] | None = None
        """The path and entries of folders, by their inode. It is kept only between one command and the next."""

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Let a command change the files. From its end to the next one, only `put` and `remove` may."""
        self._listed = None
        yield
        self._listed = {}

    @contextmanager
    def as_owner(self) -> Iterator[None]:
        """Create files as the sandbox's user, the only one that its tmpfs knows. This holds for one thread."""
        group = libc.setfsgid(self._ids[1])
        user = libc.setfsuid(self._ids[0])
        try:
            yield
        finally:
            libc.setfsuid(user)
            libc.setfsgid(group)
            # Changing either id marks the process as not dumpable, which would close its /proc/PID/fd to nsenter.
            libc.prctl(4, 1, 0, 0, 0)

    def put(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            try:
                self._put(node)
            except OSError as error:
                raise cannot_put(node.path, error) from None

    def _put(self, node: Node) -> None:
        parent, name = posixpath.split(node.path)
        source = node.content.open("rb") if isinstance(node.content, Path) else io.BytesIO(node.content)
        with source, self.as_owner(), self._made(parent) as folder, self._writable(folder):
            if node.kind == "dir":
                with self._made(node.path) as made:
                    self._change_mode(made, node.mode)
                return
            _remove(folder, name)
            if node.kind == "symlink":
                os.symlink(node.target, name, dir_fd=folder)
                return
            with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder), "wb") as file:
                shutil.copyfileobj(source, file)
                os.fchmod(file.fileno(), node.mode)
                if node.modified:
                    file.flush()
                    os.utime(file.fileno(), ns=(node.modified,) * 2)

    def remove(self, path: str) -> None:
        parent, name = posixpath.split(path)
        with suppress(FileNotFoundError, NotADirectoryError), self.as_owner(), self._open(parent) as folder:  # noqa: SIM117
            with self._writable(folder):
                _remove(folder, name)

    def walk(self, path: str, closed: Collection[str] = ()) -> Iterator[Node]:
        parent, name = posixpath.split(path)
        try:
            with self._open(parent) as folder:
                status = os.stat(name or ".", dir_fd=folder, follow_symlinks=False)
                pending = [("", (path, *_examine(folder, name, status)))]
        except OSError:
            return
        while pending:
            # Paths are joined only now: a deep folder's long name, copied for each file in it, could fill memory.
            parent, (name, kind, mode, target, size, stamp, modified) = pending.pop()
            path = parent + name
            yield Node(path, kind, mode, b"", target, size, stamp, modified)
            # The caller may close a folder as it is yielded.
            if kind == "dir" and path not in closed and path not in self._mounts and len(os.fsencode(path)) < PATH_MAX:
                parent = path if path.endswith("/") else f"{path}/"
                pending += [(parent, entry) for entry in self._entries(path, mode, int(stamp.partition(":")[0]))]

    def _entries(self, path: str, mode: int, inode: int) -> "list[_Entry]":
        """Return what a folder holds, the last name first. A vet asks several times between two steps."""
        listed = self._listed
        if listed and (known := listed.get(inode)) and known[0] == path:
            return known[1]
        entries, linked = [], False
        # A command may be running, and removing files as they are listed.
        with suppress(FileNotFoundError, NotADirectoryError), self._open(path, _REAL_FOLDER) as folder:
            self._permit(folder, mode, 0o500)
            for name in sorted(os.listdir(_path(folder)), reverse=True):
                try:
                    status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                    entries.append((name, *_examine(folder, name, status)))
                    # Removing its other name, in any folder, would change its stamp.
                    linked |= status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)
                except FileNotFoundError:
                    continue
        if listed is not None and not linked and len(listed) < _MOST_LISTED:
            listed[inode] = path, entries
        return entries

    def read(self, path: str, most: int, offset: int = 0) -> Iterator[bytes]:
        try:
            with self.open_file(path) as handle:
                self._permit(handle, os.fstat(handle).st_mode, 0o400)
                fd = os.open(_path(handle), os.O_RDONLY)
        except (OSError, ValueError):
            return
        with open(fd, "rb", buffering=0) as file:
            file.seek(offset)
            while most > 0 and (chunk := file.read(min(most, 1 << 20))):
                most -= len(chunk)
                yield chunk

    def has_attributes(self, path: str) -> bool:
        """Say whether a file or folder has extended attributes, other than the host's labels."""
        with suppress(OSError), self._open(path, os.O_NOFOLLOW) as handle:
            return not all(name.startswith("security.") for name in os.listxattr(_path(handle)))
        return False

    def readlink(self, path: str) -> str | None:
        try:
            with self._open(path, os.O_NOFOLLOW) as handle:
                return os.readlink("", dir_fd=handle)
        except (OSError, ValueError):
            return None

    @contextmanager
    def open_file(self, path: str) -> Iterator[int]:
        """Give an `O_PATH` descriptor of a regular file."""
        with self._open(path, os.O_NOFOLLOW) as handle:
            if not stat.S_ISREG(os.fstat(handle).st_mode):
                raise FileNotFoundError(path)
            yield handle

    @contextmanager
    def _open(self, path: str, flags: int = os.O_DIRECTORY) -> Iterator[int]:
        how = (ctypes.c_uint64 * 3)(os.O_PATH | os.O_CLOEXEC | flags, 0, _RESOLVE_IN_ROOT | _RESOLVE_NO_MAGICLINKS)
        size = ctypes.c_size_t(ctypes.sizeof(how))
        # The kernel asks for another try when any rename on the machine races with resolving `..`.
        fd = -1
        while fd < 0:
            with suppress(BlockingIOError):
                fd = syscall("openat2", self._root, os.fsencode(path), how, size)
        try:
            yield fd
        finally:
            os.close(fd)

    @contextmanager
    def _made(self, path: str) -> Iterator[int]:
        """Open a folder, first making it in place of whatever else has its name."""
        try:
            with self._open(path):
                pass
        except OSError:
            parent, name = posixpath.split(path)
            with self._made(parent) as folder, self._writable(folder):
                _remove(folder, name)
                os.mkdir(name, 0o755, dir_fd=folder)
        with self._open(path) as folder:
            yield folder

    def _permit(self, file: int, mode: int, needed: int) -> None:
        """A subject cannot hide a file from its owner by taking its permissions away."""
        if mode & needed != needed and os.geteuid() != 0:
            self._change_mode(file, stat.S_IMODE(mode) | needed)

    def _change_mode(self, file: int, mode: int) -> None:
        os.chmod(_path(file), mode)
        if self._listed:
            self._listed.clear()

    @contextmanager
    def _writable(self, folder: int) -> Iterator[None]:
        status = os.fstat(folder)
        mode = stat.S_IMODE(status.st_mode)
        locked = mode & 0o700 != 0o700
        if self._listed:
            self._listed.pop(status.st_ino, None)
        if locked:
            os.chmod(_path(folder), mode | 0o700)
        try:
            yield
        finally:
            if locked:
                os.chmod(_path(folder), mode)


def _path(fd: int) -> str:
    return f"/proc/self/fd/{fd}"


def cannot_put(path: str, error: OSError) -> BellglassError:
    full = error.errno == errno.ENOSPC
    fix = "Raise `limits.disk_mb`" if full else "Check that it can be read and is not under a tool folder"
    return BellglassError(f"Cannot put {path} in the sandbox: {error.strerror}", fix)


def _examine(folder: int, name: str, status: os.stat_result) -> "tuple[FileKind, int, str, int, str, int]":
    """Return a file's kind, mode, target, size, stamp and time."""
    kind = _KINDS.get(stat.S_IFMT(status.st_mode), "other")
    return (
        kind,
        stat.S_IMODE(status.st_mode),
        os.readlink(name, dir_fd=folder) if kind == "symlink" else "",
        status.st_size if kind == "file" else 0,
        f"{status.st_ino}:{status.st_ctime_ns}:{status.st_size}:{status.st_mode}",
        status.st_mtime_ns,
    )


def _remove(folder: int, name: str) -> None:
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
