"""Ctrl-C and termination, held back so that a run can end in order and keep its record."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bellglass.record.record import Record

_INSISTING = 2.0
"""Seconds. Wrappers such as `timeout` deliver one signal twice, so an early repeat is not the user's."""


class Interrupted(KeyboardInterrupt):
    """The user ended a run, or a set of runs. `records` hold what happened until then."""

    def __init__(self, *records: Record) -> None:
        super().__init__()
        self.records = list(records)


@contextmanager
def deferred_signals(asked: threading.Event) -> Iterator[None]:
    """Set `asked` on a signal, instead of raising. Only the main thread receives signals.

    A later signal ends the process at once, which leaves an unfinished record and nothing else.
    """
    first = 0.0

    def receive(number: int, _: object) -> None:
        nonlocal first
        first = first or time.monotonic()
        if time.monotonic() - first > _INSISTING:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        asked.set()

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # Under nohup, a hang-up stays ignored.
    hangup = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    numbers = [signal.SIGINT, signal.SIGTERM, *hangup]
    earlier = {number: signal.signal(number, receive) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
