"""A run's events, packed for the page's script, and what else needs a pass over them."""

import shlex
from collections.abc import Collection, Iterator
from itertools import islice

from bellglass import hosts
from bellglass.analysis.context.places import TRAFFIC
from bellglass.analysis.context.processes import Process
from bellglass.analysis.detector import Context
from bellglass.record.event import Event
from bellglass.report.html.room import Room
from bellglass.report.terminal import printable

_DEEPEST = 24
_SYSTEM = ("/usr/", "/lib", "/bin/", "/etc/", "/opt/bellglass/", "/sys/", "/dev/", "/proc/")
_ROUTINE, _EVIDENCE = 1, 2


class Timeline:
    """Is shown every event. It keeps all `evidence`, and others as there is room. Routine ones go first."""

    def __init__(self, context: Context, evidence: Collection[int], room: Room) -> None:
        self._processes, self._attribution = context.processes, context.attribution
        self._evidence = evidence
        self._room = room
        self._is_tight = context.record.run.events > room.events
        self._texts: dict[str, int] = {}
        self._rows: list[int] = []
        self._children: dict[Process | None, list[Process]] = {}
        self._programs: set[Process] = set()
        self._carried: set[tuple[int, str]] = set()
        self._traffic: list[Event] = []
        self.cited: dict[int, Event] = {}
        self.processes: dict[int, Process] = {}
        """The process in the tree behind each cited event."""
        self.total = self.kept = self.programs_left_out = self.traffic_left_out = 0

    def packed(self) -> dict[str, object]:
        """Return `rows`, with a number for each of `FIELDS` in `timeline.js`, and the `texts` that they index."""
        return {"texts": [printable(text, 2000) for text in self._texts], "rows": self._rows}

    def traffic(self) -> list[Event]:
        """Return requests and raw data, and the lookups and connections that led to neither."""
        return [
            event
            for event in self._traffic
            if event.payload or (event.step, hosts.of(event).host) not in self._carried or event.action == "request"
        ]

    def tree(self) -> Iterator[tuple[str, Process, bool]]:
        """Yield each line of the process tree: its branches, its process, and whether a finding cites that."""
        pending = [("", "", process) for process in reversed(self._children.get(None, []))]
        suspects = set(self.processes.values())
        while pending:
            above, joint, process = pending.pop()
            yield above + joint, process, process in suspects
            below = (above + {"": "", "├─ ": "│  ", "└─ ": "   "}[joint])[: 3 * _DEEPEST]
            children = reversed(self._children.get(process, []))
            pending += [(below, "├─ " if index else "└─ ", child) for index, child in enumerate(children)]

    def see(self, event: Event) -> None:
        self.total += 1
        cited = event.seq in self._evidence
        noise = self._attribution.exempt(event)
        if event.action == "exec" and event.outcome == "succeeded":
            self._add_program(self._processes.of(event), noise)
        elif event.action in TRAFFIC and "gateway" not in event.flags and not hosts.is_local_socket(event):
            self._add_traffic(event)
        if cited:
            self.cited[event.seq] = event
            if (process := self._processes.of(event)).seq:
                self.processes[event.seq] = process
                if process not in self._programs:
                    self.programs_left_out -= 1
                    self._list_program(process)
        elif self.kept >= self._room.events:
            return
        mark = _EVIDENCE if cited else _ROUTINE if noise or _is_routine(event) else 0
        if not (mark == _ROUTINE and self._is_tight):
            self.kept += 1
            actor = str(self._attribution.actor(event))
            words = (event.program, event.action, event.resource, event.outcome, event.syscall, actor, _extra(event))
            self._rows += (event.seq, round(event.time * 1000), event.pid, mark)
            self._rows += [self._texts.setdefault(word, len(self._texts)) for word in words]

    def _add_program(self, process: Process, noise: bool) -> None:
        if (noise and process.parent) or len(self._programs) >= self._room.programs:
            self.programs_left_out += 1
        else:
            self._list_program(process)

    def _list_program(self, process: Process) -> None:
        parent = next((one for one in islice(process.lineage(), 1, _DEEPEST) if one in self._programs), None)
        self._programs.add(process)
        self._children.setdefault(parent, []).append(process)

    def _add_traffic(self, event: Event) -> None:
        if len(self._traffic) >= self._room.traffic and event.seq not in self._evidence:
            self.traffic_left_out += 1
            return
        self._traffic.append(event)
        if event.action in ("request", "send"):
            self._carried.add((event.step, hosts.of(event).host))


def _is_routine(event: Event) -> bool:
    if event.action in ("spawn", "exit") or event.error == "ENOENT" or "gateway" in event.flags:
        return True
    return event.resource.startswith(_SYSTEM if event.action in ("read", "list") else ("/dev/null", "/dev/tty"))


def _extra(event: Event) -> str:
    if event.argv:
        return shlex.join(event.argv)
    parts = [event.target and f"to {event.target}", event.origin and f"first named {event.origin}", event.error]
    return ", ".join(filter(None, [*parts, *event.flags, "contained" * event.contained]))
