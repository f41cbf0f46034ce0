"""New folders, and files that are written whole or not at all."""

import os
import re
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from bellglass.errors import BellglassError

RUNS_FOLDER = Path("bellglass-runs")
_SYNCS_AT_ONCE = 16
_NOT_ON_WINDOWS = r'(?is)[<>:"|?*\x00-\x1f]|[. ]\Z|\A(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[\d¹²³]) *(?:\.|\Z)'


def windows_forbids(name: str) -> bool:
    """Say whether Windows would refuse a file's name, or take it for a device, a drive, a stream or another name."""
    return bool(re.search(_NOT_ON_WINDOWS, name))


def new_folder(out: Path | None, label: str = "run") -> Path:
    """Create `out`, or by default a new folder under `./bellglass-runs`. Nothing is ever overwritten."""
    folder = out or RUNS_FOLDER / f"{time.strftime('%Y%m%d-%H%M%S')}-{label}-{os.urandom(2).hex()}"
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        raise BellglassError(f"{folder} already exists, and is never overwritten", "Choose a new folder") from None
    except OSError as error:
        raise BellglassError(f"Cannot create {folder}: {error.strerror}", "Choose another folder") from None
    return folder


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[IO[bytes]]:
    """Give a file that takes the place of `path` once it is whole, and, if `durable`, on the disk."""
    # Runs side by side may write one file of the cache.
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        if durable:
            sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Replace a file whole or not at all. If `durable`, that holds through a power cut too."""
    with replacing(path, durable=durable) as file:
        file.write(data)
    if durable:
        sync(path.parent)
        sync(path.absolute().parent.parent)


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    if sys.platform == "win32" and path.is_dir():
        return  # Windows cannot open a folder.
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_tree(folder: Path) -> None:
    paths = [Path(parent, name) for parent, _, names in os.walk(folder) for name in ("", *names)]
    # Calls that wait together share one flush of the disk's cache.
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
        list(pool.map(sync, paths))
