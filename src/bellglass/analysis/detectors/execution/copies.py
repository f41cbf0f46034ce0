"""Where untrusted bytes come from, and the files that may hold them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from bellglass.analysis.context.processes import Process
from bellglass.analysis.context.programs import CODE_SUFFIXES
from bellglass.record.event import Event

MOST_REQUESTS = 32
_MAX_FILES = 1 << 15


@dataclass(slots=True, eq=False)
class Copy:
    """A file that may hold a download, or decoded text."""

    path: str
    writer: Process
    sure: bool
    """A program that only fetches or copies opened it itself."""
    original: "Copy | None" = None
    rewritten: bool = False
    """What the record holds of it is from a later write."""


class Source(NamedTuple):
    """Where untrusted bytes may have come from."""

    kind: Literal["download", "decoding"]
    event: Event
    name: str
    earlier: tuple[Event, ...] = ()
    """The same process's requests before `event`, the latest first."""
    copy: Copy | None = None
    """The file that they last passed through."""

    @property
    def requests(self) -> tuple[Event, ...]:
        return (self.event, *self.earlier) if self.event.action == "request" else ()

    @property
    def is_decoders_output(self) -> bool:
        """Say whether its file is surely decoded, since the decoder itself wrote it."""
        return bool(self.copy and self.copy.sure and self.copy.writer.seq == self.event.seq)

    @property
    def code_request(self) -> Event | None:
        return next((one for one in self.requests if one.resource.partition("?")[0].endswith(CODE_SUFFIXES)), None)


class Copies(dict[str, Source]):
    """By path."""

    overflowed = False

    def mark(self, path: str, source: Source, writer: Process, sure: bool) -> None:
        if path.startswith(("/dev/null", "/dev/tty")) or (source.kind == "decoding" and path in self):
            return
        if len(self) >= _MAX_FILES:
            self.overflowed = True
            for oldest in list(self)[: _MAX_FILES // 2]:
                del self[oldest]
        known = self.get(path)
        if known and known.kind == "download" and known.copy and not known.copy.rewritten:
            # More goes into the same file, so the earlier downloads stay among its candidates.
            if known.requests and not source.requests:
                return
            new = {one.seq for one in source.requests}
            older = tuple(one for one in known.requests if one.seq not in new)
            known.copy.sure |= sure
            self[path] = source._replace(earlier=(*source.earlier, *older)[: MOST_REQUESTS + 1], copy=known.copy)
        else:
            self[path] = source._replace(copy=Copy(path, writer, sure, source.copy))

    def see_rewrite(self, event: Event, process: Process, known: Source) -> None:
        """What the file is left with then says nothing of what it held before."""
        copy = known.copy
        if copy is None or "append" in event.flags or "metadata" in event.flags:
            return
        # `vet` runs one script in several steps, and each writes the same file again.
        again = event.step != known.event.step and process.argv[:2] == copy.writer.argv[:2]
        copy.rewritten = not again
        if "truncate" in event.flags:
            self.pop(event.resource, None)
        else:
            self[event.resource] = known._replace(copy=Copy(copy.path, copy.writer, copy.sure, copy.original))

    def see_move(self, event: Event) -> None:
        if event.outcome != "succeeded":
            return
        old, new = (event.target, event.resource) if event.action == "symlink" else (event.resource, event.target)
        if (replaced := self.pop(new, None)) and replaced.copy and replaced.copy.path == new:
            replaced.copy.rewritten = True
        if source := self.get(old):
            self[new] = source
            if event.action == "rename" and source.copy and source.copy.path == old:
                source.copy.path = new
                del self[old]
