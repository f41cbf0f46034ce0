"""Many files as one `.tar.zst`, which `tar` unpacks, and of which any part can be read without the rest.

The archive is cut into Zstandard frames. A last, skippable frame holds an `_Index`, compressed, and then its length.
"""

import io
import os
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import msgspec
import zstandard

from bellglass.record import codec
from bellglass.record.expansion import LEVEL, MOST_EXPANSION, WINDOW_BITS, compressor, pad, refusal, room, skippable

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

FRAME_BYTES = 1 << WINDOW_BITS
MOST_INDEX_BYTES = 64 << 20
_TAR_BLOCK = 512
_LENGTH_BYTES = 4
_Bytes = Annotated[int, msgspec.Meta(ge=0)]


class _Index(msgspec.Struct):
    frames: list[tuple[_Bytes, _Bytes, _Bytes]]
    """Where each starts in the tar archive, and its offset and length in the file."""
    files: dict[str, tuple[_Bytes, _Bytes]]
    """The offset and length of each file's content in the tar archive."""


class _Frames:
    def __init__(self, file: IO[bytes], steps: int) -> None:
        self._file, self._compress = file, compressor(steps).compress
        self._pending = bytearray()
        self.size = 0
        self.places: list[tuple[int, int, int]] = []

    def write(self, data: bytes) -> None:
        if len(self._pending) + len(data) > FRAME_BYTES:
            self.end_frame()
        self._pending += data
        self.size += len(data)

    def end_frame(self) -> None:
        if self._pending:
            frame = self._compress(self._pending)
            self.places.append((self.size - len(self._pending), self._file.tell(), len(frame)))
            self._file.write(frame)
            self._pending.clear()


def write_pack(file: IO[bytes], folder: Path, groups: Iterable[Iterable[str]], steps: int = 1) -> None:
    """Pack the named files of `folder`. Groups share no frame, so reading one never unpacks another."""
    import tarfile

    frames, files = _Frames(file, steps), {}
    for names in groups:
        frames.end_frame()
        for name in names:
            with (folder / name).open("rb", buffering=0) as source:
                status, entry = os.fstat(source.fileno()), tarfile.TarInfo(name)
                entry.size, entry.mtime = status.st_size, int(status.st_mtime)
                frames.write(entry.tobuf(tarfile.GNU_FORMAT))
                files[name], left = (frames.size, entry.size), entry.size
                while left and (chunk := source.read(min(left, FRAME_BYTES // 32))):
                    frames.write(chunk)
                    left -= len(chunk)
                if left or source.read(1):
                    raise OSError(f"{name} changed while it was packed")
            frames.write(bytes(-entry.size % _TAR_BLOCK))
    frames.write(bytes(2 * _TAR_BLOCK))
    frames.end_frame()
    index = codec.dumps(_Index(frames.places, files))
    if len(index) > min(MOST_INDEX_BYTES, codec.MOST_TOKENS):
        raise OSError("there are too many files to pack")
    if frames.size + len(index) > room(file.tell()):
        pad(file, frames.size + len(index))
    index = zstandard.compress(index, LEVEL)
    file.write(skippable(index + len(index).to_bytes(_LENGTH_BYTES, "little")))


@dataclass(frozen=True)
class _Pack:
    """One state of a pack on the disk, as the key of what is remembered of it."""

    path: Path
    size: int
    stamp: tuple[int, int]


class _Member(io.RawIOBase):
    """A packed file. It ends where the pack is damaged."""

    def __init__(self, pack: _Pack, frames: list[tuple[int, int, int]], start: int, size: int) -> None:
        self._pack, self._frames, self._start, self._size = pack, frames, start, size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        at, view = self._start + self._position, memoryview(buffer)
        number = bisect_right(self._frames, at, key=lambda frame: frame[0]) - 1
        if number < 0 or self._position >= self._size:
            return 0
        start, offset, length = self._frames[number]
        data = memoryview(_frame(self._pack, offset, length))[at - start :][: self._size - self._position][: len(view)]
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


def open_packed(path: Path, name: str) -> IO[bytes] | None:
    """Open a file of the pack at `path`, if it has one by that name."""
    status = path.stat()
    pack = _Pack(path, status.st_size, (status.st_ino, status.st_ctime_ns))
    index = _index(pack)
    return io.BufferedReader(_Member(pack, index.frames, *index.files[name]), 1 << 16) if name in index.files else None


@lru_cache(4)
def _index(pack: _Pack) -> _Index:
    end = pack.size - _LENGTH_BYTES
    length = int.from_bytes(_read(pack, end, _LENGTH_BYTES), "little")
    data = _unpack(pack, end - length, length, min(MOST_INDEX_BYTES, room(pack.size)))
    try:
        index: _Index = codec.loads(data, _Index)
    except ValueError:
        return _Index([], {})
    # Files may claim the same bytes, so it is their sum that counts.
    if sum(size for _, size in index.files.values()) > room(pack.size):
        raise refusal(f"{pack.path} unpacks to over {MOST_EXPANSION} times its size")
    return index


@lru_cache(4)
def _frame(pack: _Pack, offset: int, length: int) -> bytes:
    return _unpack(pack, offset, length, FRAME_BYTES)


def _unpack(pack: _Pack, offset: int, length: int, most: int) -> bytes:
    """Return the content of a frame, or nothing if it is damaged."""
    frame = _read(pack, offset, min(length, 2 * most))
    try:
        # A frame that does not state its size is refused by `decompress`, and none may hold more than it states.
        if zstandard.frame_content_size(frame) > most:
            raise refusal(f"{pack.path} has a part that unpacks to over {most >> 20} MiB")
        return zstandard.ZstdDecompressor().decompress(frame)
    except zstandard.ZstdError:
        return b""


def _read(pack: _Pack, offset: int, length: int) -> bytes:
    if not 0 <= offset <= offset + length <= pack.size:
        return b""
    with pack.path.open("rb") as file:
        file.seek(offset)
        return file.read(length)
