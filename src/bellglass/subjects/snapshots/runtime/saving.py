"""Writing this process's memory to a file, with the system calls that put it back.

What is saved is a fork that stands still. So each library prepares as it does for any fork, and ends its threads.
"""

from __future__ import annotations

import ctypes
import os
from _thread import get_ident, get_native_id

from . import machine
from .conditions import TOO_LARGE, Unfit
from .machine import PAGE, Machine, row, syscall
from .restoring import KERNELS_OWN, SNAPSHOT_FD, rseq_row, stat_fields

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, BinaryIO

_PR_GET_TID_ADDRESS, _ARCH_SET_FS, _ROBUST_LIST_SIZE = 40, 0x1002, 24
_CATCHABLE = [number for number in range(1, 65) if number not in (9, 19)]
_MAP_FLAGS = {"gd": 0x100, "nr": 0x4000}
_ADVICE = {"wf": 18, "hg": 14}
"""Each by the name that `smaps` has for it."""
_FORK_SAFE_THREADS = (b"jemalloc_bg_thd",)
_EXITING = 4
_HUGE = 2 << 20
# By the top byte of a page's entry in `pagemap`: it is swapped out, or present and no file's.
_IS_OWN = bytes(bool(byte & 0x40 or byte & 0xA0 == 0x80) for byte in range(256))


class Region:
    """One mapping."""

    def __init__(self, line: str) -> None:
        span, self.permissions, offset, _, _, *name = line.rstrip("\n").split(maxsplit=5)
        self.start, self.end = (int(end, 16) for end in span.split("-"))
        self.offset, self.name = int(offset, 16), "".join(name)
        self.file = self.name if self.name.startswith("/") else ""
        self.protection = sum(1 << bit for bit in range(3) if self.permissions[bit] != "-")
        self.is_changed = False
        self.flags: list[str] = []


def save(output: int, most: int) -> dict[str, Any] | bytes:
    """Write the pages, unless they pass `most` bytes, and return what `restore` needs.

    In a restored process, return its note.
    """
    with open("/proc/self/statm") as file:
        _, resident, shared, *_ = map(int, file.read().split())
    if (resident - shared) * PAGE > most:
        raise Unfit(TOO_LARGE)
    table, (heard, tell), (wait, release) = Machine(), os.pipe(), os.pipe()
    byte, tid = table.keep(b"\0"), _asked(machine.PRCTL, _PR_GET_TID_ADDRESS)
    table.add(row(machine.WRITE, tell, byte, 1), row(machine.READ, wait, byte, 1))
    if not (child := os.fork()):
        table.run()
        ctypes.c_int.from_address(tid).value = get_native_id()
        note = table.note
        table.close()
        return note
    os.close(tell)
    os.read(heard, 1)
    if any(is_running(f"/proc/self/task/{one}") for one in os.listdir("/proc/self/task") if int(one) != os.getpid()):
        raise Unfit("it started a thread")
    regions = [one for one in _regions(child) if one.start != table.address and one.name != "[vsyscall]"]
    own = [region for region in regions if region.name not in KERNELS_OWN]
    with open(f"/proc/{child}/pagemap", "rb", buffering=0) as pagemap:
        rows, size = _mapping_rows(own, pagemap, table, output)
    bounds = stat_fields(child, 26, 27, 45, 46, 47, 47, 28)
    bounds[5] = max((region.end for region in own if region.name == "[heap]"), default=bounds[4])
    table.add(row(machine.EXIT, 0))
    os.write(release, b"\0")
    if os.waitpid(child, 0)[1]:
        raise Unfit("its memory could not be written")
    os.lseek(output, size, os.SEEK_SET)
    return {
        "rows": b"".join([*rows, *_thread_rows(table, tid), row(machine.CLOSE, SNAPSHOT_FD)]),
        "data": table.data,
        "machine": table.address,
        "stack": table.stack_pointer,
        "bounds": bounds,
        "kernel": {region.name: region.start for region in regions if region.name in KERNELS_OWN},
        "files": sorted({region.file for region in own if region.file}),
    }


def is_running(task: str) -> bool:
    """Say whether a fork would miss a thread. One that was joined is listed until the kernel has ended it."""
    try:
        with open(f"{task}/stat", "rb") as file:
            name, _, fields = file.read().partition(b"(")[2].rpartition(b")")
    except (FileNotFoundError, ProcessLookupError):
        return False
    return name not in _FORK_SAFE_THREADS and not int(fields.split()[6]) & _EXITING


def _regions(pid: int) -> list[Region]:
    regions: list[Region] = []
    with open(f"/proc/{pid}/smaps", errors="surrogateescape") as lines:
        for line in lines:
            if not line[0].isupper():
                regions.append(Region(line))
            elif line.startswith(("Anonymous:", "Swap:")):
                regions[-1].is_changed |= line.split()[1] != "0"
            elif line.startswith("VmFlags:"):
                regions[-1].flags = line.split()
    return regions


def _mapping_rows(regions: list[Region], pagemap: BinaryIO, table: Machine, output: int) -> tuple[list[bytes], int]:
    """Have `table` write the changed pages. Return the rows that map everything again, and the pages' size."""
    rows, size, opened = [], 0, ""
    for region in regions:
        if region.file.endswith(" (deleted)") or (region.permissions[3] == "s" and "mw" in region.flags):
            raise Unfit("it shares memory")
        if region.file and region.file != opened:
            rows.append(row(machine.CLOSE, SNAPSHOT_FD + 1) * bool(opened))
            rows.append(row(machine.OPEN, table.keep(os.fsencode(opened := region.file) + b"\0"), os.O_RDONLY))
        span = region.start, region.end - region.start
        protection = 3 if region.is_changed else region.protection
        flags = machine.MAP_PRIVATE | machine.MAP_FIXED | sum(_MAP_FLAGS.get(flag, 0) for flag in region.flags)
        source = (flags, SNAPSHOT_FD + 1, region.offset) if region.file else (flags | machine.MAP_ANONYMOUS, -1, 0)
        rows.append(row(machine.MMAP, *span, protection, *source))
        table.add(row(machine.MPROTECT, *span, 1) * (region.is_changed and not region.protection & 1))
        pages = _own_pages(region, pagemap) if region.is_changed else b""
        rows += _huge_rows(region, pages)
        for start, length in _changed(region, pages):
            table.add(row(machine.PWRITE, output, start, length, size))
            rows.append(row(machine.PREAD, SNAPSHOT_FD, start, length, size))
            size += length
        rows.append(row(machine.MPROTECT, *span, region.protection) * (protection != region.protection))
        rows += (row(machine.MADVISE, *span, _ADVICE[flag]) for flag in region.flags if flag in _ADVICE)
    return [*rows, row(machine.CLOSE, SNAPSHOT_FD + 1)], size


def _own_pages(region: Region, pagemap: BinaryIO) -> bytes:
    """Return a byte for each page: 1 if the process has written to it."""
    entries = os.pread(pagemap.fileno(), (region.end - region.start) // PAGE * 8, region.start // PAGE * 8)
    return entries[7::8].translate(_IS_OWN)


def _huge_rows(region: Region, pages: bytes) -> Iterator[bytes]:
    """Most of a restore's time goes on getting pages one by one. So it asks for huge ones where they would be full."""
    if region.file or machine.libc.madvise(None, 0, _ADVICE["hg"]):  # a kernel that has none refuses the advice
        return
    for first in range(-region.start % _HUGE // PAGE, len(pages) - _HUGE // PAGE + 1, _HUGE // PAGE):
        if pages.count(1, first, first + _HUGE // PAGE) * PAGE > _HUGE / 2:
            yield row(machine.MADVISE, region.start + first * PAGE, _HUGE, _ADVICE["hg"])


def _changed(region: Region, pages: bytes) -> Iterator[tuple[int, int]]:
    """Yield the address and length of each run of pages that the process has written to."""
    pages, end = pages + b"\0", 0
    while (first := pages.find(1, end)) >= 0:
        end = pages.find(0, first)
        yield region.start + first * PAGE, (end - first) * PAGE


def _thread_rows(table: Machine, tid: int) -> Iterator[bytes]:
    """What the kernel knows of the process's memory: its thread's own data, and its signal handlers."""
    yield row(machine.ARCH_PRCTL, _ARCH_SET_FS, get_ident())
    yield row(machine.SET_TID_ADDRESS, tid)
    yield row(machine.SET_ROBUST_LIST, _asked(machine.GET_ROBUST_LIST, 0), _ROBUST_LIST_SIZE)
    yield rseq_row()
    for number in _CATCHABLE:
        syscall(machine.SIGACTION, number, 0, action := table.keep(bytes(32)), 8)
        yield row(machine.SIGACTION, number, action, 0, 8)


def _asked(*call: int) -> int:
    answers = (ctypes.c_long * 2)()
    syscall(*call, ctypes.addressof(answers), ctypes.addressof(answers) + 8)
    return int(answers[0])
