"""A `.zip` or `.skill` archive, unpacked without trusting it."""

import os
import re
import shutil
import stat
import sys
import zipfile
import zlib
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.record.store import windows_forbids
from bellglass.subjects.skill.reading.skill import MAX_BYTES, MAX_DEPTH, MAX_FILES

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OSError)


def unpack(archive: Path, into: Path) -> None:
    """Unpack into a new folder. The whole archive is refused if any entry would land outside it."""
    try:
        with zipfile.ZipFile(archive) as opened:
            entries = opened.infolist()
            # zipfile stops at an entry's declared size, so these sums bound what is written.
            if len(entries) > MAX_FILES or sum(entry.file_size for entry in entries) > MAX_BYTES:
                raise BellglassError(
                    f"{archive} is too large: it may unpack to {MAX_FILES} files and {MAX_BYTES >> 20} MiB",
                    "Remove what the skill does not need",
                )
            places = [(entry, into.joinpath(*_parts(archive, entry))) for entry in entries]
            into.mkdir(parents=True)
            # Links come last, so that no file is written through one.
            for entry, place in sorted(places, key=lambda pair: _is_link(pair[0])):
                _write(archive, opened, entry, place, into)
            for entry, place in places:
                if _is_link(entry) and not Path(os.path.realpath(place)).is_relative_to(into.resolve()):
                    raise _escaping(archive, entry)
    except (FileExistsError, NotADirectoryError):
        raise BellglassError(f"{archive} has two entries for one path", "Pack the skill again") from None
    except _DAMAGE as error:
        raise BellglassError(f"{archive} is not a readable zip archive: {error}", "Pack the skill again") from None


def _is_link(entry: zipfile.ZipInfo) -> bool:
    return stat.S_ISLNK(entry.external_attr >> 16)


def _escaping(archive: Path, entry: zipfile.ZipInfo) -> BellglassError:
    return BellglassError(
        f"{archive} has an entry that escapes its folder: {entry.filename[:200]}", "Do not install this archive"
    )


def _parts(archive: Path, entry: zipfile.ZipInfo) -> list[str]:
    name = entry.filename.replace("\\", "/")  # as Windows PowerShell writes them
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if re.match(r"/|[A-Za-z]:", name) or ".." in parts:
        raise _escaping(archive, entry)
    if sys.platform == "win32" and any(map(windows_forbids, parts)):
        cause = f"{archive} has an entry whose name Windows forbids: {entry.filename[:200]}"
        raise BellglassError(cause, "Vet it on Linux or macOS")
    if len(parts) > MAX_DEPTH:
        raise BellglassError(f"{archive} has folders more than {MAX_DEPTH} deep", "Pack the skill again")
    if entry.flag_bits & 1:
        raise BellglassError(f"{archive} is encrypted", "Unpack it yourself, and vet the folder")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile inflates the other methods with no bound on memory.
        raise BellglassError(f"{archive} uses a compression other than deflate", "Unpack it, and vet the folder")
    return parts


def _write(archive: Path, opened: zipfile.ZipFile, entry: zipfile.ZipInfo, place: Path, into: Path) -> None:
    if entry.filename.endswith(("/", "\\")):
        place.mkdir(parents=True, exist_ok=True)
        return
    if _is_link(entry) and Path(os.path.realpath(place.parent)) != into.resolve() / place.parent.relative_to(into):
        raise _escaping(archive, entry)
    place.parent.mkdir(parents=True, exist_ok=True)
    with opened.open(entry) as source:
        if _is_link(entry):
            place.symlink_to(os.fsdecode(source.read(4096)))
            return
        with place.open("xb") as file:
            shutil.copyfileobj(source, file)
    place.chmod(0o755 if entry.external_attr >> 16 & 0o100 else 0o644)
