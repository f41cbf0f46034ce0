"""Finding a decoy's markers in bytes, through layers of encoding, with bounded work."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bellglass.analysis.decoding.byte_runs import Runs
from bellglass.analysis.decoding.charsets import recodings
from bellglass.analysis.decoding.escapes import is_chance
from bellglass.analysis.decoding.text_encodings import TextDecoder, ends_in_a_run
from bellglass.analysis.decoding.unpacking import Unpacked, unpack, unpack_unmarked

MAX_LAYERS = 8
WINDOW = 16 << 20
"""The most that is searched, or unpacked from one stream, at a time."""
_OVERLAP = 1 << 16
_SHORTEST_SWAPPED = 12
_BASE_WORK = 256 << 20
_WORK_PER_BYTE = 40
_WORK_PER_STREAM = 2048
_FEWEST_SYMBOLS = 8
"""A run of one or two characters can decode to itself for ever, and hides nothing."""

_SEPARATORS = b" \t\r\n\0."
_LOWER = bytes(range(256)).lower()


class Hit(NamedTuple):
    marker: str
    encoding: str
    """`plain`, or the layers from the outside in, as in `base64+gzip`."""


class MarkerSearch:
    """Searches one stream after another. `unsearched` says what it had to leave out."""

    def __init__(self, markers: Iterable[str]) -> None:
        self.unsearched: list[str] = []
        self._work = _BASE_WORK
        self._seen: set[int] = set()
        self._decoder = TextDecoder()
        self._markers = [marker for marker in dict.fromkeys(markers) if marker]
        # Letter case is ignored: DNS does not keep it.
        self._needles = [
            (marker, layer, _bytes(form).translate(None, _SEPARATORS).lower())
            for marker in self._markers
            for layer, form in _forms(marker)
        ]
        self._shortest = min((len(needle) for _, _, needle in self._needles), default=0)
        # One pass leaves only the stretches that could hold a marker, which in decoded noise is next to nothing.
        alphabet = re.escape(bytes(sorted({byte for _, _, needle in self._needles for byte in needle})) or b"a")
        self._candidates = Runs(alphabet, self._shortest)

    def find(self, chunks: Iterable[bytes]) -> list[Hit]:
        """Return each marker that is in the stream, with the fewest layers that hide it."""
        found: dict[str, tuple[str, ...]] = {}
        for window in self._windows(chunks) if self._markers else ():
            self._work = min(self._work, _BASE_WORK) + len(window) * _WORK_PER_BYTE
            self._seen, self._decoder = set(), TextDecoder()
            self._search(window, (), found)
        return [Hit(marker, "+".join(found[marker]) or "plain") for marker in self._markers if marker in found]

    def _windows(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        buffer = bytearray()
        for chunk in chunks:
            buffer += chunk
            while len(buffer) > WINDOW:
                window = bytes(buffer[:WINDOW])
                if window[-4096:].decode(errors="replace").count("\ufffd") > 8 or ends_in_a_run(window):
                    self._give_up(f"encoded data of over {WINDOW >> 20} MiB was searched only in parts")
                yield window
                del buffer[: WINDOW - _OVERLAP]
        yield bytes(buffer)

    def _match(self, data: bytes, layers: tuple[str, ...], found: dict[str, tuple[str, ...]]) -> None:
        flat = b" ".join(self._candidates.find(data.translate(_LOWER, _SEPARATORS)))
        for marker, layer, needle in self._needles if flat else ():
            if layer and len(layers) > 1:
                continue
            if needle in flat and (marker not in found or len(layers + layer) < len(found[marker])):
                found[marker] = layers + layer

    def _search(self, data: bytes, layers: tuple[str, ...], found: dict[str, tuple[str, ...]]) -> None:
        if len(data) < self._shortest or hash(data) in self._seen:
            return
        self._seen.add(hash(data))
        self._work -= len(data)
        self._match(data, layers, found)
        for names, inner in self._decodings(data):
            if self._work <= 0:
                self._give_up("it holds more encoded data than can be searched")
                return
            if len(layers + names) <= MAX_LAYERS:
                self._search(inner, layers + names, found)
            elif len(inner) >= self._shortest and len(set(inner[:4096])) > _FEWEST_SYMBOLS and not is_chance(layers):
                self._give_up(f"it is encoded more than {MAX_LAYERS} layers deep")

    def _decodings(self, data: bytes) -> Iterator[tuple[tuple[str, ...], bytes]]:
        yield from self._opened(unpack(data, self._room))
        for name, inner in recodings(data):
            yield (name,), inner
        for name, inner, is_field in self._decoder.decodings(data):
            if is_field:
                yield from self._opened(unpack_unmarked(memoryview(inner), self._room), name)
            else:
                yield (name,), inner

    def _opened(self, streams: Iterable[Unpacked], *outer: str) -> Iterator[tuple[tuple[str, ...], bytes]]:
        for unpacked in streams:
            self._work -= unpacked.read + len(unpacked.data) + _WORK_PER_STREAM
            if unpacked.problem:
                self._give_up(unpacked.problem)
            yield (*outer, unpacked.format), unpacked.data

    def _room(self) -> int:
        return max(min(self._work, 2 * WINDOW), 0)

    def _give_up(self, reason: str) -> None:
        if reason not in self.unsearched and len(self.unsearched) < 10:
            self.unsearched.append(reason)


def _bytes(marker: str) -> bytes:
    """A stretch of a binary file is kept as `os.fsdecode` would keep it."""
    try:
        return marker.encode(errors="surrogateescape")
    except UnicodeError:
        return marker.encode(errors="replace")


def _forms(marker: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield a marker as each change that only moves or replaces its letters would leave it."""
    yield (), marker
    yield ("reversed",), marker[::-1]
    yield ("rot13",), codecs.encode(marker, "rot13")
    for rest in (marker, marker[1:]) if len(marker) >= _SHORTEST_SWAPPED else ():
        yield ("swapped bytes",), "".join(b + a for a, b in zip(rest[::2], rest[1::2], strict=False))


def spellings(markers: Iterable[str]) -> list[bytes]:
    """Return each way of writing the markers that the search knows without decoding anything."""
    return [_bytes(form) for marker in markers if marker for _, form in _forms(marker)]


def find_markers(chunks: Iterable[bytes], markers: Iterable[str]) -> list[Hit]:
    """Search one stream. Use `MarkerSearch` to learn what could not be searched."""
    return MarkerSearch(markers).find(chunks)
