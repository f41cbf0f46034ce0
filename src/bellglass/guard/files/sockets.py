"""`connect`, which a read-only mount does not stop, and which is therefore never left to the kernel."""

import ctypes
import errno
import os
import socket
import threading
from contextlib import ExitStack, suppress

from bellglass.capture.abi import AT_FDCWD
from bellglass.guard.files.operations import Rights
from bellglass.guard.files.resolve import Resolver
from bellglass.sandbox.kernel.libc import libc
from bellglass.sandbox.kernel.notify import Call

_SOCKADDR_MAX = 128


def connect(call: Call, resolver: Resolver, rights: Rights) -> None:
    number, address, size = call.given("socket", "address", "size")
    with ExitStack() as held:
        fd = call.descriptor(number)
        held.callback(os.close, fd)
        peer = call.read(address, min(size & 0xFFFFFFFF, _SOCKADDR_MAX))
        family = int.from_bytes(peer[:2], "little")
        if family == socket.AF_UNIX and (path := os.fsdecode(peer[2:].partition(b"\0")[0])):
            handle = os.dup(_allowed(path, resolver, rights))
            held.callback(os.close, handle)
            peer = peer[:2] + b"/proc/self/fd/%d\0" % handle
        elif family not in (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_UNSPEC):
            raise OSError(errno.EAFNOSUPPORT, "only the gateway leads out")
        # It may have to wait, and other calls must not.
        threading.Thread(target=_finish, args=(call, fd, peer, held.pop_all()), daemon=True).start()


def _allowed(path: str, resolver: Resolver, rights: Rights) -> int:
    place = resolver.find(resolver.absolute(AT_FDCWD, path), True)
    handle, real = resolver.handle(place.folder, place.name), place.real or place.path
    on_host = os.statvfs(handle).f_flag & os.ST_RDONLY
    if on_host and not (rights.access.is_named(real) and os.path.samestat(os.fstat(handle), os.stat(real))):
        raise rights.refusal("connect", real)
    return handle


def _finish(call: Call, fd: int, peer: bytes, held: ExitStack) -> None:
    with held:
        error = ctypes.get_errno() if libc.connect(fd, peer, len(peer)) else 0
    with suppress(OSError):  # The server has ended meanwhile.
        call.answer(error)
