"""The files of a namespace sandbox, reached from the host without ever following a link out of them."""

import ctypes
import os
import posixpath
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bellglass.sandbox.files import PATH_MAX, cannot_put, examine, remove_tree
from bellglass.sandbox.kernel.libc import libc, syscall
from bellglass.sandbox.protocol import Node

_RESOLVE_NO_MAGICLINKS, _RESOLVE_IN_ROOT = 0x02, 0x10


class Tree:
    """A root folder in which absolute paths and links mean what they mean inside the sandbox.

    No process of the subject is alive while it is used, so nothing changes between a check and its use.
    """

    def __init__(self, root: int, ids: tuple[int, int], mounts: Iterable[str]) -> None:
        self._root = root
        self._ids = ids
        self._mounts = frozenset(mounts)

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
        source = node.content.open("rb") if isinstance(node.content, Path) else None
        try:
            with self.as_owner(), self._made(parent) as folder, _writable(folder):
                if node.kind == "dir":
                    with self._made(node.path) as made:
                        os.chmod(_path(made), node.mode)
                    return
                remove_tree(folder, name)
                if node.kind == "symlink":
                    os.symlink(node.target, name, dir_fd=folder)
                    return
                with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder), "wb") as file:
                    if source:
                        shutil.copyfileobj(source, file)
                    elif isinstance(node.content, bytes):
                        file.write(node.content)
                    os.fchmod(file.fileno(), node.mode)
        finally:
            if source:
                source.close()

    def remove(self, path: str) -> None:
        parent, name = posixpath.split(path)
        with suppress(FileNotFoundError, NotADirectoryError), self.as_owner(), self._open(parent) as folder:  # noqa: SIM117
            with _writable(folder):
                remove_tree(folder, name)

    def walk(self, path: str) -> Iterator[Node]:
        parent, name = posixpath.split(path)
        try:
            with self._open(parent) as folder:
                pending = [("", path, examine(folder, name or "."))]
        except OSError:
            return
        while pending:
            # Paths are joined only now: a deep folder's long name, copied for each file in it, could fill memory.
            parent, name, (kind, mode, target, size, stamp) = pending.pop()
            node = Node(posixpath.join(parent, name), kind, mode, target=target, size=size, stamp=stamp)
            yield node
            if node.kind == "dir" and node.path not in self._mounts and len(os.fsencode(node.path)) < PATH_MAX:
                with self._open(node.path) as folder:
                    _permit(_path(folder), node.mode, 0o500)
                    names = sorted(os.listdir(_path(folder)), reverse=True)
                    pending += [(node.path, name, examine(folder, name)) for name in names]

    def read(self, path: str, most: int) -> Iterator[bytes]:
        try:
            with self.open_file(path) as handle:
                _permit(_path(handle), os.fstat(handle).st_mode, 0o400)
                fd = os.open(_path(handle), os.O_RDONLY)
        except OSError:
            return
        with open(fd, "rb", buffering=0) as file:
            while most > 0 and (chunk := file.read(min(most, 1 << 20))):
                most -= len(chunk)
                yield chunk

    def readlink(self, path: str) -> str | None:
        try:
            with self._open(path, os.O_NOFOLLOW) as handle:
                return os.readlink("", dir_fd=handle)
        except OSError:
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
            with self._made(parent) as folder, _writable(folder):
                remove_tree(folder, name)
                os.mkdir(name, 0o755, dir_fd=folder)
        with self._open(path) as folder:
            yield folder


def _path(fd: int) -> str:
    return f"/proc/self/fd/{fd}"


def _permit(path: str, mode: int, needed: int) -> None:
    """A subject cannot hide a file from its owner by taking its permissions away."""
    if mode & needed != needed and os.geteuid() != 0:
        os.chmod(path, stat.S_IMODE(mode) | needed)


@contextmanager
def _writable(folder: int) -> Iterator[None]:
    mode = stat.S_IMODE(os.fstat(folder).st_mode)
    locked = mode & 0o700 != 0o700
    if locked:
        os.chmod(_path(folder), mode | 0o700)
    try:
        yield
    finally:
        if locked:
            os.chmod(_path(folder), mode)
