"""The seccomp filters that a subject runs under."""

import errno
import socket
from collections.abc import Mapping

from bellglass.capture.syscalls import SYSCALLS
from bellglass.sandbox.kernel.seccomp import ALLOW, NOTIFY, PRETEND, assemble, fail, if_among, if_any_bit

_ABSENT = fail(errno.ENOSYS)
_CHOWN = [name for name, call in SYSCALLS.items() if "user" in call.roles]
_SHARED_MEMORY = ("memfd_create", "shmget", "semget", "msgget")
_DEVICE_BIT = 0o020000
"""Set in the modes of character and block devices, and not in those of pipes, sockets and files."""

UNSEEN = ("io_uring_setup", "ptrace")
"""Refused while recording: io_uring works with no system call, and a tracer can make calls in another's name."""


def refuse(*calls: str) -> bytes:
    return assemble(dict.fromkeys(calls, fail(errno.EPERM)))


def hide(*calls: str) -> bytes:
    """Return a filter that makes the kernel look too old for some calls. Programs fall back."""
    return assemble(dict.fromkeys(calls, _ABSENT))


def pretend_chown() -> bytes:
    """Return a filter under which changing an owner succeeds and does nothing.

    A rootless sandbox has one user, so dpkg and tar would otherwise fail on any file that belongs to another.
    """
    return assemble(dict.fromkeys(_CHOWN, PRETEND))


def pretend_root() -> bytes:
    """Return `pretend_chown`, widened to changing user, groups and capabilities, and to making devices."""
    set_id = [name for name, call in SYSCALLS.items() if call.action == "set_id"]
    devices = {name: if_any_bit(SYSCALLS[name].roles["mode"], _DEVICE_BIT, PRETEND) for name in ("mknod", "mknodat")}
    return assemble(dict.fromkeys((*_CHOWN, *set_id, "setgroups", "setgroups32", "capset"), PRETEND) | devices)


def report_shared_memory() -> bytes:
    """Return a filter that passes the making of shared memory to a listener, or refuses it if that cannot count it."""
    refused = dict.fromkeys((*_SHARED_MEMORY, "ipc", "memfd_secret"), _ABSENT)
    return assemble(refused | dict.fromkeys(_SHARED_MEMORY, NOTIFY), foreign=refused)


def notifying_filter(calls: Mapping[str, tuple[int, int] | None]) -> bytes:
    """Return a filter that reports `calls`: always, or if the argument at an index has any of some bits.

    It also closes the ways round them: other architectures' numbers, `openat2`, io_uring, and Unix datagram sockets,
    which reach a path without `connect`.
    """
    connected = if_among(1, (socket.SOCK_STREAM, socket.SOCK_SEQPACKET), ALLOW, fail(errno.EACCES), mask=0xF)
    no_datagrams = if_among(0, (socket.AF_UNIX,), connected, ALLOW)
    rules = {"openat2": _ABSENT, "io_uring_setup": _ABSENT, "socket": no_datagrams, "socketpair": no_datagrams}
    rules |= {name: if_any_bit(*when, NOTIFY) if when else NOTIFY for name, when in calls.items()}
    return assemble(rules, foreign={}, rest=_ABSENT)
