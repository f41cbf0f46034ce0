"""Making system calls with no stack, heap or C library, so that they can replace all three.

The calls are a table that Python fills in. The machine code, for x86-64, is only the loop that walks it.
"""

from __future__ import annotations

import ctypes
import os
import struct

# It takes the first row, and a place for its stack pointer. A row is a call's number and six arguments. The last row
# is -1 and the stack pointer with which to return, which may be another process's. A call that fails is a crash.
CODE = (
    ("53", "push rbx"),
    ("55", "push rbp"),
    ("4154", "push r12"),
    ("4155", "push r13"),
    ("4156", "push r14"),
    ("4157", "push r15"),
    ("488926", "mov [rsi], rsp"),
    ("4889fb", "mov rbx, rdi"),
    ("488b03", "row: mov rax, [rbx]"),
    ("488b7b08", "mov rdi, [rbx + 8]"),
    ("4885c0", "test rax, rax"),
    ("7824", "js done"),
    ("488b7310", "mov rsi, [rbx + 16]"),
    ("488b5318", "mov rdx, [rbx + 24]"),
    ("4c8b5320", "mov r10, [rbx + 32]"),
    ("4c8b4328", "mov r8, [rbx + 40]"),
    ("4c8b4b30", "mov r9, [rbx + 48]"),
    ("0f05", "syscall"),
    ("4883c338", "add rbx, 56"),
    ("483d01f0ffff", "cmp rax, -4095"),
    ("72d2", "jb row"),
    ("0f0b", "ud2"),
    ("4889fc", "done: mov rsp, rdi"),
    ("415f", "pop r15"),
    ("415e", "pop r14"),
    ("415d", "pop r13"),
    ("415c", "pop r12"),
    ("5d", "pop rbp"),
    ("5b", "pop rbx"),
    ("c3", "ret"),
)
READ, WRITE, OPEN, CLOSE, MMAP, MPROTECT, MUNMAP, SIGACTION, SIGMASK, PREAD, PWRITE = (
    0,
    1,
    2,
    3,
    9,
    10,
    11,
    13,
    14,
    17,
    18,
)
MREMAP, MADVISE, PRCTL, ARCH_PRCTL, SET_TID_ADDRESS, EXIT, SET_ROBUST_LIST, GET_ROBUST_LIST = (
    25,
    28,
    157,
    158,
    218,
    231,
    273,
    274,
)
RSEQ, RETURN = 334, -1
MAP_SHARED, MAP_PRIVATE, MAP_FIXED, MAP_ANONYMOUS, MAP_FIXED_NOREPLACE = 1, 2, 0x10, 0x20, 0x100000
PAGE = 4096

SIZE = 12 << 20
_STACK_POINTER, _NOTE, _LEFT_SIZE, _DATA, _ROWS, _LEFT = 0x100, 0x108, 0x118, 0x200, 4 << 20, 8 << 20

libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long


def syscall(*words: int) -> int:
    result: int = libc.syscall(*map(ctypes.c_long, words))
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def row(*words: int) -> bytes:
    return struct.pack("7q", *words, *[0] * (7 - len(words)))


class Machine:
    """A mapping that holds the code, the rows, and the data that they point to. No snapshot includes it."""

    def __init__(self, address: int = 0, data: bytes = b"") -> None:
        """With no `address`, it is shared with the processes that this one forks."""
        flags = MAP_PRIVATE | MAP_FIXED_NOREPLACE if address else MAP_SHARED
        self.address = syscall(MMAP, address, SIZE, 7, flags | MAP_ANONYMOUS, -1, 0)
        self._write(0, bytes.fromhex("".join(code for code, _ in CODE)))
        self._data_end, self._rows_end = _DATA, _ROWS
        self.keep(data)

    @property
    def data(self) -> bytes:
        return ctypes.string_at(self.address + _DATA, self._data_end - _DATA)

    @property
    def stack_pointer(self) -> int:
        return ctypes.c_long.from_address(self.address + _STACK_POINTER).value

    @property
    def note(self) -> bytes:
        """What a process leaves for the one that it becomes."""
        return ctypes.string_at(*struct.unpack("2q", ctypes.string_at(self.address + _NOTE, 16)))

    @note.setter
    def note(self, data: bytes) -> None:
        self._write(_NOTE, struct.pack("2q", self.keep(data), len(data)))

    def keep(self, data: bytes) -> int:
        """Return the address of a copy."""
        at = self._data_end
        self._data_end = self._write(at, data + bytes(-len(data) % 8), _ROWS)
        return self.address + at

    def leave(self, data: bytes) -> int:
        """Return the address of a copy that outlasts `close`."""
        self._write(_LEFT_SIZE, struct.pack("q", self._write(_LEFT, data, SIZE - PAGE) - _LEFT))
        return self.address + _LEFT

    def add(self, *rows: bytes) -> None:
        self._rows_end = self._write(self._rows_end, b"".join(rows), _LEFT)

    def run(self) -> None:
        """Keeps the interpreter's lock throughout."""
        function = ctypes.PYFUNCTYPE(None, ctypes.c_long, ctypes.c_long)(self.address)
        function(self.address + _ROWS, self.address + _STACK_POINTER)

    def close(self) -> None:
        left = ctypes.c_long.from_address(self.address + _LEFT_SIZE).value
        left += -left % PAGE
        syscall(MUNMAP, self.address, _LEFT)
        syscall(MPROTECT, self.address + _LEFT, left, 3)
        syscall(MUNMAP, self.address + _LEFT + left, SIZE - _LEFT - left)

    def _write(self, at: int, data: bytes, limit: int = SIZE) -> int:
        if at + len(data) > limit:
            raise MemoryError
        ctypes.memmove(self.address + at, data, len(data))
        return at + len(data)
