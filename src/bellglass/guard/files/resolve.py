"""Finding the real file that a path in a server's system call stands for."""

import ctypes
import errno
import os
import re
import struct
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from bellglass.capture.abi import AT_FDCWD
from bellglass.sandbox.kernel.libc import syscall
from bellglass.sandbox.kernel.notify import Call
from bellglass.spec.profile import beneath

_NO_SYMLINKS, _IN_ROOT = 4, 16
_MAX_LINKS = 40
_OWN_DESCRIPTOR = re.compile(r"/(?:dev|proc/(?:thread-)?self)/fd/(\d+)(?:/(.*))?", re.DOTALL)
_STREAMS = {"/dev/stdin": "/dev/fd/0", "/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}


class Place(NamedTuple):
    path: str
    """In the sandbox, with its links resolved."""
    folder: int
    """Its folder, as the sandbox has it."""
    name: str
    real: str | None
    """The host path, if it lies in a granted folder."""


class Resolver:
    """Serves one call. Each descriptor that it opens is closed with `opened`."""

    def __init__(self, call: Call, root: int, mounts: Sequence[tuple[str, str]], opened: ExitStack) -> None:
        self._call, self._root, self._mounts, self._opened = call, root, mounts, opened

    def absolute(self, folder: int, path: str) -> str:
        if own := _OWN_DESCRIPTOR.fullmatch(_STREAMS.get(path, path)):
            folder, path = int(own[1]), own[2] or ""
        if path.startswith("/"):
            return path
        folder = ctypes.c_int(folder).value
        start = os.readlink(link := f"/proc/{self._call.pid}/{'cwd' if folder == AT_FDCWD else f'fd/{folder}'}")
        if path:
            return f"{start}/{path}"
        # The name of a deleted file, or of one that the client opened, is not the way to it.
        place = self.find(start, False)
        if not os.path.samestat(os.stat(link), os.lstat(place.name, dir_fd=place.folder)):
            raise OSError(errno.ENOENT, "the descriptor has no name here")
        return start

    def find(self, path: str, follow: bool) -> Place:
        """Resolve an absolute path as the sandbox would. Its last name need not exist."""
        for _ in range(_MAX_LINKS):
            above, _, name = path.rstrip("/").rpartition("/")
            if name in (".", ".."):
                path = os.readlink(f"/proc/self/fd/{self._open(self._root, path, _IN_ROOT)}")
                continue
            folder = self._open(self._root, above or "/", _IN_ROOT)
            above = os.readlink(f"/proc/self/fd/{folder}").rstrip("/")
            if not (follow and name and (target := _link(folder, name))):
                return Place(f"{above}/{name}", folder, name or ".", self._real(f"{above}/{name}"))
            path = os.path.join(above or "/", target)
        raise OSError(errno.ELOOP, "too many links")

    def on_host(self, real: str) -> tuple[int, str]:
        """Return the folder and name of a host path. With no link on the way, what was judged is what is used."""
        above, _, name = real.rpartition("/")
        return self._open(AT_FDCWD, above or "/", _NO_SYMLINKS), name

    def handle(self, folder: int, name: str) -> int:
        """Return a descriptor that only names a file, or the link itself if it is one."""
        return self.hold(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder))

    def hold(self, fd: int) -> int:
        self._opened.callback(os.close, fd)
        return fd

    def _real(self, path: str) -> str | None:
        for place, source in self._mounts:
            if (rest := beneath(path, place)) is not None:
                return f"{source}/{rest}" if rest else source
        return None

    def _open(self, start: int, path: str, how: int) -> int:
        request = struct.pack("3Q", os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC, 0, how)
        # A rename anywhere on the machine makes the kernel give up on `..`.
        for _ in range(_MAX_LINKS):
            with suppress(BlockingIOError):
                return self.hold(syscall("openat2", start, os.fsencode(path), request, ctypes.c_size_t(len(request))))
        raise OSError(errno.EAGAIN, "the path kept changing")


def _link(folder: int, name: str) -> str:
    try:
        return os.readlink(name, dir_fd=folder)
    except OSError:
        return ""
