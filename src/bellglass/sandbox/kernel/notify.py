"""Hearing a sandbox's system calls before the kernel acts on them: seccomp_unotify(2)."""

import ctypes
import errno
import fcntl
import os
import select
import socket
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from bellglass.capture.syscalls import AARCH64, SYSCALLS, X86_64

AT_FDCWD = -100

_ARCHITECTURE = X86_64 if os.uname().machine == "x86_64" else AARCH64
# No recorder follows these, so the shared tables leave them out.
_UNRECORDED = {
    X86_64: {21: "access", 53: "socketpair", 197: "removexattr", 269: "faccessat", 439: "faccessat2"}
    | {29: "shmget", 64: "semget", 68: "msgget", 93: "fchown"},
    AARCH64: {14: "removexattr", 48: "faccessat", 199: "socketpair", 439: "faccessat2"}
    | {55: "fchown", 186: "msgget", 190: "semget", 194: "shmget"},
}
_NAMES = SYSCALLS[_ARCHITECTURE] | _UNRECORDED[_ARCHITECTURE]
_NUMBERS = {name: number for number, name in _NAMES.items()}

# <linux/filter.h> and <linux/seccomp.h>
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_ALLOW, _NOTIFY, _ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
_X32 = 0x40000000
_RECEIVE, _SEND, _IS_VALID, _ADD_FD, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103, 0x40082104
_CONTINUE, _ADD_AND_SEND, _SAME_CPU = 1, 2, 1
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")
_PATH_MAX = 4096

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def notifying_filter(calls: Mapping[str, tuple[int, int] | None]) -> bytes:
    """Return a filter that reports `calls`: always, or if the argument at an index has any of some bits.

    It also closes the ways round them: other architectures' numbers, `openat2`, io_uring, and Unix datagram sockets,
    which reach a path without `connect`.
    """
    absent = (_RETURN, 0, 0, _ERRNO | errno.ENOSYS)
    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    no_datagrams = [
        *((_LOAD, 0, 0, 16), (_IF_EQUAL, 0, 5, socket.AF_UNIX), (_LOAD, 0, 0, 24), (_AND, 0, 0, 0xF)),
        *((_IF_EQUAL, 2, 0, socket.SOCK_STREAM), (_IF_EQUAL, 1, 0, socket.SOCK_SEQPACKET)),
        *((_RETURN, 0, 0, _ERRNO | errno.EACCES), allow),
    ]
    bodies = {"openat2": [absent], "io_uring_setup": [absent], "socket": no_datagrams, "socketpair": no_datagrams}
    for name, when in calls.items():
        test = [(_LOAD, 0, 0, 16 + 8 * when[0]), (_IF_ANY_BIT, 1, 0, when[1]), allow] if when else []
        bodies[name] = [*test, notify]
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _ARCHITECTURE), absent]
    program += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32), absent]
    for name, body in bodies.items():
        if name in _NUMBERS:
            program += [(_IF_EQUAL, 0, len(body), _NUMBERS[name]), *body]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, allow])


@dataclass(frozen=True, slots=True)
class Call:
    """A system call whose thread waits for an answer."""

    listener: int
    id: int
    pid: int
    name: str
    arguments: tuple[int, ...]

    def read(self, address: int, size: int) -> bytes:
        """Copy up to `size` bytes of the caller's memory. It can change them, so act only on the copy."""
        buffer = ctypes.create_string_buffer(size)
        ours, theirs = struct.pack("PN", ctypes.addressof(buffer), size), struct.pack("PN", address, size)
        one, no_flags = ctypes.c_ulong(1), ctypes.c_ulong(0)
        count = checked(libc.process_vm_readv(self.pid, ours, one, theirs, one, no_flags))
        # The pid is the caller's only for as long as the call waits.
        fcntl.ioctl(self.listener, _IS_VALID, struct.pack("Q", self.id))
        return buffer.raw[:count]

    def path(self, address: int) -> str:
        text, ended, _ = self.read(address, _PATH_MAX).partition(b"\0")
        if not ended:
            raise OSError(errno.ENAMETOOLONG, "the path has no end")
        return os.fsdecode(text)

    def status(self, field: str) -> str:
        with open(f"/proc/{self.pid}/status", "rb", buffering=0) as file:
            return file.read(_PATH_MAX).partition(f"\n{field}:".encode())[2].split()[0].decode()

    def descriptor(self, number: int) -> int:
        """Return a copy of one of the caller's descriptors."""
        process = os.pidfd_open(int(self.status("Tgid")))
        try:
            return checked(libc.syscall(_NUMBERS["pidfd_getfd"], process, ctypes.c_int(number), 0))
        finally:
            os.close(process)

    def answer(self, error: int = 0) -> None:
        self._send(-error, 0)

    def leave_to_kernel(self) -> None:
        """Let the call go on. The caller can still change its arguments, so this must never grant anything."""
        self._send(0, _CONTINUE)

    def answer_with(self, fd: int, close_on_exec: bool) -> None:
        request = struct.pack("QIIII", self.id, _ADD_AND_SEND, fd, 0, os.O_CLOEXEC * close_on_exec)
        fcntl.ioctl(self.listener, _ADD_FD, bytearray(request))

    def _send(self, error: int, flags: int) -> None:
        with suppress(FileNotFoundError):  # The caller was killed.
            fcntl.ioctl(self.listener, _SEND, bytearray(struct.pack("QqiI", self.id, 0, error, flags)))


def calls(listener: int) -> Iterator[Call]:
    """Yield each call, until no process is left under the filter."""
    with suppress(OSError):  # Since Linux 6.6. It only saves time.
        fcntl.ioctl(listener, _SET_FLAGS, _SAME_CPU)
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    while not waiting.poll()[0][1] & select.POLLHUP:
        notification = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(listener, _RECEIVE, notification)
        except (FileNotFoundError, InterruptedError):
            continue
        number, pid, _, call, _, _, *arguments = _NOTIFICATION.unpack(notification)
        yield Call(listener, number, pid, _NAMES[call], tuple(arguments))
