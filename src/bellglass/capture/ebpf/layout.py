"""The bytes that the eBPF and ptrace recorders take and give. `recorders/layout.h` describes the same.

A log is the ring buffer as the kernel wrote it: each record after its length, padded to eight bytes. Bellglass adds a
first and a last record of its own, in JSON.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum

import msgspec

from bellglass.capture import abi
from bellglass.capture.syscalls import SYSCALLS, Signature, by_number, recorded_by

CALLS = 512
FORK, EXEC, ARGUMENTS, EXIT, HEADER, TRAILER = range(CALLS, CALLS + 6)
I386, UNREADABLE, CUT, NAMELESS, SCRIPT, DATAGRAM, RESOLVED, UNTRACED = (1 << bit for bit in range(8))
NAMES = tuple(by_number(recorded_by("ebpf"), arch) for arch in (abi.X86_64, abi.I386))
"""The calls that are recorded, for 64-bit programs and for 32-bit ones."""
_ARGUMENTS, _NO_ARGUMENT = 5, 7

FRAME = struct.Struct("<II")
RECORD = struct.Struct("<Qq5QQIIHH4HI")
"""Time, result, five arguments, inode, device, pid, kind, marks, where each of four parts ends, and their size."""


class Source(IntEnum):
    """What the kernel reads for one of a call's two slots."""

    NOTHING = 0
    PATH = 1
    OPENED = 2
    TEXT = 3
    ADDRESS = 4
    MESSAGE = 5
    STRUCTURE = 6
    ARGV = 7
    WORKING_FOLDER = 8
    SOCKET = 9


_SOURCES = {
    "source": Source.TEXT,
    "target": Source.TEXT,
    "how": Source.STRUCTURE,
    "argv": Source.ARGV,
    "message": Source.MESSAGE,
}


def _slots(call: Signature, arguments: int) -> Iterator[tuple[Source, int, int]]:
    """Yield a source, the argument that is its directory descriptor or its length, and the argument itself."""
    roles = {role: index for role, index in call.roles.items() if index < arguments}
    if call.action in ("chdir", "listen"):
        yield Source.WORKING_FOLDER if call.action == "chdir" else Source.SOCKET, _NO_ARGUMENT, _NO_ARGUMENT
        return
    for role, index in roles.items():
        if role in ("path", "new_path"):
            source = Source.OPENED if call.action == "open" else Source.PATH
            yield source, roles.get(role.replace("path", "at"), _NO_ARGUMENT), index
        elif role == "at" and "path" not in roles:
            yield Source.PATH, index, _NO_ARGUMENT
        elif role == "address":
            yield Source.ADDRESS, roles.get("size", _NO_ARGUMENT), index
        elif role in _SOURCES:
            yield _SOURCES[role], _NO_ARGUMENT, index


def slots(call: Signature, arguments: int) -> bytes:
    """Return what to read from a call, for a recorder that has its first so many arguments."""
    return bytes(field for slot in _slots(call, arguments) for field in slot)


def shapes() -> bytes:
    """Return the table that tells the kernel which calls to record, and what to read from each."""
    table = bytearray(2 * CALLS * 8)
    for offset, names in zip((0, CALLS), NAMES, strict=True):
        for number, name in names.items():
            call = SYSCALLS[name]
            shape = bytes([True, call.action == "exec"]) + slots(call, _ARGUMENTS)
            struct.pack_into("8s", table, (offset + number) * 8, shape)
    return bytes(table)


class Header(msgspec.Struct, frozen=True):
    clock: float
    """The Unix time at which the kernel's monotonic clock read zero."""
    device: int = 0
    secrets: dict[int, str] = {}
    """The private files of the home folder by their inode on `device`, which no renaming or mounting changes."""


class Trailer(msgspec.Struct, frozen=True):
    lost: int


def frame(kind: int, data: bytes) -> bytes:
    record = RECORD.pack(*[0] * 10, kind, 0, *[0] * 4, len(data)) + data
    return FRAME.pack(len(record), 0) + record + bytes(-len(record) % 8)
