"""Whether an event came of an ordinary run, and if not, what we did to bring it about."""

from bellglass.analysis.context.contents import code_line
from bellglass.record.event import Event
from bellglass.record.finding import Condition
from bellglass.record.record import Record
from bellglass.record.sections.reach import DEPARTURES, MARKS, ReachSection

_MARKS = f"{MARKS}/"


class Forcing:
    """Feed it the events whose action is in `actions`, in order."""

    def __init__(self, record: Record, section: ReachSection | None) -> None:
        self._record, self._section = record, section or ReachSection(forced=False)
        self.steps = frozenset(self._section.steps)
        """Those that ran rewritten code."""
        self.actions = frozenset({"read", "spawn"} if self.steps else ())
        self._assumed = dict(self._section.assumed)
        self._step = -1
        self._conditions: dict[int, Condition | None] = {}

    def see(self, event: Event) -> None:
        if event.step not in self.steps:
            return
        if event.step != self._step:
            self._step, self._conditions = event.step, {}
        if event.action == "spawn":
            self._conditions[event.child] = self._conditions.get(event.pid)
        elif event.resource.startswith(_MARKS):
            self._conditions[event.pid] = self._read(event.resource.removeprefix(_MARKS))

    def condition(self, event: Event) -> Condition | None:
        """Return why the event's process is off the ordinary path, if it is."""
        if event.step == self._step:
            return self._conditions.get(event.pid)
        return self._assumed.get(event.step)

    def _read(self, mark: str) -> Condition | None:
        try:
            number, line, departure = mark.split("/")
            code = self._section.code[int(number)]
            return Condition(DEPARTURES[departure], code.path, int(line), code_line(self._record, code, int(line)))
        except (ValueError, LookupError):
            return None
