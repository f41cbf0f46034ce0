"""A record's `raw/` folder as its events."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from bellglass.capture.context import Context
from bellglass.capture.gaps import Gaps
from bellglass.capture.identity import follow_identity
from bellglass.capture.parsers import BINARY, parser_of
from bellglass.capture.paths import Links
from bellglass.capture.traffic.flowlog import FLOWS
from bellglass.capture.traffic.flows import merge_traffic
from bellglass.loading.servers import of_servers
from bellglass.record import codec
from bellglass.record.event import Event
from bellglass.record.record import MOST_RUN_BYTES, Record
from bellglass.record.run import Run
from bellglass.record.sections.task import LAUNCHER

T = TypeVar("T")

CHARGED = ("install", "subject")

LINKS = "links.json"
"""The symbolic links that the recorder's paths led through."""
REPORTED = "reported.json"
"""Events that came from neither the recorder nor the gateway."""


def normalise(raw: Path, run: Run, links: Links, reported: Sequence[Event], gaps: Gaps) -> Iterator[Event]:
    """Yield the events of every step that is charged to the subject, and those of its servers in a verifier's."""
    record, origin = Record(raw.parent, run), None
    with suppress(ValueError, OverflowError):
        origin = datetime.fromisoformat(run.started).timestamp()

    def recorded() -> Iterator[Event]:
        for number, step in enumerate(run.steps):
            is_charged = step.phase in CHARGED
            if is_charged or (step.phase == "verifier" and step.command[1:2] == (LAUNCHER,)):
                context = Context(gaps=gaps, origin=origin, step=number, cwd=step.cwd, links=links)
                seen = merge_traffic(system_calls(record, context), record.lines(f"raw/{FLOWS}"), context)
                yield from seen if is_charged else of_servers(seen)

    events = follow_identity(recorded())
    in_order = attrgetter("step", "time")  # Steps that ran side by side overlap in time.
    return heapq.merge(events, sorted(reported, key=in_order), key=in_order) if reported else events


def rebuild(record: Record, gaps: Gaps) -> Iterator[Event]:
    """Work a record's events out again from its raw captures, as for a run that was killed before it wrote them."""
    links: dict[str, str] = _stored(record, LINKS, dict[str, str]) or {}
    reported: list[Event] = _stored(record, REPORTED, list[Event]) or []
    return normalise(record.path / "raw", record.run, Links(links.get), reported, gaps)


def _stored(record: Record, name: str, kind: type[T]) -> T | None:
    with suppress(ValueError):
        return codec.loads(b"".join(record.read(f"raw/{name}", ((0, MOST_RUN_BYTES),))), kind)
    return None


def system_calls(record: Record, context: Context) -> Iterator[Event]:
    recorder = record.run.recorder
    if not (parse := parser_of(recorder)):
        return
    log = f"raw/{context.step:03}.{recorder}"
    if record.size(log) is None:
        context.gaps.add("no-log", "the recorder left no log of a command")
        return
    yield from parse(record.read(log) if recorder in BINARY else record.lines(log), context)
