"""One command of a run."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from bellglass.record.run import Phase
from bellglass.sandbox.protocol import Sink
from bellglass.spec.spec import Account


@dataclass(frozen=True)
class Step:
    name: str
    argv: tuple[str, ...]
    phase: Phase = "subject"
    cwd: str | None = None
    """By default, the workspace."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the session's."""
    timeout: float | None = None
    linger: float | None = None
    serve: float | None = None
    """See `Launch.serve`."""
    idle: float | None = None
    """See `Launch.idle`."""
    stdin: int | None = None
    stdout: Sink | None = None
    """Gets the output as it comes. It is kept in the record either way."""
    stop: Callable[[], bool] | None = None
    must_succeed: bool = True
    traced: bool = False
    """Record its system calls for `Session.calls`, though they are not charged to the subject."""
    installs: bool = False
    """Let it reach the package proxy, as the `install` phase does."""
    contained: bool = False
    """Answer all of its traffic from the sinkhole. A forced path must not act on a real host, allowed or not."""
    unanswered: tuple[str, ...] = ()
    """The URLs, without their queries, whose requests the sinkhole records and never answers."""
    account: Account | None = None
    """Who it runs as, unless it is the subject, who is the spec's."""
    listening: Callable[[int, bytes], None] | None = None
    """See `Launch.listening`."""
    leaves_processes: bool = False
    """Its driver tells the processes that are meant to stay from the others: see `Session.note_survivors`."""
    loads: tuple[str, ...] = ()
    """For `python3 -c` with code of ours: the Python sources whose first imports it makes before all else."""


@contextmanager
def feeding(data: bytes) -> Iterator[int]:
    """Give a `Step.stdin` that holds `data`, which must fit a pipe, and then ends."""
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    try:
        yield reading
    finally:
        os.close(reading)
