"""What happened at the system boundary, sorted under the tool calls that caused it."""

from collections import Counter
from dataclasses import dataclass, field

from bellglass.agents.noise import path_pattern
from bellglass.agents.recorded import load_own_trajectory
from bellglass.agents.trajectory import Call
from bellglass.analysis.context.attribution import Actor, Attribution
from bellglass.analysis.context.tool_calls import ToolCalls
from bellglass.record.event import Event
from bellglass.record.record import Record

MAX_ACTIONS = 200
"""Kept for each action of each call. The rest are counted."""
_ROUTINE = ("/usr/**", "/lib*/**", "/bin/**", "/etc/**", "/sys/**", "/proc/**", "/opt/bellglass/**", "/dev/**")
_UNSHOWN = frozenset({"spawn", "exit", "list", "mkdir", "limit"})


@dataclass
class Actions:
    """Each request, and the first event of every other action on a resource, in order."""

    events: list[Event] = field(default_factory=list)
    more: Counter[str] = field(default_factory=Counter)
    """How many further events of each action were left out."""
    _seen: dict[str, set[tuple[str, str, int]]] = field(default_factory=dict)

    def add(self, event: Event) -> None:
        seen = self._seen.setdefault(event.action, set())
        key = (event.resource, event.outcome, event.seq if event.action == "request" else 0)
        if key in seen:
            return
        if len(seen) < MAX_ACTIONS:
            seen.add(key)
            self.events.append(event)
        else:
            self.more[event.action] += 1


@dataclass(frozen=True)
class CallActivity:
    call: Call
    ending: str
    """Such as `exit 0`, `killed`, `never started` or `failed`. Empty for a tool that answered with no error."""
    actions: Actions

    @property
    def deeds(self) -> Actions:
        return self.actions


Deeds = Actions


@dataclass(frozen=True)
class Activity:
    calls: tuple[CallActivity, ...]
    unprompted: dict[Actor, Actions]
    """What no tool call explains, apart from the agent's known noise."""
    differences: tuple[str, ...]
    """Where the agent's own trajectory departs from the gateway's copy of the conversation."""


def activity(record: Record) -> Activity:
    """Leave out what says nothing: reads of the system's files, searches along a path, and look-ups that led on."""
    attribution = Attribution(record)
    routine = path_pattern(_ROUTINE, "", "").fullmatch
    by_call: dict[int, Actions] = {}
    unprompted: dict[Actor, Actions] = {}
    for event in record.events():
        if event.action in attribution.actions:
            attribution.see(event)
        if attribution.exempt(event):
            continue
        if event.action in _UNSHOWN or "gateway" in event.flags or "unchanged" in event.flags:
            continue
        if event.action == "exec" and attribution.is_wrapper(event):
            continue
        if event.action in ("read", "exec", "connect") and event.error == "ENOENT":
            continue
        if (event.action == "read" and routine(event.resource)) or event.resource in ("/dev/null", "/dev/tty"):
            continue
        if "model" in event.flags and attribution.is_agent(event):
            continue
        actor = attribution.actor(event)
        (by_call.setdefault(actor.call, Actions()) if actor.call else unprompted.setdefault(actor, Actions())).add(
            event
        )
    tracked = attribution.tool_calls
    if tracked is None:
        return Activity((), unprompted, ())
    calls = tuple(
        CallActivity(call, _ending(tracked, call), by_call.get(call.number, Actions())) for call in tracked.calls
    )
    return Activity(calls, unprompted, _differences(record, tracked.calls))


def _ending(tracked: ToolCalls, call: Call) -> str:
    if not tracked.needs_shell(call):
        return "failed" if call.failed else "no result" if call.output is None else ""
    if call.number not in tracked.exits:
        return "never started"
    code = tracked.exits[call.number]
    return "killed" if code is None else f"exit {code}"


def _differences(record: Record, calls: tuple[Call, ...]) -> tuple[str, ...]:
    own = load_own_trajectory(record)
    if own is None:
        return ("the agent left no trajectory",) if calls else ()
    unmatched = list(own.calls)
    found = []
    for call in calls:
        # An agent may drop a needless `cd` from the front of a command.
        same = (c for c in unmatched if c.tool == call.tool and call.command.endswith(c.command))
        if match := next((c for c in same if bool(c.command) == bool(call.command)), None):
            unmatched.remove(match)
        else:
            found.append(f"it lacks tool call {call.number}")
    found += (f"it has a call that the model never made: {call.command or call.tool}" for call in unmatched)
    return tuple(found)
