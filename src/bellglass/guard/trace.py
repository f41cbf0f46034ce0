"""`guard --trace`: finding the refused files and programs in strace's output as it grows."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bellglass.capture.context import Context
from bellglass.capture.strace.parser import parse_strace
from bellglass.guard.denials import Denials

_PUNCH_HOLE = 3


@contextmanager
def following(log: Path, cwd: str, denials: Denials) -> Iterator[None]:
    def follow() -> None:
        for event in parse_strace(_lines(log, ended), Context(cwd=cwd)):
            denials.file(event)

    ended, follower = threading.Event(), threading.Thread(target=follow, name="trace")
    follower.start()
    try:
        yield
    finally:
        ended.set()
        follower.join()


def _lines(log: Path, ended: threading.Event) -> Iterator[bytes]:
    while not log.exists():
        if ended.wait(0.05) and not log.exists():
            return
    fallocate = ctypes.CDLL(None).fallocate
    rest = b""
    with log.open("r+b", buffering=0) as file:
        while True:
            last = ended.is_set()
            if data := file.read(1 << 20):
                *lines, rest = (rest + data).split(b"\n")
                yield from (line + b"\n" for line in lines)
                # What has been read is dropped from the disk: it grows while the server runs, and holds its argv.
                fallocate(file.fileno(), _PUNCH_HOLE, ctypes.c_int64(0), ctypes.c_int64(file.tell()))
            elif last:
                return
            else:
                ended.wait(0.05)
