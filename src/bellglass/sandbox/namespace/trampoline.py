"""A static executable that makes a fixed list of system calls.

Landlock has to be switched on between bubblewrap's last mount and the subject's exec. No program of the sandbox can be
asked to do it: an image may have no interpreter, and what it has may have been replaced by the subject. So we bring
our own, which needs no loader, library or environment. All of its logic is the table that Python fills in; the machine
code is only the loop that walks it. `tests/sandbox/namespace/test_trampoline.py` checks that code against an assembler.
"""

import os
import struct
from dataclasses import dataclass

from bellglass.capture.abi import AARCH64, X86_64
from bellglass.capture.syscalls import SYSCALLS
from bellglass.sandbox.kernel.libc import architecture

_TEXT, _DATA = 0x400000, 0x410000
_HEADERS = 64 + 2 * 56
_PAGE = 0x10000

# Each instruction's bytes, and the instruction.
# The data begins with three words: argv + 1, envp, and the address of the first row. A row is seven words: the call's
# number, the addresses of its four arguments and of its result, and the row to go on with if it fails.
CODE = {
    X86_64: (
        ("bb00004100", "mov ebx, 0x410000"),
        ("58", "pop rax"),
        ("59", "pop rcx"),
        ("488923", "mov [rbx], rsp"),
        ("488d04c4", "lea rax, [rsp + rax * 8]"),
        ("48894308", "mov [rbx + 8], rax"),
        ("488b5b10", "mov rbx, [rbx + 16]"),
        ("488b03", "row: mov rax, [rbx]"),
        ("488b7b08", "mov rdi, [rbx + 8]"),
        ("488b3f", "mov rdi, [rdi]"),
        ("488b7310", "mov rsi, [rbx + 16]"),
        ("488b36", "mov rsi, [rsi]"),
        ("488b5318", "mov rdx, [rbx + 24]"),
        ("488b12", "mov rdx, [rdx]"),
        ("4c8b5320", "mov r10, [rbx + 32]"),
        ("4d8b12", "mov r10, [r10]"),
        ("0f05", "syscall"),
        ("488b4b28", "mov rcx, [rbx + 40]"),
        ("488901", "mov [rcx], rax"),
        ("4883c338", "add rbx, 56"),
        ("4885c0", "test rax, rax"),
        ("480f485bf8", "cmovs rbx, [rbx - 8]"),
        ("ebca", "jmp row"),
    ),
    AARCH64: (
        ("3308a0d2", "mov x19, 0x410000"),
        ("e00340f9", "ldr x0, [sp]"),
        ("e1430091", "add x1, sp, 16"),
        ("200c008b", "add x0, x1, x0, lsl 3"),
        ("610200a9", "stp x1, x0, [x19]"),
        ("730a40f9", "ldr x19, [x19, 16]"),
        ("680240a9", "row: ldp x8, x0, [x19]"),
        ("610a41a9", "ldp x1, x2, [x19, 16]"),
        ("635242a9", "ldp x3, x20, [x19, 32]"),
        ("000040f9", "ldr x0, [x0]"),
        ("210040f9", "ldr x1, [x1]"),
        ("420040f9", "ldr x2, [x2]"),
        ("630040f9", "ldr x3, [x3]"),
        ("010000d4", "svc 0"),
        ("800200f9", "str x0, [x20]"),
        ("741a40f9", "ldr x20, [x19, 48]"),
        ("73e20091", "add x19, x19, 56"),
        ("1f0000f1", "cmp x0, 0"),
        ("93b2939a", "csel x19, x20, x19, lt"),
        ("f3ffff17", "b row"),
    ),
}


@dataclass(frozen=True)
class Cell:
    """A word of the program's memory, read when a call is made."""

    address: int


ARGV, ENVP = Cell(_DATA), Cell(_DATA + 8)
"""The program's own arguments, without its name, and its environment."""


class Trampoline:
    """Collects system calls, which run in order. One that fails is passed over, unless it is `required`."""

    def __init__(self, machine: str = "") -> None:
        self._arch = architecture(machine)
        self._data = bytearray(24)
        self._rows: list[tuple[list[int], bool]] = []

    def store(self, value: bytes) -> int:
        """Put bytes in the program's memory, followed by a zero, and return their address."""
        address = _DATA + len(self._data)
        self._data += value + bytes(8 - len(value) % 8)
        return address

    def call(self, name: str, *arguments: int | bytes | Cell, into: Cell | None = None, required: bool = False) -> Cell:
        """Add a call, and return where its result will be. Bytes are passed by address."""
        cells = [self._cell(argument) for argument in (*arguments, 0, 0, 0, 0)[:4]]
        result = into or self._cell(0)
        number = SYSCALLS[name].numbers[self._arch]
        self._rows.append(([number, *(cell.address for cell in cells), result.address], required))
        return result

    def exit(self, code: int, message: bytes) -> None:
        self.call("write", 2, message, len(message))
        self.call("exit_group", code)

    def link(self, code: int, message: bytes) -> bytes:
        """Return the executable. If a required call fails, it prints `message` and exits with `code`."""
        failure = len(self._rows)
        self.exit(code, message)
        table = _DATA + len(self._data)
        data = self._data.copy()
        data[16:24] = struct.pack("<Q", table)
        for number, (row, required) in enumerate(self._rows):
            data += struct.pack("<7Q", *row, table + 56 * (failure if required else number + 1))
        text = bytes.fromhex("".join(instruction for instruction, _ in CODE[self._arch]))
        size = _HEADERS + len(text)
        # elf(5): a 64-bit little-endian ET_EXEC with two PT_LOAD segments and no sections. An architecture's
        # audit number ends with its ELF one.
        header = struct.pack("<16sHHI", b"\x7fELF\2\1\1", 2, self._arch & 0xFFFF, 1)
        header += struct.pack("<QQQI6H", _TEXT + _HEADERS, 64, 0, 0, 64, 56, 2, 0, 0, 0)
        executable = struct.pack("<II6Q", 1, os.R_OK | os.X_OK, 0, _TEXT, _TEXT, size, size, _PAGE)
        writable = struct.pack("<II6Q", 1, os.R_OK | os.W_OK, _PAGE, _DATA, _DATA, len(data), len(data), _PAGE)
        return (header + executable + writable + text).ljust(_PAGE, b"\0") + data

    def _cell(self, value: int | bytes | Cell) -> Cell:
        if isinstance(value, Cell):
            return value
        return Cell(self.store(struct.pack("<q", self.store(value) if isinstance(value, bytes) else value)))
