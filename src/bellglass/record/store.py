"""Writing a record: a new folder, with `run.json` last."""

import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from bellglass.errors import BellglassError
from bellglass.record import codec
from bellglass.record.event import Event
from bellglass.record.eventfile import write_events
from bellglass.record.record import EVENTS, PLAN, RUN, Record, file_names, load, seal, sha256
from bellglass.record.run import Run

RUNS_FOLDER = Path("bellglass-runs")
_SYNCS_AT_ONCE = 16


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


def write_atomically(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Replace a file whole or not at all. If `durable`, that holds through a power cut too."""
    # Runs side by side may write one file of the cache.
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        partial.write_bytes(data)
        if durable:
            sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        sync(path.parent)
        sync(path.absolute().parent.parent)


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    if os.name == "nt" and path.is_dir():
        return  # Windows cannot open a folder.
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_tree(folder: Path) -> None:
    paths = [Path(parent, name) for parent, _, names in os.walk(folder) for name in ("", *names)]
    # Calls that wait together share one flush of the disk's cache.
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
        list(pool.map(sync, paths))


class RecordWriter:
    """Fills a folder from `new_folder`. Raw captures go straight into `raw`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.raw = folder / "raw"
        self.raw.mkdir(exist_ok=True)
        (folder / "files").mkdir(exist_ok=True)
        self._events = 0

    def write_plan(self, run: Run) -> None:
        write_atomically(self.folder / PLAN, codec.dumps(run))

    def write_events(self, events: Iterable[Event]) -> None:
        self._events = write_events(self.folder / EVENTS, events)

    def finish(self, run: Run) -> Record:
        hashes = {name: sha256(self.folder / name) for name in sorted(file_names(self.folder))}
        data: dict[str, object] = codec.loads(
            codec.dumps(msgspec.structs.replace(run, events=self._events, hashes=hashes))
        )
        # Before `run.json`, which must never reach the disk without the files that it vouches for.
        sync_tree(self.folder)
        write_atomically(self.folder / RUN, codec.dumps({**data, "seal": seal(data)}, indent=2) + b"\n", durable=True)
        return load(self.folder)
