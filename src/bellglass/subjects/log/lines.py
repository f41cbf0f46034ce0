"""The lines of a log file, however it was packed or saved."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from bellglass.capture.gaps import Gaps
from bellglass.errors import BellglassError

MOST_LINE_BYTES = 16 << 20
MOST_EXPANSION = 400
"""How many times its size a gzip file may unpack to, beyond `FREE_BYTES`. Real logs give 10 to 50."""
FREE_BYTES = 256 << 20


def read_lines(file: io.BufferedReader, path: Path, gaps: Gaps) -> Iterator[bytes]:
    """Yield the lines of a plain or gzip file, as far as it can be read."""
    counted = _Counted(file)
    packed = file.peek(2).startswith(b"\x1f\x8b")
    stream = gzip.GzipFile(fileobj=counted) if packed else file
    size, line = 0, b"\n"
    try:
        for line in _split(stream):
            size += len(line)
            if packed and size > FREE_BYTES + MOST_EXPANSION * counted.size:
                cause = f"{path} unpacks to over {MOST_EXPANSION} times its size, which no real log does"
                raise BellglassError(cause, "If you trust it, unpack it with `gunzip` first")
            yield line
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        if not size:
            raise BellglassError(f"{path} is a damaged gzip file: {error}", "Copy it again") from None
        gaps.add("cut-log", "the gzip file is cut short or damaged")
    if not line.endswith(b"\n"):
        gaps.add("cut-log", "the log ends in the middle of a line")


def _split(stream: gzip.GzipFile | io.BufferedReader) -> Iterator[bytes]:
    """A line that is too long comes in pieces, which the parsers count as unreadable."""
    if stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # As PowerShell saves a log that was fetched over ssh.
        text = io.TextIOWrapper(stream, "utf-16", "replace")
        return (line.encode() for line in iter(lambda: text.readline(MOST_LINE_BYTES), ""))
    if stream.peek(3).startswith(codecs.BOM_UTF8):
        stream.read(3)
    return iter(lambda: stream.readline(MOST_LINE_BYTES), b"")


class _Counted:
    """A file that counts what is read from it, since a pipe has neither size nor position."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = 0

    def read(self, size: int = -1, /) -> bytes:
        data = self._file.read(size)
        self.size += len(data)
        return data

    def seek(self, offset: int, /) -> int:
        return self._file.seek(offset)
