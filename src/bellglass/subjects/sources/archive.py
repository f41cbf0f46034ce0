"""A zip or tar archive, unpacked without trusting it."""

import bz2
import gzip
import io
import lzma
import os
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import zstandard

from bellglass.errors import BellglassError
from bellglass.record.run import TAR_SUFFIXES
from bellglass.subjects.sources.tree import Entry, check_size, escaping, write_tree

_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, zstandard.ZstdError),
    *(EOFError, ValueError, NotImplementedError, OSError, RecursionError),
)
_COMPRESSIONS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstandard.open,
    b"": partial(open, mode="rb"),
}


def unpack(archive: Path, into: Path, source: str = "") -> None:
    """Unpack into a new folder. The whole archive is refused if any entry would land outside it.

    Errors call it `source`, if the user knows it by another name than its path.
    """
    source = source or str(archive)
    form, read = ("tar", _tar_entries) if archive.name.lower().endswith(TAR_SUFFIXES) else ("zip", _zip_entries)
    try:
        with read(archive, source) as entries:
            for name in write_tree(source, entries, into):
                raise escaping(source, name)
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or error
        raise BellglassError(f"{source} is not a readable {form} archive: {reason}", "Get or pack it again") from None


def unpack_folder(archive: Path, into: Path, source: str) -> Path:
    """Unpack a package or a release, without the one folder that may wrap it, which is often named for its version."""
    unpack(archive, top := into.with_name(f"{into.name}.unpacked"), source)
    inner = list(top.iterdir())
    wrapped = len(inner) == 1 and inner[0].is_dir() and not inner[0].name.startswith(".")
    # A link is only known to stay inside from where it was unpacked.
    if any(path.is_symlink() for path in top.rglob("*")):
        return inner[0] if wrapped else top
    return (inner[0] if wrapped else top).rename(into)


@contextmanager
def _zip_entries(archive: Path, source: str) -> Iterator[list[Entry]]:
    with zipfile.ZipFile(archive) as opened:
        yield [_zip_entry(opened, info, source) for info in opened.infolist()]


def _zip_entry(opened: zipfile.ZipFile, info: zipfile.ZipInfo, source: str) -> Entry:
    if info.flag_bits & 1:
        raise BellglassError(f"{source} is encrypted", "Unpack it yourself, and vet the folder")
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile inflates the other methods with no bound on memory.
        raise BellglassError(f"{source} uses a compression other than deflate", "Unpack it, and vet the folder")
    name, mode = info.filename.replace("\\", "/"), info.external_attr >> 16  # as Windows PowerShell writes them
    content = partial(opened.open, info)  # zipfile stops at an entry's declared size
    if name.endswith("/"):
        return Entry(name, "folder", 0, content)
    return Entry(name, "link" if stat.S_ISLNK(mode) else "program" if mode & 0o100 else "file", info.file_size, content)


@contextmanager
def _tar_entries(archive: Path, source: str) -> Iterator[list[Entry]]:
    with archive.open("rb") as file:
        start = file.read(8)
    opener = next(one for mark, one in _COMPRESSIONS.items() if start.startswith(mark))
    # Inflated first and with a bound, since tarfile holds a header of any length in memory.
    with opener(archive) as packed, tempfile.TemporaryFile() as plain:
        while chunk := packed.read(1 << 20):
            plain.write(chunk)
            check_size(source, 0, plain.tell())
        plain.seek(0)
        # Some installers read on past an end mark, so what follows one is vetted too.
        with tarfile.open(fileobj=plain, mode="r:", ignore_zeros=True) as opened:
            entries = []
            for member in opened:
                entries.append(_tar_entry(opened, member, source))
                check_size(source, len(entries), 0)
            if not entries:
                raise tarfile.ReadError("it has no entry")
            yield entries


def _tar_entry(opened: tarfile.TarFile, member: tarfile.TarInfo, source: str) -> Entry:
    if member.isdir() or member.issym():
        kind = "folder" if member.isdir() else "link"
        return Entry(member.name, kind, 0, partial(io.BytesIO, os.fsencode(member.linkname)))  # type: ignore[arg-type]
    content = member
    if member.islnk():  # becomes a copy
        try:
            content = opened.getmember(member.linkname)
        except KeyError:
            raise escaping(source, member.name) from None
    if not content.isreg():
        raise BellglassError(f"{source} holds a device or a pipe: {member.name[:200]}", "Do not install it")

    def read() -> IO[bytes]:
        return opened.extractfile(content) or io.BytesIO()

    return Entry(member.name, "program" if member.mode & 0o100 else "file", content.size, read)
