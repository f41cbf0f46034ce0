"""Giving a restored interpreter the command of the process that it replaced.

It was saved while it was still starting. So once its configuration is changed, it runs the command by itself, with no
frame of ours beneath, and ends as it always does.
"""

from __future__ import annotations

import ctypes
import io
import os
import sys

from .conditions import Unfit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONFIG_WORDS = 64


class Command:
    """Finds its fields in `PyConfig` by their values, since their places differ between versions."""

    def __init__(self) -> None:
        """Call it in a process that was started as `python -c CODE`."""
        get = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("_Py_GetConfig", ctypes.pythonapi))
        words = self._words = (ctypes.c_ulong * _CONFIG_WORDS).from_address(get())
        code, option = _wide(sys.orig_argv[2] + "\n"), _wide("-c")
        places = range(1, _CONFIG_WORDS)
        commands = [at for at in places if _peek(words[at], len(code)) == code]
        pointers = [(at, int.from_bytes(_peek(words[at], 8), "little")) for at in places if words[at - 1] == 1]
        lists = [at for at, first in pointers if _peek(first, len(option)) == option]
        if len(commands) != 1 or len(lists) != 1:
            raise Unfit("this Python's configuration is not known")
        self._run_command, self._first_argument = commands[0], ctypes.c_ulong.from_address(words[lists[0]])

    def take(self, note: dict[str, Any]) -> None:
        sys.argv[:], sys.orig_argv[:] = note["argv"], note["orig_argv"]
        vars(sys).update(executable=note["executable"], _base_executable=note["executable"])
        self._first_argument.value = _allocated(sys.argv[0])
        is_inline = sys.argv[0] == "-c"
        # `run_module` lies between `run_command` and `run_filename`.
        self._words[self._run_command] = _allocated(sys.orig_argv[2] + "\n") if is_inline else 0
        self._words[self._run_command + 2] = 0 if is_inline else _allocated(os.path.join(os.getcwd(), sys.argv[0]))
        for number, stream in enumerate((sys.__stdin__, sys.__stdout__, sys.__stderr__)):
            _reopen(stream, number)


def _reopen(stream: Any, number: int) -> None:
    """A stream remembers whether its file can seek, and where it stands. Libraries hold on to this very one."""
    settings = stream.encoding, stream.errors, "\n", stream.line_buffering, stream.write_through
    raw: Any = io.FileIO(number, stream.mode, closefd=False)
    raw.name, is_buffered = stream.name, hasattr(stream.buffer, "raw")
    if is_buffered:
        stream.buffer.__init__(raw, raw._blksize)
    stream.__init__(stream.buffer if is_buffered else raw, *settings)


def _wide(text: str) -> bytes:
    return f"{text}\0".encode("utf-32-le", "surrogatepass")


def _allocated(text: str) -> int:
    """The interpreter frees its configuration when it ends."""
    data = _wide(text)
    address: int = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("PyMem_RawMalloc", ctypes.pythonapi))(len(data))
    ctypes.memmove(address, data, len(data))
    return address


def _peek(address: int, size: int) -> bytes:
    """Read what may be no address at all, through a pipe, so that the kernel checks it."""
    reading, writing = os.pipe2(os.O_NONBLOCK)
    try:
        written = ctypes.CDLL(None).write(writing, ctypes.c_void_p(address), ctypes.c_size_t(size))
        return os.read(reading, size) if written > 0 else b""
    finally:
        os.close(reading)
        os.close(writing)
