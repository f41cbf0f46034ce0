"""Adding up the sizes that pip announces, so that a stack such as CUDA is given up before it fills the disk."""

import re

SHARE_OF_DISK = 0.2
"""Wheels unpack to about three times their size, and lie beside that meanwhile."""
_DOWNLOAD = re.compile(rb" *Downloading \S+ \((\d+(?:\.\d+)?) ([MG])B\)")


class Downloads:
    def __init__(self, most_megabytes: float) -> None:
        self.megabytes = 0.0
        self._most = most_megabytes
        self._rest = b""

    def see(self, output: bytes) -> None:
        *lines, rest = (self._rest + output).split(b"\n")
        self._rest = rest[-4096:]
        for size in filter(None, map(_DOWNLOAD.match, lines)):
            self.megabytes += float(size[1]) * (1000 if size[2] == b"G" else 1)

    def too_large(self) -> bool:
        return self.megabytes > self._most
