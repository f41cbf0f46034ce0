"""Long stretches of certain bytes, found some ten times faster than a regular expression finds them."""

import re
from collections.abc import Iterator


class Runs:
    """Finds what `[members]{least,}` would."""

    def __init__(self, members: bytes, least: int) -> None:
        member = re.compile(b"[%s]" % members)
        self._table = bytes(member.match(bytes([byte])) is not None for byte in range(256))
        self._start = b"\1" * max(least, 1)

    def find(self, data: bytes) -> list[bytes]:
        return [data[start:end] for start, end in self.spans(data)]

    def spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        mask = data.translate(self._table) + b"\0"
        end = 0
        while (start := mask.find(self._start, end)) >= 0:
            end = mask.find(0, start)
            yield start, end
