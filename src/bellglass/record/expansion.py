"""How far a record's compressed files may unpack, and the padding that keeps an honest one within that."""

import struct
from typing import IO

from bellglass.errors import BellglassError

LEVEL = 1
"""On logs of system calls, Zstandard's levels 2 to 5 are both slower and larger."""
MOST_EXPANSION = 100
"""How many times its size a file may unpack to, beyond `FREE_BYTES`."""
FREE_BYTES = 16 << 20
_SKIPPABLE_FRAME = 0x184D2A50


def room(packed: int) -> int:
    """Return the most bytes that a file of this size may unpack to."""
    return FREE_BYTES + MOST_EXPANSION * packed


def skippable(content: bytes) -> bytes:
    """Return a frame that every Zstandard decoder passes over."""
    return struct.pack("<II", _SKIPPABLE_FRAME, len(content)) + content


def pad(file: IO[bytes], unpacked: int) -> None:
    """A subject that repeats itself must not make its own record look like a bomb. Call it between frames."""
    file.write(skippable(bytes(max(0, unpacked // MOST_EXPANSION - file.tell()))))


def refusal(cause: str) -> BellglassError:
    return BellglassError(cause, "Do not trust this record")
