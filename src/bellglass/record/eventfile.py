"""The events of a record on disk: JSON lines in a Zstandard stream."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import msgspec
import zstandard

from bellglass.record import codec
from bellglass.record.event import Event
from bellglass.record.expansion import MOST_EXPANSION, compressor, pad, refusal, room

MOST_LINE_BYTES = 64 << 20

_CHUNK = 1 << 18
_decode_lines = msgspec.json.Decoder(Event).decode_lines


def write_events(path: Path, events: Iterable[Event], steps: int = 1) -> int:
    """Write `events`, numbered from 1, and return how many there were."""
    count, size, allowed = 0, 0, room(0)
    with path.open("xb") as file, compressor(steps).stream_writer(file) as stream:
        for count, event in enumerate(events, 1):
            line = codec.dumps(msgspec.structs.replace(event, seq=count)) + b"\n"
            stream.write(line)
            size += len(line)
            if size > allowed:
                if size > room(file.tell()):
                    stream.flush(zstandard.FLUSH_FRAME)
                    pad(file, size)
                allowed = room(file.tell())
    return count


def read_events(path: Path) -> Iterator[Event]:
    """Yield events up to the end of the file, or up to where it is damaged."""
    return chain.from_iterable(_batches(path))


def _batches(path: Path) -> Iterator[list[Event]]:
    try:
        for lines in _whole_lines(path):
            yield _decode(lines)
    except (zstandard.ZstdError, ValueError):
        return


def _decode(lines: bytes) -> list[Event]:
    # Only `codec` limits how many values a line holds, which matters for a long one.
    if len(lines) <= codec.MOST_TOKENS:
        try:
            return _decode_lines(lines)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            pass
    return [codec.loads(line, Event) for line in lines.split(b"\n")]


def _whole_lines(path: Path) -> Iterator[bytes]:
    left = room(path.stat().st_size)
    started: list[bytes] = []
    with path.open("rb") as file, zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True) as stream:
        while chunk := stream.read(_CHUNK):
            if (left := left - len(chunk)) < 0:
                raise refusal(f"{path} unpacks to over {MOST_EXPANSION} times its size")
            lines, ended, rest = chunk.rpartition(b"\n")
            if ended:
                yield b"".join((*started, lines))
                started.clear()
            started.append(rest)
            if sum(map(len, started)) > MOST_LINE_BYTES:
                raise refusal(f"{path} has an event of over {MOST_LINE_BYTES >> 20} MiB")
