"""Reports the code that the subject hands to another interpreter, for the host to force. See `forcing/handed.py`."""

from __future__ import annotations

import os
import re
import shlex
import sys
from contextlib import suppress
from typing import Any

from .paths import path
from .sites import SETTINGS, UNITS
from .variables import frames

_GO_BETWEENS = {"subprocess", "os", "asyncio", "runpy", "importlib", "_frozen_importlib_external", __package__}
_INTERPRETER = re.compile(SETTINGS["interpreter"] + "$")
_RUNS = re.compile(SETTINGS["runs"])
_THIRD_PARTY = re.compile(SETTINGS["third_party"])
_LONGEST = 2 << 20
_MOST_WRITES = 8


def report(command: str, feed: Any = "", folder: Any = None) -> None:
    modules = ((one, one.f_globals.get("__name__", "").partition(".")[0]) for one in frames(sys._getframe()))
    caller = next((one for one, module in modules if module not in _GO_BETWEENS), None)
    unit = UNITS.get(caller.f_code.co_filename) if caller else None
    if not caller or not unit or not path.forced:  # a library's own business
        return
    with suppress(OSError):
        fields = (unit.number, unit.origin or caller.f_lineno, os.path.abspath(folder or "."), command, feed)
        texts = (one if isinstance(one, bytes) else str(one).encode(errors="replace") for one in fields)
        with open(SETTINGS["handed"], "ab", buffering=0) as file:
            file.write(b"".join(one.replace(b"\0", b"") + b"\0" for one in texts))


def command(words: Any, folder: Any = None, feed: Any = "") -> None:
    """Report a shell line or a list of arguments, and the scripts that it runs."""
    with suppress(TypeError, ValueError):
        is_line = isinstance(words, (str, bytes, os.PathLike))
        given = [os.fsdecode(one) for one in ([words] if is_line else words)]
        report(given[0] if is_line else shlex.join(given), feed, folder)
        for interpreter, name in _RUNS.findall(" ".join(given).replace("sh -c ", "sh -c ;")[:8192]):
            if interpreter or "/" in name:
                script(os.path.join(folder or "", name), interpreter, folder)


def watch_input(process: Any, folder: Any) -> None:
    """Report what is written to a child's input. A path may end without closing it, so the first writes report too."""
    stream, pieces = process.stdin, []
    write, close, words = stream.write, stream.close, process.args
    room = _LONGEST

    def noted_write(data: Any) -> Any:
        nonlocal room
        piece = data.encode(errors="replace") if isinstance(data, str) else data
        if room > 0 and isinstance(piece, (bytes, bytearray)) and b"\0" not in piece:
            pieces.append(bytes(piece))
            room -= len(piece)
            if len(pieces) <= _MOST_WRITES:
                command(words, folder, b"".join(pieces))
        return write(data)

    def noted_close() -> None:
        if len(pieces) > _MOST_WRITES:
            command(words, folder, b"".join(pieces))
        close()

    stream.write, stream.close = noted_write, noted_close


def script(name: str, interpreter: str, folder: Any = None) -> None:
    """With no `interpreter`, its first line names one."""
    place = os.path.realpath(name)
    if place in SETTINGS["places"] or _THIRD_PARTY.search(place) or not os.path.isfile(place):
        return
    with suppress(OSError), open(place, "rb") as file:
        text = file.read(_LONGEST + 1)
        named = _INTERPRETER.search(re.sub(r" -.*", "", text[:200].decode("latin-1").partition("\n")[0]).strip())
        if b"\0" not in text:
            report(interpreter or (named[1] if named else "sh"), text, folder)
