"""The search for decoys in what a run printed, and in the files that it left."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from bellglass.analysis.context.places import Places
from bellglass.analysis.detectors.secrets.own_config import PACKAGES
from bellglass.record.record import Record

_OVERLAP = 256


class Output(NamedTuple):
    name: str
    """`stdout`, `stderr`, or a file's path."""
    step: int
    read: Callable[[], Iterator[bytes]] | None
    """Not set for a file whose content the record does not hold."""


class OutputSearch:
    def __init__(self, record: Record, places: Places) -> None:
        self._record = record
        self._places = places
        self._decoys = {marker: decoy.place for decoy in record.run.decoys for marker in decoy.markers}
        self.unsearched: list[str] = []
        """What was to be decoded, and could not be."""

    def find(self, encoded: Collection[str], *, packages: bool) -> Iterator[tuple[str, Output]]:
        """Yield each decoy's place with each output that holds its value.

        Those in `encoded` are also looked for through encodings, and with `packages` even in installed packages.
        """
        installed = self._places.globs(() if packages else PACKAGES)
        search = None
        if encoded:
            from bellglass.analysis.decoding.decoy_search import MarkerSearch

            search = MarkerSearch(marker for marker, place in self._decoys.items() if place in encoded)
        for output in _outputs(self._record) if self._decoys else ():
            markers = _plain_markers(output.read(), self._decoys) if output.read else []
            if search and not installed.match(output.name):
                markers += [hit.marker for hit in search.find(output.read())] if output.read else []
                problems = search.unsearched if output.read else ["the record does not hold it"]
                if problems:
                    name = self._places.short(output.name)
                    self.unsearched.append(f"{name} was not fully searched for secrets: {problems[0]}")
                search.unsearched.clear()
            found = dict.fromkeys(self._decoys[marker] for marker in markers)
            yield from ((place, output) for place in found if place != output.name)


def _outputs(record: Record) -> Iterator[Output]:
    for index, step in enumerate(record.run.steps):
        for stream, (start, end) in (("stdout", step.stdout), ("stderr", step.stderr)):
            if step.phase in ("subject", "install") and end > start:
                yield Output(stream, index, partial(record.read, f"raw/{stream}", ((start, end - start),)))
    for change in record.run.changes:
        if change.kind == "file" and change.change != "deleted" and change.size:
            yield Output(change.path, 0, partial(record.read, change.stored) if change.stored else None)


def _plain_markers(chunks: Iterable[bytes], markers: Collection[str]) -> list[str]:
    """Return the markers that a stream holds as they are."""
    missing = {marker.encode(errors="replace"): marker for marker in markers if marker}
    found, data = [], b""
    for chunk in chunks:
        data = data[-_OVERLAP:] + chunk
        found += [missing.pop(needle) for needle in list(missing) if needle in data]
    return found
