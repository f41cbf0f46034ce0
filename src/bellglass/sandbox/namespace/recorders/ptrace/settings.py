"""What the tracer is told about each call, and the filter that stops the subject there. See `tracer.h`."""

import errno
import struct
from enum import IntEnum

from bellglass.capture.abi import I386, SOCKETCALLS, X86_64
from bellglass.capture.ebpf.layout import CALLS, slots
from bellglass.capture.syscalls import SYSCALLS, recorded_by
from bellglass.sandbox.kernel.filters import UNSEEN
from bellglass.sandbox.kernel.seccomp import ALLOW, TRACE, Answer, assemble, fail, if_among, if_not_null

_ARGUMENTS, _SOCKETCALLS = 6, 32
_AFFINITY = ("sched_getaffinity", "sched_setaffinity")


class Handling(IntEnum):
    PLAIN = 1
    EXECUTES = 2
    CLONES = 3
    REFUSED = 4
    """By the tracer and not by the filter, whose refusals it would never hear of."""
    AFFINITY = 5
    """Not recorded. The thread gets its own cores back first."""
    SOCKETCALL = 6
    MANY_MESSAGES = 7


_BY_ACTION = {"exec": Handling.EXECUTES, "clone": Handling.CLONES, "socketcall": Handling.SOCKETCALL}


def _handling(name: str) -> Handling:
    call = SYSCALLS[name]
    if name in UNSEEN:
        return Handling.REFUSED
    if name in _AFFINITY:
        return Handling.AFFINITY
    return Handling.MANY_MESSAGES if "count" in call.roles else _BY_ACTION.get(call.action, Handling.PLAIN)


def _when(name: str) -> Answer:
    """Many sends, and many of the calls within `socketcall`, are known by their registers to be no news."""
    call = SYSCALLS[name]
    if call.action == "send" and "address" in call.roles:
        return if_not_null(call.roles["address"], TRACE)
    if call.action == "socketcall":
        return if_among(call.roles["command"], SOCKETCALLS, TRACE, ALLOW)
    return TRACE


def settings() -> bytes:
    recorded = recorded_by("ptrace")
    names = [*recorded, *_AFFINITY]
    shapes = bytearray(2 * CALLS * 8)
    for name in names:
        call = SYSCALLS[name]
        shape = bytes([_handling(name), call.roles.get("count", 0)]) + slots(call, _ARGUMENTS)
        for offset, arch in ((0, X86_64), (CALLS, I386)):
            if arch in call.numbers:
                struct.pack_into("8s", shapes, (offset + call.numbers[arch]) * 8, shape)
    wrapped = (SOCKETCALLS.get(command, "") for command in range(_SOCKETCALLS))
    numbers = [SYSCALLS[name].numbers[I386] if name in recorded else 0 for name in wrapped]
    # Most kernels are built without x32.
    program = assemble({name: _when(name) for name in names}, x32=fail(errno.ENOSYS))
    return bytes(shapes) + struct.pack(f"<{_SOCKETCALLS}H", *numbers) + program
