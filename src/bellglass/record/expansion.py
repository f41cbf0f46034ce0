"""How a record's files are compressed, how far they may unpack, and the padding that keeps them within that."""

import struct
from typing import IO

import zstandard

from bellglass.errors import BellglassError

LEVEL = 1
"""On logs of system calls, Zstandard's levels 2 to 5 are both slower and larger."""
MOST_EXPANSION = 100
"""How many times its size a file may unpack to, beyond `FREE_BYTES`."""
FREE_BYTES = 16 << 20
WINDOW_BITS = 23
_SKIPPABLE_FRAME = 0x184D2A50
_MANY_STEPS = 8


def compressor(steps: int) -> zstandard.ZstdCompressor:
    """Each command repeats much of the one before, and the text of a skill is there twice, megabytes apart.

    Looking for the best of those repeats takes six times as long, which is little only beside a run of many steps.
    """
    thorough = {"strategy": zstandard.STRATEGY_LAZY2, "search_log": 3, "min_match": 6, "hash_log": 18}
    settings = thorough if steps >= _MANY_STEPS else {"hash_log": 17}
    far = zstandard.ZstdCompressionParameters.from_level(LEVEL, window_log=WINDOW_BITS, write_checksum=True, **settings)
    return zstandard.ZstdCompressor(compression_params=far)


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
