"""Compressed data and archives, opened wherever they start in a buffer and only as far as a limit."""

import bz2
import lzma
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import brotli
import zstandard

_STEP = 1 << 14
_SLACK = 16
_PROBE = 20
"""No stream that holds a secret is this short, and most noise has failed by then."""
_MOST_RATIO = 100
_MAX_DECODER_MEMORY = 128 << 20
_MAGIC = {
    "gzip": re.compile(rb"\x1f\x8b\x08"),
    "zlib": re.compile(rb"\x78[\x01\x5e\x9c\xda]"),
    "bzip2": re.compile(rb"BZh[1-9]1AY&SY"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "lzma": re.compile(rb"\x5d\x00\x00[\x00-\xff]{2}\xff{8}"),
    "lzma2": re.compile(rb"\x5d\x00(?<=[\xe0-\xff][\x00-\xff]{6})"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd"),
    "zip": re.compile(rb"PK\x03\x04[\x0a-\x3f][\x00-\x03]"),
}
_CIPHERTEXT = {
    "OpenSSL": re.compile(rb"Salted__[\x00-\x7f]{0,23}[\x80-\xff]"),
    "OpenPGP": re.compile(rb"\x8c\x0d\x04[\x07-\x09]\x03[\x02\x08\x0a]"),
    "age": re.compile(rb"age-encryption\.org/v1\n-> \S+ [A-Za-z0-9+/]{6}"),
}
_BEFORE_MAGIC = {"lzma2": 5}
# Where a part of a multipart body starts, and a member of a tar file.
_PART_START = re.compile(rb"\r\n\r\n(?=[\x00-\xff]{0,24}[\x80-\xff])")
_MEMBER_START = re.compile(rb"ustar[\x00-\xff]{250}")
_ZIP_HEADER = struct.Struct("<6xHH16xHH")
_ZIP_METHODS = {8: "deflate", 12: "bzip2", 14: "zip-lzma", 93: "zstd"}
_RAW_LZMA = {"lzma1": lzma.FILTER_LZMA1, "lzma2": lzma.FILTER_LZMA2}
_ZLIB_WINDOWS = {"gzip": 31, "zlib": 15, "deflate": -15}


class Unpacked(NamedTuple):
    format: str
    data: bytes = b""
    read: int = 0
    """How many bytes were looked at. A stream can take many and give none."""
    whole: bool = False
    """The stream ended properly, after `read` bytes."""
    problem: str = ""
    """Why some of the content is not in `data`."""
    start: int = 0


def unpack(data: bytes, room: Callable[[], int]) -> Iterator[Unpacked]:
    """Yield the content of each compressed stream, up to `room()` bytes of it.

    Streams are found by their first bytes, so multipart bodies, tar files and unknown framings need no parser, and
    a stream that is cut short still gives its beginning.
    """
    view = memoryview(data)
    yield from unpack_unmarked(view, room)
    for pattern in (_PART_START, _MEMBER_START):
        for part in pattern.finditer(data):
            yield Unpacked("part")  # Empty, but it lets the caller count the try.
            yield from (one._replace(start=part.end()) for one in unpack_unmarked(view[part.end() :], room))
    for name, sign in _CIPHERTEXT.items():
        if sign.search(data):
            yield Unpacked(name, problem=f"it holds data that is encrypted with {name}")
    for name, magic in _MAGIC.items():
        position = 0
        while found := magic.search(data, position):
            start = found.start() - _BEFORE_MAGIC.get(name, 0)
            rest = view[start:]
            unpacked = _zip_member(rest, room()) if name == "zip" else _inflate(name, name, rest, room())
            yield unpacked._replace(start=start)
            position = max(start + unpacked.read if unpacked.whole else 0, found.start() + 1)


def unpack_unmarked(view: memoryview, room: Callable[[], int]) -> Iterator[Unpacked]:
    """Try the formats that have no first bytes to go by, on a stream that starts where `view` does."""
    if len(view) <= _PROBE:
        return
    tries = [_brotli(view, room()), _inflate("deflate", "deflate", view, room())]
    if view[0] & 0x8F == 8 and view[0] != 0x78 and int.from_bytes(view[:2]) % 31 == 0:
        tries.append(_inflate("zlib", "zlib", view, room()))  # With a small window.
    if view[0] == 0 and view[1]:
        tries.append(_inflate("lzma", "lzma1", view, room()))
    for tried in tries:
        # Much noise is valid for a while. The real thing ends properly, or lasts as long as the buffer does.
        cut_short = tried.read >= len(view) - _SLACK and tried.read < len(tried.data) < tried.read * _MOST_RATIO
        if tried.problem or cut_short or (tried.whole and tried.read > _PROBE // 2):
            yield tried
        elif tried.read > _STEP or len(tried.data) > _STEP:
            yield Unpacked(tried.format, read=tried.read + len(tried.data))


def _brotli(view: memoryview, most: int, careful_from: int | None = None) -> Unpacked:
    decoder = brotli.Decompressor()
    content = bytearray()
    start = end = 0
    try:
        while end < len(view) and len(content) <= most and not decoder.is_finished():
            careful = careful_from is not None and end >= careful_from
            start, end = end, end + (1 if careful else min(max(end, _PROBE), 1024))
            content += decoder.process(view[start:end], output_buffer_limit=_STEP)
            while len(content) <= most and (piece := decoder.process(b"", output_buffer_limit=_STEP)):
                content += piece
    except brotli.error:
        # The decoder takes bytes after the stream's end for damage, so the last piece is given again byte by byte.
        if start and careful_from is None:
            return _brotli(view, most, start)
        return Unpacked("brotli", bytes(content), start)
    problem = "brotli data unpacks to more than can be searched" if len(content) > most else ""
    return Unpacked("brotli", bytes(content), min(end, len(view)), decoder.is_finished(), problem)


def _zip_member(view: memoryview, most: int) -> Unpacked:
    if len(view) < _ZIP_HEADER.size:
        return Unpacked("zip")
    flags, method, name_length, extra_length = _ZIP_HEADER.unpack_from(view)
    if flags & 1:
        return Unpacked("zip", problem="a zip archive is encrypted")
    if method not in _ZIP_METHODS:
        return Unpacked("zip", problem=f"a zip archive uses compression method {method}" if method else "")
    header = _ZIP_HEADER.size + name_length + extra_length
    member = _inflate("zip", _ZIP_METHODS[method], view[header:], most)
    return member._replace(read=header + member.read)


def _inflate(name: str, method: str, view: memoryview, most: int) -> Unpacked:
    content = bytearray()
    source = _Source(view)
    whole, problem = False, ""
    try:
        if method == "zstd":
            zstd: Any = zstandard.ZstdDecompressor(max_window_size=_MAX_DECODER_MEMORY)
            reader = zstd.stream_reader(source, closefd=False)
            while len(content) <= most and (piece := reader.read(_STEP)):
                content += piece
        else:
            decoder = _decoder(method, source)
            while len(content) <= most and not decoder.eof and (piece := source.read()):
                content += decoder.decompress(piece, most + 1 - len(content))
            if whole := decoder.eof:
                source.position -= len(decoder.unused_data)
    except (zlib.error, lzma.LZMAError, zstandard.ZstdError, OSError, EOFError) as error:
        if "memory" in str(error).lower():
            problem = f"{name} data needs too much memory to open"
    if len(content) > most:
        problem = f"{name} data unpacks to more than can be searched"
    return Unpacked(name, bytes(content), source.position, whole, problem)


class _Source:
    """Gives a decoder little at a time. It drops the output of a call that fails, so damage must cost only a little."""

    def __init__(self, view: memoryview) -> None:
        self._view = view
        self.position = 0

    def read(self, most: int = _STEP) -> bytes:
        piece = self._view[self.position : self.position + min(most, 64 if self.position < _STEP else 1024)]
        self.position += len(piece)
        return bytes(piece)


def _decoder(method: str, source: _Source) -> Any:
    if method in _ZLIB_WINDOWS:
        return zlib.decompressobj(_ZLIB_WINDOWS[method])
    if method == "bzip2":
        return bz2.BZ2Decompressor()
    if method in _RAW_LZMA:
        return lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[{"id": _RAW_LZMA[method]}])
    decoder = lzma.LZMADecompressor(memlimit=_MAX_DECODER_MEMORY)
    if method == "zip-lzma":
        # Zip leaves out the size that the stand-alone format has after its five property bytes.
        decoder.decompress(source.read(9)[4:] + b"\xff" * 8)
    return decoder
