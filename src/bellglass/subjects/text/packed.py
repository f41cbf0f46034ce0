"""Archives, Office files and PDFs, opened in a child process: their parsers can be made to hang or to fill memory."""

import io
import json
import pickle
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import IO

from bellglass.subjects.text.files import is_packed, is_pdf, is_zip, read_file
from bellglass.subjects.text.piece import MAX_TEXT, TOO_MUCH, Piece

MAX_SECONDS = 60
MAX_UNPACKED = 128 << 20
MAX_MEMBERS = 10_000
MAX_DEPTH = 4
_MAX_MEMORY = 2 << 30


def read_packed(files: Sequence[tuple[str, bytes]]) -> Iterator[tuple[int, Piece]]:
    """Yield the text in some named files, each piece with the index of its file."""
    command, why = [sys.executable, "-P", "-m", __name__], "its reader crashed"
    try:
        output = subprocess.run(
            command, input=pickle.dumps(files), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, timeout=MAX_SECONDS
        ).stdout
    except subprocess.TimeoutExpired as late:
        output, why = late.stdout or b"", f"it was not read within {MAX_SECONDS} seconds"
    done = 0
    for line in output.split(b"\n")[:-1]:
        if fields := json.loads(line):
            yield done, Piece(*fields)
        else:
            done += 1
    for index in range(done, len(files)):
        yield index, Piece(problem=why)


class _RefusedError(Exception):
    """Its message says why a file is not read."""


class _Unpacker:
    def __init__(self) -> None:
        self._room, self._members = MAX_UNPACKED, MAX_MEMBERS

    def open(self, name: str, data: bytes, depth: int = 0) -> Iterator[Piece]:
        if depth > MAX_DEPTH:
            yield Piece(problem=f"it is packed more than {MAX_DEPTH} deep")
        else:
            yield from _guarded(self._contents(name, data, depth + 1))

    def _contents(self, name: str, data: bytes, depth: int) -> Iterator[Piece]:
        if is_pdf(data):
            from bellglass.subjects.text.pdf import read_pdf

            yield from read_pdf(data, lambda name, data: self._member(name, lambda: io.BytesIO(data), depth))
        elif data.startswith(b"\x89PNG"):
            yield Piece("\n\n".join(self._png_texts(data)), part="metadata")
        elif data[257:262] == b"ustar":
            yield from self._tar(data, depth)
        elif opener := _decompressor(data):
            inner = name.replace(".tgz", ".tar.gz").rpartition(".")[0]
            yield from self._file(inner, self._take(opener(io.BytesIO(data))), depth)
            if is_zip(data):  # A fault is no problem here: it may be a zip that this holds, cut into blocks.
                yield from (piece for piece in _guarded(self._zip(data, depth)) if piece.text)
            return
        if is_zip(data):
            yield from self._zip(data, depth)

    def _file(self, name: str, data: bytes, depth: int) -> Iterator[Piece]:
        yield from read_file(name, data)
        if is_packed(data):
            yield from self.open(name, data, depth)

    def _member(self, name: str, opened: Callable[[], IO[bytes]], depth: int) -> Iterator[Piece]:
        def pieces() -> Iterator[Piece]:
            yield from self._file(name, self._take(opened()), depth)

        return (piece.within(name[-200:]) for piece in _guarded(pieces()))

    def _take(self, file: IO[bytes]) -> bytes:
        with file:
            data = file.read(self._room + 1)
        self._room = max(self._room - len(data), -1)
        if self._room < 0:
            raise _RefusedError(f"it comes after the first {MAX_UNPACKED >> 20} MiB that were unpacked")
        return data

    def _count(self, members: int) -> None:
        self._members -= members
        if self._members < 0:
            raise _RefusedError(f"it comes after the first {MAX_MEMBERS} packed files")

    def _zip(self, data: bytes, depth: int) -> Iterator[Piece]:
        import zipfile

        from bellglass.subjects.text.office import is_office, is_xml, read_office

        def opened(entry: zipfile.ZipInfo) -> IO[bytes]:
            if entry.flag_bits & 1:
                raise _RefusedError("it is encrypted")
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise _RefusedError("it uses a compression other than deflate")  # zipfile would not bound its memory
            return archive.open(entry)

        self._count(data.count(b"PK\x01\x02"))
        archive = zipfile.ZipFile(io.BytesIO(data))
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        parts = {entry.filename: entry for entry in entries if is_xml(entry.filename)}
        parts = parts if is_office(archive.namelist()) else {}
        yield Piece(archive.comment.decode(errors="ignore"), part="comment")
        yield from _guarded(read_office((name, self._take(opened(entry))) for name, entry in parts.items()))
        for entry in entries:
            if parts.get(entry.filename) is not entry:
                yield from self._member(entry.filename, partial(opened, entry), depth)

    def _tar(self, data: bytes, depth: int) -> Iterator[Piece]:
        import tarfile

        # With `ignore_zeros`, a file that only claims to be one would pass for an empty archive.
        tarfile.TarInfo.frombuf(data[: tarfile.BLOCKSIZE], "utf-8", "surrogateescape")
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:", ignore_zeros=True) as archive:

            def opened(entry: tarfile.TarInfo) -> IO[bytes]:
                return archive.extractfile(entry) or io.BytesIO()

            for entry in archive:
                self._count(1)
                if entry.isfile():
                    yield from self._member(entry.name, partial(opened, entry), depth)

    def _png_texts(self, data: bytes) -> Iterator[str]:
        """Only the compressed chunks: the others were read as the file's strings."""
        at = 8
        while at < len(data):
            size, kind = int.from_bytes(data[at : at + 4]), data[at + 4 : at + 8]
            body = data[at + 8 : at + 8 + size].partition(b"\0")[2]
            if kind == b"zTXt" or (kind == b"iTXt" and body.startswith(b"\1")):
                packed = body[1:] if kind == b"zTXt" else body[2:].split(b"\0", 2)[-1]
                inflated = zlib.decompressobj().decompress(packed, self._room + 2)
                yield self._take(io.BytesIO(inflated)).decode(errors="ignore")
            at += 12 + size


def _decompressor(data: bytes) -> Callable[[IO[bytes]], IO[bytes]] | None:
    modules = {b"\x1f\x8b": "gzip", b"BZ": "bz2", b"\xfd7": "lzma", b"\x28\xb5": "zstandard"}
    return import_module(modules[data[:2]]).open if data[:2] in modules else None


def _guarded(pieces: Iterator[Piece]) -> Iterator[Piece]:
    try:
        yield from pieces
    except _RefusedError as error:
        yield Piece(problem=str(error))
    except MemoryError:
        yield Piece(problem="reading it takes too much memory")
    except Exception as error:  # On damaged input these parsers raise nearly anything.
        yield Piece(problem=f"it is damaged: {str(error)[:100] or type(error).__name__}")


def _serve() -> None:
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):  # macOS refuses, and leaves the limits on size and time
            resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY, _MAX_MEMORY))
        with suppress(ValueError, OSError):  # in case the parent is killed
            resource.setrlimit(resource.RLIMIT_CPU, (2 * MAX_SECONDS, 2 * MAX_SECONDS))
    unpacker, room = _Unpacker(), MAX_TEXT
    for name, data in pickle.load(sys.stdin.buffer):
        for piece in unpacker.open(name, data):
            if len(piece.text) > room:
                print(json.dumps(Piece(part=piece.part, problem=TOO_MUCH)))
                piece = piece._replace(text=piece.text[:room])
            room -= len(piece.text)
            print(json.dumps(piece), flush=True)
        print("[]", flush=True)


if __name__ == "__main__":
    _serve()
