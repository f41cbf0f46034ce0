"""Matches gathered into findings, in room that does not grow with the run."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from bellglass.analysis.context.attribution import Attribution
from bellglass.analysis.context.forcing import Forcing
from bellglass.analysis.context.places import TRAFFIC
from bellglass.analysis.context.processes import Process, Processes
from bellglass.analysis.repeats import Repeats, Sighting
from bellglass.catalogue.rule import Rule
from bellglass.record.event import Event, Outcome
from bellglass.record.finding import Condition, Evidence, Finding, Location

MAX_FINDINGS_PER_RULE = 10_000
"""Bounds the memory. Further matches are still judged, but told together."""
MAX_EVENTS_PER_FINDING = 50
_REMEMBERED = 4096
_NO_PROCESS = Process(0, "", (), None, 0)
_MAX_TEXT = 2000
_BY_NAME = ("credential", "persistence", "execution")
"""Their rules go by a name or an act that the subject chose, in whichever folder."""
_STRENGTH: dict[Outcome, int] = {"failed": 0, "denied": 1, "unknown": 2, "succeeded": 3}
_IRREGULAR = {
    "read": "read", "write": "wrote", "run": "ran", "send": "sent", "make": "made", "set": "set", "hit": "hit",
    "overwrite": "overwrote", "empty": "emptied",
}  # fmt: skip

Acceptance = Callable[[Finding], str]
"""Returns why the user accepts a finding, or nothing."""


class Witness(NamedTuple):
    """An event with who was behind it, which can only be told at the time."""

    event: Event
    process: Process
    actor: str
    exempt: bool = False
    """It is an agent's own start-up noise, of which no finding is made."""
    program: str = ""
    """The program to name, if that is not the one in `process`."""
    condition: Condition | None = None
    marked: bool = False
    """Its process had left the ordinary path."""

    @property
    def named(self) -> str:
        return self.program or self.process.program or self.event.program

    def with_outcome(self, outcome: Outcome) -> "Witness":
        return self._replace(event=msgspec.structs.replace(self.event, outcome=outcome))


@dataclass(slots=True)
class _Group:
    rule: Rule
    witness: Witness
    resource: str
    secret: str
    verb: str
    what: str
    weight: tuple[int, int]
    events: list[int]
    location: Location | None = None
    count: int = 0
    mixed: bool = False
    """It holds matches of several resources."""
    key: str = ""
    evidence: Evidence = "observed"
    quote: str = ""


class Collector:
    """Makes every finding, from a rule and what matched it."""

    def __init__(
        self, processes: Processes, attribution: Attribution, forcing: Forcing, accept: Acceptance | None = None
    ) -> None:
        self._forcing = forcing
        self._processes = processes
        self._attribution = attribution
        self._accept = accept
        self.in_context: Callable[[Rule, Witness, str], Rule] = lambda rule, witness, resource: rule
        """Gives the rule as it applies to one match, which under `vet` depends on what the subject's text says."""
        self._accepted: dict[tuple[object, ...], str] = {}
        self._groups: dict[tuple[Hashable, ...], _Group] = {}
        self._rewritten: dict[tuple[Hashable, ...], _Group] = {}
        """The groups of rewritten steps, which count only where they add to the others."""
        self._adopted: list[Finding] = []
        self._per_rule: Counter[str] = Counter()
        self._first: dict[str, int] = {}
        """The first event that did not fail, by the id and by the class of the rule that it matched."""
        self._waiting: dict[str, dict[tuple[str, ...], _Group]] = {}
        self._dropped: dict[str, _Group] = {}

    def witness(self, event: Event) -> Witness:
        actor, exempt = str(self._attribution.actor(event)), self._attribution.exempt(event)
        condition = self._forcing.condition(event)
        marked = condition is not None and self._forcing.marked(event) is not None
        return Witness(event, self._processes.of(event), actor, exempt, "", condition, marked)

    def nobody(self, action: str, resource: str, step: int = 0) -> Witness:
        """Stand in for an event where only its result is known."""
        event = Event(0, 0.0, 0, "", action, resource, "succeeded", "", step)
        return Witness(event, _NO_PROCESS, "", condition=self._forcing.condition(event))

    def add(
        self,
        rule: Rule,
        witness: Witness,
        resource: str,
        verb: str,
        what: str,
        *,
        related: Sequence[int] = (),
        weight: int = 0,
        key: str = "",
        group: Hashable = None,
        secret: str = "",
    ) -> None:
        """Note that a program did `verb` to `what`. With no verb, `what` is the whole of the finding's detail.

        Matches of one rule, resource (or `key`), secret, program and actor are one finding, as are those of one rule
        and `group`, unless the user accepts only some of them. It is told by the match with the strongest outcome,
        then with the greatest `weight`, then by the first.
        """
        event = witness.event
        if witness.exempt or self._is_our_doing(rule, event, resource):
            return
        rule = self.in_context(rule, witness, resource)
        match = _Group(rule, witness, resource, secret, verb, what, (_STRENGTH[event.outcome], weight), list(related))
        if rule.after and not self._earlier(match):
            self._wait(match)
        else:
            self._gather(match, key, group)

    def stands(self, rule: Rule, witness: Witness, resource: str, secret: str) -> bool:
        """Say whether a match is the subject's doing, and not one that the user accepts."""
        match = _Group(rule, witness, resource, secret, "", "", (0, 0), [])
        return not self._is_our_doing(rule, witness.event, resource) and not self._acceptance(match)

    def conclude(
        self,
        rule: Rule,
        resource: str,
        detail: str,
        *,
        process: str,
        actor: str = "",
        action: str = "",
        outcome: Outcome = "succeeded",
        related: Sequence[int] = (),
        secret: str = "",
        location: Location | None = None,
        evidence: Evidence = "observed",
        quote: str = "",
    ) -> None:
        """Add a finding that rests on no one event, such as one about what did not happen."""
        event = Event(0, 0.0, 0, process, action, resource, outcome, "", 0)
        witness = Witness(event, _NO_PROCESS, actor)
        match = _Group(rule, witness, resource, secret, "", detail, (0, 0), list(related), location, evidence=evidence)
        match.quote = quote
        self._gather(match, group=(resource, detail, process, actor))

    def adopt(self, finding: Finding) -> None:
        """Add a finding that was made from another record, such as that of an image's build."""
        self._adopted.append(finding)

    def _is_our_doing(self, rule: Rule, event: Event, resource: str) -> bool:
        if event.step not in self._forcing.steps:
            return False
        if event.action in TRAFFIC:
            # A recipient is the subject's choice, whoever chose the mail server.
            return rule.id != "mcp-hidden-recipient" and self._forcing.is_stand_in(event)
        by_place = resource.startswith("/") and rule.rule_class not in _BY_NAME
        return by_place and self._forcing.is_stand_in(event, resource)

    def _earlier(self, match: _Group) -> list[int]:
        """Return the events that a match comes `after`. One whose time is not known has the number 0."""
        seq = match.witness.event.seq
        return [self._first[name] for name in match.rule.after if self._first.get(name, seq) < seq]

    def _wait(self, match: _Group) -> None:
        """Hold a match until the end: many rules can tell only then that they matched before it."""
        rule, witness = match.rule, match.witness
        waiting = self._waiting.setdefault(rule.id, {})
        name = (match.resource, witness.process.program, witness.actor, witness.event.outcome)
        waiting.pop(name, None)
        waiting[name] = match
        if len(waiting) > MAX_FINDINGS_PER_RULE:
            self._dropped[rule.id] = waiting.pop(next(iter(waiting)))

    def _gather(self, new: _Group, key: str = "", group: Hashable = None) -> None:
        rule, witness, event = new.rule, new.witness, new.witness.event
        seqs, new.events = (event.seq, *new.events, *self._earlier(new)), []
        if event.outcome in ("succeeded", "unknown"):
            for matched in (rule.id, rule.rule_class):
                self._first[matched] = min(self._first.get(matched, event.seq), event.seq)
        # All that decides whether a match fails the check is in its name, so that none can hide behind another.
        judged = (rule.id, rule.severity, self._acceptance(new))
        alike = (key or new.resource, witness.process.program, witness.actor) if group is None else (group,)
        name: tuple[Hashable, ...] = (*judged, new.secret, *alike)
        rewritten, new.key = event.step in self._forcing.steps, key
        groups = self._rewritten if rewritten else self._groups
        if name not in groups:
            self._per_rule[rule.id] += 1
            if self._per_rule[rule.id] > MAX_FINDINGS_PER_RULE:
                name, new.mixed = judged, True
        kept = groups.setdefault(name, new)
        # Many forced paths lead to the same line, and only one of them is told.
        again = rewritten and (event.step, witness.condition) != (kept.witness.event.step, kept.witness.condition)
        if (not witness.condition, new.weight) > (not kept.witness.condition, kept.weight):
            if not again:
                new.events, new.count = kept.events[: MAX_EVENTS_PER_FINDING - 1], kept.count
            kept = groups[name] = new
        elif again:
            return
        kept.count += 1
        for seq in seqs:
            if len(kept.events) >= MAX_EVENTS_PER_FINDING:
                break
            if seq and seq not in kept.events:
                kept.events.append(seq)

    def _acceptance(self, match: _Group) -> str:
        if self._accept is None:
            return ""
        witness, event = match.witness, match.witness.event
        what = (match.rule.id, match.resource, match.secret, match.location, event.action, event.step)
        name = (*what, witness.process, witness.named, witness.actor)
        if name not in self._accepted:
            if len(self._accepted) >= _REMEMBERED:
                self._accepted.clear()
            self._accepted[name] = self._accept(_finding(replace(match, events=[event.seq] if event.seq else [])))
        return self._accepted[name]

    def _release(self) -> None:
        """Take in the matches that were waiting. Each may be what another waits for."""
        while ready := [
            (waiting, name)
            for waiting in self._waiting.values()
            for name, match in waiting.items()
            if self._earlier(match)
        ]:
            for waiting, name in ready:
                self._gather(waiting.pop(name))

    def findings(self) -> Iterator[Finding]:
        self._release()
        yield from map(_finding, self._groups.values())
        if self._rewritten:
            shown = Repeats(self._sighting(group) for group in self._groups.values())
            for group in sorted(self._rewritten.values(), key=lambda group: group.weight, reverse=True):
                if (sighting := self._sighting(group)) not in shown:
                    shown.add(sighting)
                    yield _finding(group)
        yield from self._adopted

    def _sighting(self, group: _Group) -> Sighting:
        witness, step = group.witness, group.witness.event.step
        targets = {group.resource, group.key or group.resource}
        if group.resource.startswith("/tmp/") and group.rule.rule_class == "execution":
            targets.add(group.what.replace(group.resource, ""))
        script = witness.actor.partition("/")[2] if witness.actor.startswith("script ") else ""
        files = {self._forcing.started(step)[0], script} - {""}
        # With no mark, a rewritten step did what some ordinary one would have.
        if step in self._forcing.steps and not (witness.marked and self._forcing.has_scripts):
            files = set()
        kind = group.rule.id, group.secret, self._acceptance(group)
        return Sighting(kind, group.rule.severity, frozenset(targets), frozenset(files))

    def doubts(self) -> Iterator[str]:
        self._release()
        for name, last in self._dropped.items():
            if self._earlier(last):
                yield f"the rule {name} had more matches than can be held until its `after` is known"


def _finding(group: _Group) -> Finding:
    rule, event, process = group.rule, group.witness.event, group.witness.process
    more = f", and {group.count - 1} more" if group.mixed and group.count > 1 else ""
    return Finding(
        rule=rule.id,
        rule_class=rule.rule_class,
        severity=rule.severity,
        outcome=event.outcome,
        resource=group.resource,
        secret=group.secret,
        process=group.witness.named,
        events=tuple(sorted(group.events)),
        reason=rule.reason,
        fix=rule.fix,
        syscall=event.syscall,
        pid=event.pid,
        ancestry=tuple(_cut(line) for line in process.ancestry() if line),
        actor=group.witness.actor,
        contained=event.contained,
        action=event.action,
        detail=_cut(_detail(group.verb, group.what, event.outcome)) + more,
        attack=rule.attack,
        step=event.step,
        count=group.count,
        location=group.location,
        evidence="forced" if group.witness.condition else group.evidence,
        condition=group.witness.condition,
        quote=group.quote,
    )


def _detail(verb: str, what: str, outcome: Outcome) -> str:
    if not verb:
        return what
    if outcome != "succeeded":
        return f"tried to {verb} {what}"
    first, *rest = verb.split()
    return " ".join((_IRREGULAR.get(first) or first.removesuffix("e") + "ed", *rest, what))


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_TEXT else text[: _MAX_TEXT - 1] + "…"
