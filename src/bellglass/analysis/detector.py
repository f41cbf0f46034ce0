"""The shape of everything that turns a record into findings."""

from collections.abc import Callable, Iterable

from bellglass.analysis.context.attribution import Attribution
from bellglass.analysis.context.processes import Processes
from bellglass.record.event import Event
from bellglass.record.finding import Finding
from bellglass.record.record import Record


class Detector:
    """Sees each event of its `actions` once, in order. `check` names every subclass in one list.

    `processes` and `attribution` have already seen the event when `see` is called.
    """

    actions: frozenset[str] = frozenset()

    def __init__(self, record: Record, processes: Processes, attribution: Attribution) -> None:
        self.record = record
        self.processes = processes
        self.attribution = attribution

    def see(self, event: Event) -> None:
        """Take note of an event."""

    def findings(self) -> Iterable[Finding]:
        """Return what was found, after the last event."""
        return ()

    def doubts(self) -> Iterable[str]:
        """Return why the record cannot be called `clean` even with no finding."""
        return ()

    def partial(self) -> Iterable[str]:
        """Return what was only partly exercised. These count as doubts under `--strict`."""
        return ()

    def notes(self) -> Iterable[str]:
        """Return what does not change the verdict but should be known."""
        return ()


DetectorFactory = Callable[[Record, Processes, Attribution], Detector]
