"""Small seccomp filters, as the classic BPF that bubblewrap loads."""

import ctypes
import errno
import os
import re
import struct
from collections.abc import Collection

from bellglass.capture.syscalls import AARCH64, I386, SYSCALLS, X86_64
from bellglass.sandbox.kernel.notify import checked, libc

_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER, _ARCHITECTURE = 0, 4
_ALLOW, _NOTIFY, _ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
_NO_NEW_PRIVILEGES, _SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 38, 1, 8, 32
_X32 = 0x40000000
_ARCHITECTURES = {"x86_64": (X86_64, I386), "aarch64": (AARCH64,)}
# No recorder follows these, so the tables leave them out.
_UNRECORDED = {
    X86_64: {29: "shmget", 64: "semget", 68: "msgget", 93: "fchown"},
    I386: {117: "ipc", 207: "fchown", 393: "semget", 395: "shmget", 399: "msgget"},
    AARCH64: {55: "fchown", 186: "msgget", 190: "semget", 194: "shmget"},
}
_EVERYWHERE = {447: "memfd_secret", 467: "open_tree_attr"}
_SHARED_MEMORY = ("memfd_create", "shmget", "semget", "msgget")

UNSEEN = ("io_uring_setup", "ptrace")
"""Refused while recording: io_uring works with no system call, and a tracer can make calls in another's name."""


def refuse_unseen() -> bytes:
    return _answer({*UNSEEN, "open_tree_attr"}, errno.EPERM)


def hide_new_calls() -> bytes:
    """Return a filter that makes the kernel look too old for calls that strace may not know. Programs fall back."""
    return _answer(("fchmodat2", "open_tree_attr"), errno.ENOSYS)


def pretend_chown() -> bytes:
    """Return a filter under which changing an owner succeeds and does nothing.

    A rootless sandbox has one user, so dpkg and tar would otherwise fail on any file that belongs to another.
    """
    return _answer(("chown", "lchown", "fchown", "fchownat", "chown32", "lchown32"), 0)


def report_shared_memory() -> bytes:
    """Return a filter that passes the making of shared memory to a listener, or refuses it if that cannot count it."""
    return _answer((*_SHARED_MEMORY, "ipc", "memfd_secret"), errno.ENOSYS, reported=_SHARED_MEMORY)


def refuse_secret_memory() -> bytes:
    return _answer(("memfd_secret",), errno.ENOSYS)


def install(program: bytes, *, listen: bool = False) -> int:
    """Put a filter on the calling thread, and return its listener if one is asked for."""
    number = next(number for number, name in SYSCALLS[_architectures()[0]].items() if name == "seccomp")
    instructions = ctypes.create_string_buffer(program)
    description = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    checked(libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    return checked(libc.syscall(number, _SET_FILTER, _listening() * listen, description))


def _listening() -> int:
    """Since Linux 5.19, a call that the listener has taken up can be kept from failing with `EINTR`."""
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return _NEW_LISTENER | _WAIT_KILLABLE * (release >= (5, 19))


def _architectures() -> tuple[int, ...]:
    return _ARCHITECTURES.get(os.uname().machine, ())


def _answer(calls: Collection[str], error: int, reported: Collection[str] = ()) -> bytes:
    """Answer `calls` with an error. Those `reported` go to the listener instead, in the machine's own architecture."""
    program = []
    for architecture in _architectures():
        actions = {}
        for number, name in (SYSCALLS[architecture] | _UNRECORDED[architecture] | _EVERYWHERE).items():
            if name in calls:
                actions[number] = actions[number | _X32] = _ERRNO | error
            if name in reported and architecture != I386:
                actions[number] = _NOTIFY
        program += [
            (_LOAD, 0, 0, _ARCHITECTURE),
            (_JUMP_IF_EQUAL, 0, 2 * len(actions) + 2, architecture),
            (_LOAD, 0, 0, _NUMBER),
        ]
        for number, action in actions.items():
            program += [(_JUMP_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, action)]
        program.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, (_RETURN, 0, 0, _ALLOW)])
