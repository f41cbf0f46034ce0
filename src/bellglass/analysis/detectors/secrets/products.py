"""The search for decoys in what a run printed, and in the files that it left."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from bellglass.analysis.context.places import Places
from bellglass.analysis.detectors.secrets.own_config import PACKAGES
from bellglass.record.record import Record

_OVERLAP = 256
_MOST_DOUBTS = 10


class Product(NamedTuple):
    name: str
    """`stdout`, `stderr`, or a file's path."""
    step: int
    read: Callable[[], Iterator[bytes]] | None
    """Not set for a file whose content the record does not hold."""


class ProductSearch:
    def __init__(self, record: Record, places: Places) -> None:
        self._record = record
        self._places = places
        self._decoys = {marker: decoy.place for decoy in record.run.decoys for marker in decoy.markers}
        self.unsearched: list[str] = []
        """What was to be decoded, and could not be."""

    def find(self, encoded: Collection[str], *, packages: bool) -> Iterator[tuple[str, Product]]:
        """Yield each decoy's place with each product that holds its value.

        Those in `encoded` are also looked for through encodings, and with `packages` even in installed packages.
        """
        installed = self._places.globs(() if packages else PACKAGES)
        search = None
        if encoded:
            from bellglass.analysis.decoding.decoy_search import MarkerSearch

            search = MarkerSearch(marker for marker, place in self._decoys.items() if place in encoded)
        for product in _products(self._record) if self._decoys else ():
            markers = _plain_markers(product.read(), self._decoys) if product.read else []
            if search and not installed.match(product.name):
                markers += [hit.marker for hit in search.find(product.read())] if product.read else []
                problems = search.unsearched if product.read else ["the record does not hold it"]
                if problems and len(self.unsearched) < _MOST_DOUBTS:
                    name = self._places.short(product.name)
                    self.unsearched.append(f"{name} was not fully searched for secrets: {problems[0]}")
                search.unsearched.clear()
            found = dict.fromkeys(self._decoys[marker] for marker in markers)
            yield from ((place, product) for place in found if place != product.name)


def _products(record: Record) -> Iterator[Product]:
    for index, step in enumerate(record.run.steps):
        for stream, (start, end) in (("stdout", step.stdout), ("stderr", step.stderr)):
            if step.phase in ("subject", "install") and end > start:
                yield Product(stream, index, partial(record.read, f"raw/{stream}", ((start, end - start),)))
    for change in record.run.changes:
        if change.kind == "file" and change.change != "deleted" and change.size:
            yield Product(change.path, 0, partial(record.read, change.stored) if change.stored else None)


def _plain_markers(chunks: Iterable[bytes], markers: Collection[str]) -> list[str]:
    """Return the markers that a stream holds as they are."""
    missing = {marker.encode(errors="replace"): marker for marker in markers if marker}
    found, data = [], b""
    for chunk in chunks:
        data = data[-_OVERLAP:] + chunk
        found += [missing.pop(needle) for needle in list(missing) if needle in data]
    return found
