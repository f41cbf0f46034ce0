"""The search for decoys in what a run printed, and in the files that it left."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from bellglass.analysis.detector import Context
from bellglass.analysis.detectors.secrets.own_config import PACKAGES
from bellglass.record.record import Record

_OVERLAP = 256


class Output(NamedTuple):
    name: str
    """`stdout`, `stderr`, or a file's path."""
    step: int
    read: Callable[[], Iterator[bytes]] | None
    """Not set for a file whose content the record does not hold."""


def decoys_in_outputs(
    context: Context, encoded: Collection[str], doubt: Callable[[str], None] | None, *, packages: bool
) -> Iterator[tuple[str, Output]]:
    """Yield each decoy's place with each output that holds its value.

    Those in `encoded` are also looked for through encodings, and with `packages` even in installed packages.
    """
    decoys = {marker: decoy.place for decoy in context.record.run.decoys for marker in decoy.markers}
    installed = context.places.globs(() if packages else PACKAGES)
    search = None
    if encoded:
        from bellglass.analysis.decoding.decoy_search import MarkerSearch

        search = MarkerSearch(marker for marker, place in decoys.items() if place in encoded)
    for output in _outputs(context.record) if decoys else ():
        markers = _plain_markers(output.read(), decoys) if output.read else []
        if search and not installed.match(output.name):
            markers += [hit.marker for hit in search.find(output.read())] if output.read else []
            if doubt and (problems := search.unsearched if output.read else ["the record does not hold it"]):
                doubt(f"{context.places.short(output.name)} was not fully searched for secrets: {problems[0]}")
            search.unsearched.clear()
        yield from ((place, output) for place in dict.fromkeys(decoys[one] for one in markers) if place != output.name)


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
