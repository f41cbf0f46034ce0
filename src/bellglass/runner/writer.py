"""Writing a record: its raw captures first, then its events, and `run.json` last."""

import platform
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bellglass.hosts import origin
from bellglass.loading.load import load
from bellglass.record import codec
from bellglass.record.event import Event
from bellglass.record.eventfile import write_events
from bellglass.record.plan import amendment
from bellglass.record.record import AMENDMENTS, EVENTS, PLAN, RUN, Record, file_names, seal, sha256
from bellglass.record.run import Gap, Run
from bellglass.record.sections.section import Section, stored
from bellglass.record.settings import StoredSpec
from bellglass.record.store import new_folder, sync_tree, write_atomically
from bellglass.runner.packing import pack_files
from bellglass.spec.spec import Spec
from bellglass.version import __version__

VERSIONS = {"bellglass": __version__, "python": platform.python_version()}
_OUTLINED_LEVELS = 2


class RecordWriter:
    """Fills a folder from `new_folder`. Raw captures go straight into `raw`."""

    def __init__(self, folder: Path, events: int = 0) -> None:
        self.folder = folder
        self.raw = folder / "raw"
        self.raw.mkdir(exist_ok=True)
        (folder / "files").mkdir(exist_ok=True)
        self._events = events
        self._planned: Run | None = None
        self._amended_bytes = 0

    def write_plan(self, run: Run) -> None:
        """Store what a killed run would be known by. A value of `run` must not be changed in place afterwards."""
        if self._planned is None:
            write_atomically(self.folder / PLAN, codec.dumps(run))
        else:
            line = amendment(self._planned, run)
            with (self.folder / AMENDMENTS).open("ab") as file:
                if file.tell() > self._amended_bytes:  # A full disk left a part of a line.
                    file.truncate(self._amended_bytes)
                file.write(line)
            self._amended_bytes += len(line)
        self._planned = run

    def write_events(self, events: Iterable[Event]) -> None:
        self._events = write_events(self.folder / EVENTS, events, len(self._planned.steps) if self._planned else 1)

    def finish(self, run: Run) -> Record:
        pack_files(self.folder, len(run.steps))
        hashes = {name: sha256(self.folder / name) for name in sorted(file_names(self.folder)) if name != RUN}
        # Before `run.json`, which must never reach the disk without the files that it vouches for.
        sync_tree(self.folder)
        return _seal(self.folder, replace(run, events=self._events, hashes=hashes))


def _seal(folder: Path, run: Run) -> Record:
    data: dict[str, object] = codec.loads(codec.dumps(replace(run, seal="")))
    write_atomically(folder / RUN, _outline({**data, "seal": seal(data)}) + b"\n", durable=True)
    return load(folder)


def _outline(value: object, depth: int = 0) -> bytes:
    """Encode with a line for each key, and for each item of its value. Indenting all levels doubles the size."""
    if depth == _OUTLINED_LEVELS or not value or not isinstance(value, dict | list):
        return codec.dumps(value)
    if isinstance(value, dict):
        brackets, items = b"{}", (b"%b: %b" % (codec.dumps(key), _outline(value[key], depth + 1)) for key in value)
    else:
        brackets, items = b"[]", (_outline(item, depth + 1) for item in value)
    start = b"\n" + b"  " * depth
    return brackets[:1] + b",".join(start + b"  " + item for item in items) + start + brackets[1:]


def add_section(record: Record, section: Section) -> Record:
    """Seal a record that was just made again, with a section that has no files."""
    return _seal(record.path, replace(record.run, sections=record.run.sections | stored(section)))


def add_gap(record: Record, gap: Gap) -> Record:
    """Seal a record that was just made again, with a gap that comes before its others."""
    return _seal(record.path, replace(record.run, gaps=(gap, *record.run.gaps)))


def record_without_run(spec: Spec, out: Path | None, section: Section) -> Record:
    """Write the record of a subject of which nothing could be run. `section` says why."""
    writer = RecordWriter(new_folder(out))
    writer.write_events(())
    return writer.finish(Run(spec=stored_spec(spec), ending="unstarted", sections=stored(section), versions=VERSIONS))


def add_model_section(record: Record, section: Section, spec: Spec) -> Record:
    """Seal a record again with what the spec's model added to it, files included."""
    run, named = record.run, stored_spec(spec)
    kept = run.spec.copy()
    kept["model"], kept["base_url"] = named["model"], named["base_url"]
    return RecordWriter(record.path, run.events).finish(
        replace(run, spec=kept, sections=run.sections | stored(section))
    )


def stored_spec(spec: Spec) -> StoredSpec:
    """Return a spec as a record holds it. A model's address may hold a token, so only its origin is kept."""
    kept: StoredSpec = msgspec.to_builtins(replace(spec, base_url=spec.base_url and origin(spec.base_url)))
    return kept
