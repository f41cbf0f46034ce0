"""Writing the files of an archive or a commit into a folder, without trusting their names or sizes."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from bellglass.errors import BellglassError
from bellglass.record.store import windows_forbids
from bellglass.subjects.sources import limits


@dataclass(frozen=True)
class Entry:
    name: str
    kind: Literal["file", "program", "folder", "link"]
    size: int
    open: Callable[[], IO[bytes]]
    """Gives at most `size` bytes: the content, or where a link leads."""


def check_size(source: str, files: int, size: int) -> None:
    if files > limits.MAX_FILES or size > limits.MAX_BYTES:
        cause = f"{source} is too large: it may unpack to {limits.MAX_FILES} files and {limits.MAX_BYTES >> 20} MiB"
        raise BellglassError(cause, "Vet one folder of it")


def write_tree(source: str, entries: Sequence[Entry], into: Path) -> dict[str, str]:
    """Fill a new folder. Return the links that lead out of it, which are not kept, each with its target."""
    check_size(source, len(entries), sum(entry.size for entry in entries))
    places = [(entry, into.joinpath(*_parts(source, entry.name))) for entry in entries]
    into.mkdir(parents=True)
    try:
        # Links come last, so that no file is written through one.
        for entry, place in sorted(places, key=lambda pair: pair[0].kind == "link"):
            _write(source, entry, place, into)
    except (FileExistsError, NotADirectoryError):
        raise BellglassError(f"{source} has two entries for one path", "Ask its author to remove one") from None
    links = [(entry, place) for entry, place in places if entry.kind == "link"]
    outward: dict[str, str] = {}
    # Taking one link away changes where another that passes through it leads.
    while found := [pair for pair in links if not Path(os.path.realpath(pair[1])).is_relative_to(into.resolve())]:
        for entry, place in found:
            outward[entry.name] = os.readlink(place)
            place.unlink()
        links = [pair for pair in links if pair[0].name not in outward]
    return outward


def escaping(source: str, name: str) -> BellglassError:
    return BellglassError(f"{source} has an entry that escapes its folder: {name[:200]}", "Do not install it")


def _parts(source: str, name: str) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if re.match(r"/|[A-Za-z]:", name) or ".." in re.split(r"[/\\]", name):
        raise escaping(source, name)
    if sys.platform == "win32" and any(windows_forbids(part) or "\\" in part for part in parts):
        cause = f"{source} has an entry whose name Windows forbids: {name[:200]}"
        raise BellglassError(cause, "Vet it on Linux or macOS")
    if len(parts) > limits.MAX_DEPTH:
        raise BellglassError(f"{source} has folders more than {limits.MAX_DEPTH} deep", "Vet one folder of it")
    return parts


def _write(source: str, entry: Entry, place: Path, into: Path) -> None:
    if entry.kind == "folder":
        place.mkdir(parents=True, exist_ok=True)
        return
    if entry.kind == "link" and (
        place == into or Path(os.path.realpath(place.parent)) != into.resolve() / place.parent.relative_to(into)
    ):
        raise escaping(source, entry.name)
    place.parent.mkdir(parents=True, exist_ok=True)
    with entry.open() as content:
        if entry.kind == "link":
            place.symlink_to(os.fsdecode(content.read(4096)))
            return
        with place.open("xb") as file:
            shutil.copyfileobj(content, file)
    place.chmod(0o755 if entry.kind == "program" else 0o644)
