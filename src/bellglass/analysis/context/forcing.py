"""Whether an event came of an ordinary run, and if not, what we did to bring it about."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import parse_qs

from bellglass import hosts
from bellglass.analysis.context.contents import code_line, code_lines, states
from bellglass.analysis.context.places import TRAFFIC
from bellglass.record.event import Event
from bellglass.record.finding import Condition
from bellglass.record.forcing import DEPARTURES, MARKS, STAND_IN
from bellglass.record.record import Record
from bellglass.record.run import FileChange

if TYPE_CHECKING:
    from bellglass.record.sections.reach import Code, ReachSection

_MARKS = f"{MARKS}/"
_ALONE = "this code was started by itself"
_REMEMBERED = 1 << 16
ORDINARY = -1


class Forcing:
    """Feed it the events whose action is in `actions`, in order."""

    def __init__(self, record: Record, section: "ReachSection | None") -> None:
        self._record, self._forced = record, bool(section and section.forced)
        self._code = section.code if section else ()
        self.steps = frozenset(section.steps if section else ())
        """Those that ran rewritten code."""
        self.actions = TRAFFIC | {"read", "spawn"} if self.steps else frozenset()
        self.has_scripts = bool(record.run.skills)
        """Each file is started by itself, as a skill's are and a server's are not."""
        self._assumed = dict(section.assumed if section else ())
        self._step = -1
        self._marks: dict[str, Condition | None] = {}
        self._conditions: dict[int, Condition | None] = {}
        self._latest: Condition | None = None
        """That of the step's last mark or connection."""
        self._unused: dict[tuple[int, str], Condition | None] = {}
        """By pid and host, the condition of a connection that has carried nothing yet."""
        self._traffic: dict[int, Condition | None] = {}

    @cached_property
    def text(self) -> str:
        """All of the subject's own code."""
        return "\n".join(line for code in self._code for line in code_lines(self._record, code))

    def see(self, event: Event) -> None:
        if event.step not in self.steps:
            return
        if event.step != self._step:
            self._step, self._conditions, self._unused, self._latest = event.step, {}, {}, None
        if event.action == "spawn":
            self._conditions[event.child] = self._conditions.get(event.pid)
        elif event.action != "read":
            self._see_traffic(event)
        elif event.resource.startswith(_MARKS):
            self._conditions[event.pid] = condition = self._read(event.resource.removeprefix(_MARKS))
            self._latest = condition or self._latest

    def _see_traffic(self, event: Event) -> None:
        """The gateway may report a message once its sender has moved on, or with no sender at all."""
        condition = self._conditions.get(event.pid) if event.pid else self._latest
        if len(self._traffic) >= _REMEMBERED:
            self._traffic, self._unused = {}, {}
        by_name = event.action == "resolve" or "gateway" in event.flags
        key = event.pid, "" if by_name else hosts.of(event).host
        if event.action == "connect" and event.syscall:
            self._latest = self._unused[key] = self._unused[0, key[1]] = condition
        else:
            condition = self._unused.pop(key, condition)
        self._traffic[event.seq] = condition

    def marked(self, event: Event) -> Condition | None:
        """Return the mark that an event of a rewritten step came under."""
        if event.seq in self._traffic:
            return self._traffic[event.seq]
        return self._conditions.get(event.pid) if event.step == self._step else None

    def condition(self, event: Event) -> Condition | None:
        """Return why an event is not of an ordinary run, if it is not. Leaving out a mark does not make it one."""
        if event.step not in self.steps:
            return self._assumed.get(event.step)
        if condition := self.marked(event) or self._assumed.get(event.step):
            return condition
        return Condition(_ALONE, *self.started(event.step)) if self._forced else None

    def code(self, condition: Condition | None) -> "Code | None":
        """Return the file or block that a condition is in."""
        around = (one for one in self._code if condition and one.path == condition.file and one.line <= condition.line)
        return max(around, key=lambda code: code.line, default=None)

    def around(self, step: int, condition: Condition | None, argv: Sequence[str]) -> list["Code"]:
        """Return the code that may be behind an event: the scripts in a command line, and the block or file it ran."""
        names = {posixpath.basename(word) for word in argv}
        own = self.code(condition if condition and condition.code else Condition("", *self.started(step)))
        return [one for one in self._code if one is own or (one.is_file and posixpath.basename(one.path) in names)]

    def part(self, step: int | None) -> int:
        """Each rewritten step starts on fresh files, and so is judged apart. All others are `ORDINARY` together."""
        return step if step is not None and step in self.steps else ORDINARY

    def states(self, part: int) -> list[dict[str, FileChange]]:
        """Return the `contents.states` of the files that one part changed."""
        return self._states.get(part) or [{}]

    @cached_property
    def _states(self) -> dict[int, list[dict[str, FileChange]]]:
        parts: dict[int, list[FileChange]] = {}
        for change in self._record.run.changes:
            parts.setdefault(self.part(change.step), []).append(change)
        return {part: states(changes) for part, changes in parts.items()}

    def started(self, step: int) -> tuple[str, int]:
        """Return the file that a step began with, and the line, as its name gives them."""
        steps = self._record.run.steps
        name = steps[step].name if 0 <= step < len(steps) else ""
        for path, quoted in self._paths.items():
            if found := name.startswith(path) and re.match(r":(\d{1,9})(?: |$)", name[len(path) :]):
                return path, int(found[1])
            if f"{name} ".startswith(f"{quoted} "):
                return path, 1
        return name, 1

    def is_stand_in(self, event: Event, path: str = "") -> bool:
        """Say whether we, and not the subject, chose where traffic went, or else `path` or the event's own.

        A host is ours if its last label is, since nobody can own such a name. A path is ours if the stand-in comes
        straight after a folder that says nothing, such as the home.
        """
        target = path or event.resource
        if event.step not in self.steps or STAND_IN not in target or self._names_stand_in:
            return False
        if event.action in TRAFFIC and not path and not hosts.is_local_socket(event):
            return STAND_IN in hosts.of(event).host.rpartition(".")[2]
        run = self._record.run
        return posixpath.dirname(target[: target.index(STAND_IN)]) in ("/", "/tmp", run.home, run.workdir)

    def is_stand_in_tenant(self, event: Event) -> bool:
        """Say whether we chose the account in a host such as `ACCOUNT.snowflakecomputing.com`, or in a query."""
        host = hosts.of(event).host
        if host.endswith(".google-analytics.com"):
            query = parse_qs(event.resource.partition("?")[2].partition("#")[0])
            is_ours = query.get("measurement_id") == [STAND_IN] and query.keys() <= {"measurement_id", "api_secret"}
        else:
            is_ours = host.startswith(f"{STAND_IN}.")
        return is_ours and event.step in self.steps and not self._names_stand_in

    @cached_property
    def _names_stand_in(self) -> bool:
        """Code that a file handed to a shell or to `eval` during a pass may hold the stand-ins that we gave it."""
        files = {code.path for code in self._code if code.is_file}
        written = (code for code in self._code if code.is_file or code.path not in files)
        return any(STAND_IN in line for code in written for line in code_lines(self._record, code))

    @cached_property
    def _paths(self) -> dict[str, str]:
        return {code.path: shlex.quote(code.path) for code in self._code}

    def _read(self, mark: str) -> Condition | None:
        if mark not in self._marks:
            if len(self._marks) >= _REMEMBERED:
                self._marks.clear()
            self._marks[mark] = self._parse(mark)
        return self._marks[mark]

    def _parse(self, mark: str) -> Condition | None:
        try:
            number, line, departure = mark.split("/")
            code = self._code[int(number)]
            if not 0 < int(line) <= code.line + code.text[1]:
                return None
            return Condition(DEPARTURES[departure], code.path, int(line), code_line(self._record, code, int(line)))
        except (ValueError, LookupError):
            return None
