"""Replacing this process's memory with a snapshot's. Its pid, descriptors, namespaces and tracer stay its own."""

from __future__ import annotations

import ctypes
import os
import struct
from _thread import get_ident

from . import machine
from .machine import Machine, row, syscall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SNAPSHOT_FD = 3
KERNELS_OWN = ("[vvar]", "[vvar_vclock]", "[vdso]")
"""The C library holds pointers into these, so they are moved to where the saved process had them."""
_END_OF_MEMORY = (1 << 47) - machine.PAGE
_PR_SET_MM, _PR_SET_MM_MAP, _SIG_SETMASK, _MREMAP_TO = 35, 14, 2, 3
_RSEQ_SIGNATURE, _RSEQ_UNREGISTER = 0x53053053, 1


def restore(saved: dict[str, Any], note: bytes) -> None:
    """Go on as the process that was saved, from the file at `SNAPSHOT_FD`. Unless it does, nothing has changed."""
    with open("/proc/self/maps", "rb") as file:
        lines = [line.split() for line in file if line.endswith(b"]\n")]
    named = {os.fsdecode(line[-1]): tuple(int(end, 16) for end in line[0].split(b"-")) for line in lines}
    kept = [named[name] for name in saved["kernel"]]
    if any(abs(start - target) < machine.SIZE for start, _ in kept for target in saved["kernel"].values()):
        return
    table = Machine(saved["machine"], saved["data"])
    try:
        table.note = note
        table.add(row(machine.SIGMASK, _SIG_SETMASK, table.keep(b"\xff" * 8), mask := table.keep(bytes(8)), 8))
        free = 0
        for start, end in sorted([*kept, (table.address, table.address + machine.SIZE), (_END_OF_MEMORY,) * 2]):
            table.add(row(machine.MUNMAP, free, start - free) * (start > free))
            free = end
        for name, target in saved["kernel"].items():
            start, end = named[name]
            table.add(row(machine.MREMAP, start, end - start, end - start, _MREMAP_TO, target))
        # The kernel shows the command line and the environment from the stack, which is about to go.
        texts = stat_fields("self", 48, 49, 50, 51)
        moved = table.leave(ctypes.string_at(texts[0], texts[3] - texts[0])) - texts[0]
        bounds = struct.pack("12Q2i", *saved["bounds"], *(address + moved for address in texts), 0, 0, -1)
        table.add(row(machine.PRCTL, _PR_SET_MM, _PR_SET_MM_MAP, table.keep(bounds), len(bounds)), saved["rows"])
        table.add(row(machine.SIGMASK, _SIG_SETMASK, mask, 0, 8), row(machine.RETURN, saved["stack"]))
        # The kernel writes to this area at any time, and would kill a process that had unmapped it.
        if area := rseq_area():
            syscall(machine.RSEQ, *area, _RSEQ_UNREGISTER, _RSEQ_SIGNATURE)
        table.run()
    finally:
        table.close()


def rseq_area() -> tuple[int, ...]:
    """Return the address and size with which the C library registered for restartable sequences, if it did."""
    if not hasattr(machine.libc, "__rseq_size") or not (
        size := ctypes.c_uint.in_dll(machine.libc, "__rseq_size").value
    ):
        return ()
    return get_ident() + ctypes.c_long.in_dll(machine.libc, "__rseq_offset").value, max(size, 32)


def rseq_row() -> bytes:
    return row(machine.RSEQ, *area, 0, _RSEQ_SIGNATURE) if (area := rseq_area()) else b""


def stat_fields(pid: int | str, *numbers: int) -> list[int]:
    """Return fields of `/proc/PID/stat`, numbered as in its manual."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
    return [int(fields[number - 3]) for number in numbers]
