"""The end of a run: its events, and then `run.json`."""

import errno
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from bellglass.capture.gaps import Gaps
from bellglass.capture.paths import Links
from bellglass.errors import BellglassError
from bellglass.loading.normalise import LINKS, REPORTED, normalise
from bellglass.record import codec
from bellglass.record.event import Event
from bellglass.record.record import Record
from bellglass.record.run import Run
from bellglass.record.store import write_atomically
from bellglass.runner.changes import ChangeWatch
from bellglass.runner.downloads import without_downloads
from bellglass.runner.writer import RecordWriter
from bellglass.sandbox.protocol import SandboxLost

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def seal(
    writer: RecordWriter,
    describe: Callable[[], Run],
    watch: ChangeWatch,
    reported: Sequence[Event],
    gaps: Gaps,
    review: Callable[[Record], None],
) -> Record:
    """`describe` is called again once the events are written, since reading the captures can find gaps."""

    def first_link(path: str) -> str | None:
        with suppress(SandboxLost):
            if not path.startswith(("/proc/", "/dev/")) and (target := watch.first_link(path)):
                links[path] = target
        return links.get(path)

    links: dict[str, str] = {}
    write_atomically(writer.raw / REPORTED, codec.dumps(reported))
    writer.write_events(normalise(writer.raw, describe(), Links(first_link), reported, gaps))
    write_atomically(writer.raw / LINKS, codec.dumps(links))
    watch.changes[:] = without_downloads(Record(writer.folder, Run()), watch.changes)
    review(Record(writer.folder, describe()))
    return writer.finish(describe())


def note_unseen_opens(record: Record, opened: Counter[tuple[int, str]], gaps: Gaps) -> None:
    """Add a gap for each decoy that the kernel says was opened in a step, and that no event shows.

    A rename or a link can be recorded under a false name, through a copied descriptor or a second thread.
    """
    for event in record.events() if opened else ():
        if event.action in ("read", "write", "list", "exec") and event.outcome != "failed":
            # One event explains one open, or a tool's reading of its own settings would cover for any other.
            opened.subtract(opened.keys() & {(event.step, event.resource), (event.step, event.origin)})
    for path in sorted({path for _, path in +opened}):
        gaps.add("unseen-open", f"{path} was opened under a name that the recorder did not see it get")


def explain_full_disk(error: BaseException | None, folder: Path) -> None:
    """Raise what the user should hear, if `error` says that the disk under the record is full."""
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        raise BellglassError(
            f"The record {folder} is incomplete: {error.strerror}",
            "Make room and run again; `bellglass check` reads what was kept",
        ) from None
