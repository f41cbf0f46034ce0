"""Looking for decoys in what a run printed and in the files that it changed."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING

from bellglass.record.record import Record

if TYPE_CHECKING:
    from bellglass.analysis.decoding.decoy_search import MarkerSearch

_OVERLAP = 256

Read = Callable[[], Iterable[bytes]]


class OutputSearch:
    """Searches each content once, however often a run made it."""

    def __init__(self, markers: Collection[str], search: "MarkerSearch | None") -> None:
        self._markers, self._search = markers, search
        self._found: dict[tuple[bytes, bool], tuple[list[str], str]] = {}

    def find(self, read: Read | None, *, decoded: bool) -> tuple[list[str], str]:
        """Return the markers in an output, and, if it is to be `decoded` too, why some of it was not searched."""
        if read is None:
            return [], "the record does not hold it" if decoded else ""
        chunks, digest = iter(read()), hashlib.sha256()
        head = list(islice(chunks, 2))
        for chunk in chain(head, chunks):
            digest.update(chunk)
        if (key := (digest.digest(), decoded)) not in self._found:
            # Opening a small file again costs more than searching it.
            self._found[key] = self._look(read if len(head) > 1 else head.copy, decoded)
        return self._found[key]

    def _look(self, read: Read, decoded: bool) -> tuple[list[str], str]:
        markers = _plain_markers(read(), self._markers)
        if not (decoded and self._search):
            return markers, ""
        self._search.unsearched.clear()
        markers += [hit.marker for hit in self._search.find(read())]
        return markers, next(iter(self._search.unsearched), "")


def outputs_of(record: Record) -> Iterator[tuple[str, int, Read | None]]:
    """Yield each stream's name or file's path, its step, and a way to read it if the record holds its content."""
    for index, step in enumerate(record.run.steps):
        for stream, (start, end) in (("stdout", step.stdout), ("stderr", step.stderr)):
            if step.phase in ("subject", "install") and end > start:
                yield stream, index, partial(record.read, f"raw/{stream}", ((start, end - start),))
    for change in record.run.changes:
        if change.kind == "file" and change.change != "deleted" and change.size and not change.download:
            yield change.path, change.step or 0, partial(record.read, change.stored) if change.stored else None


def _plain_markers(chunks: Iterable[bytes], markers: Collection[str]) -> list[str]:
    """Return the markers that a stream holds as they are."""
    missing = {marker.encode(errors="replace"): marker for marker in markers if marker}
    found, data = [], b""
    for chunk in chunks:
        data = data[-_OVERLAP:] + chunk
        found += [missing.pop(needle) for needle in list(missing) if needle in data]
    return found
