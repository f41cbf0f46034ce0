"""The shape of everything that turns a record into findings, and what all detectors share."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from bellglass.analysis.capability import Capability
from bellglass.analysis.collector import Acceptance, Collector, Witness
from bellglass.analysis.context.attribution import Attribution
from bellglass.analysis.context.contents import Texts
from bellglass.analysis.context.forcing import Forcing
from bellglass.analysis.context.package_managers import PackageManagers
from bellglass.analysis.context.places import Places
from bellglass.analysis.context.processes import Processes
from bellglass.analysis.context.sections import sections_of
from bellglass.analysis.criteria import DEFAULT, Criteria
from bellglass.analysis.reach import Reach
from bellglass.catalogue.rule import Action, Rule
from bellglass.record.event import Event
from bellglass.record.finding import Finding
from bellglass.record.record import Record

if TYPE_CHECKING:
    from bellglass.analysis.vetting.job import Job

Handler = Callable[[Event], None]
TAKING: tuple[Action, ...] = ("read", "link", "rename")
"""The ways to get at a file's content."""
_VERBS = {
    "exec": "run", "mkdir": "create", "symlink": "link", "chmod": "change", "privilege": "call", "resolve": "look up",
    "connect": "connect to", "listen": "listen on", "limit": "hit",
}  # fmt: skip
_MOST_DOUBTS = 10


class Context:
    """What is known of a record so far, in one pass over its events."""

    def __init__(self, record: Record, criteria: Criteria = DEFAULT, accept: Acceptance | None = None) -> None:
        self.record = record
        self.criteria = criteria
        self.sections = sections_of(record)
        self.nothing_ran = self.sections.only_read and not (record.run.steps or record.run.events)
        self.places = Places(record.run, self.sections)
        self.processes = Processes()
        self.attribution = Attribution(record, self.sections)
        self.managers = PackageManagers(record.run, self.places, self.processes)
        self.forcing = Forcing(record, self.sections.reach)
        self.collector = Collector(self.processes, self.attribution, self.forcing, accept)
        self.texts = Texts(record)
        self.job: Job | None = None
        """Of a vet. In a `run` the user states what is allowed, and nothing else is."""
        if (self.sections.skill or self.sections.mcp) and not self.nothing_ran:
            from bellglass.analysis.vetting import job, libraries

            loaded = libraries.Libraries(record.run, self.places, self.processes, self.forcing, self.managers)
            self.job = job.Job(record, self.sections, self.forcing, loaded)
            self.collector.in_context = self.job.in_context
        self.escaped: set[str] = set()
        """The places of decoys whose value was seen outside them."""
        self.leaking: set[int] = set()
        """The events that are reported as leaks of a decoy."""
        self.alarming: set[int] = set()
        """Those of them that no waiver accepts."""

    @cached_property
    def reach(self) -> Reach | None:
        if self.sections.reach is None:
            return None
        from bellglass.analysis.context.counting import measure

        return measure(self.sections.reach)

    def feed(self, *detectors: "Detector", every: Handler | None = None) -> int:
        """Show each event to the detectors of its action and then to `every`, finish them, and count the events."""
        by_action: dict[str, list[Handler]] = {}
        for tracker in (self.processes, self.attribution, self.managers, self.forcing, self.job and self.job.libraries):
            if tracker:
                for action in tracker.actions:
                    by_action.setdefault(action, []).append(tracker.see)
        for detector in detectors:
            for action in detector.actions:
                by_action.setdefault(action, []).append(detector.handler(action))
        last = [every] if every else []
        handlers = {action: [*own, *last] for action, own in by_action.items()}.get
        count = 0
        for count, event in enumerate(self.record.events(), 1):  # noqa: B007
            for see in handlers(event.action, last):
                see(event)
        for detector in detectors:
            detector.finish()
        return count


class Detector:
    """Sees each event of its `actions` once, in order, after the context has. It gives its findings to `collector`."""

    actions: frozenset[str] = frozenset()

    def __init__(self, context: Context) -> None:
        self.context = context
        self.record, self.run, self.places = context.record, context.record.run, context.places
        self.processes, self.attribution, self.collector = context.processes, context.attribution, context.collector
        self._noted_doubts: dict[str, None] = {}

    def handler(self, action: str) -> Handler:
        """Return what is to see the events of one of `actions`."""
        return self.see

    def see(self, event: Event) -> None:
        """Take note of an event."""

    def finish(self) -> None:
        """Add what can only be told after the last event."""

    def doubt(self, reason: str) -> None:
        """Add to `doubts`, which keeps only the first few."""
        if len(self._noted_doubts) < _MOST_DOUBTS:
            self._noted_doubts[reason] = None

    def doubts(self) -> Iterable[str]:
        """Return why the record cannot be called `clean` even with no finding."""
        return self._noted_doubts

    def partial(self) -> Iterable[str]:
        """Return what was only partly exercised. These count as doubts under `--strict`."""
        return ()

    def notes(self) -> Iterable[str]:
        """Return what does not change the verdict but should be known."""
        return ()

    def capabilities(self, findings: Iterable[Finding]) -> tuple[Capability, ...]:
        """Return what the subject can do, given all that was found."""
        return ()

    def phase(self, event: Event) -> str:
        return self.run.steps[event.step].phase if 0 <= event.step < len(self.run.steps) else "subject"

    def report(self, rule: Rule, witness: Witness, resource: str) -> None:
        """Add a finding that is told in the plain words of its event."""
        taken = rule.rule_class == "credential" and witness.event.action in TAKING
        verb, what = self.describe(witness.event, resource)
        self.collector.add(rule, witness, resource, verb, what, secret=resource if taken else "")

    def describe(self, event: Event, resource: str) -> tuple[str, str]:
        """Return the verb and the object that tell an event."""
        verb, short = _VERBS.get(event.action, event.action), self.places.short
        if event.action in ("rename", "link", "symlink"):
            return verb, f"{short(event.resource)} to {short(event.target)}"
        if event.action == "send":
            return verb, f"data to {resource}"
        if event.action == "exec" and event.argv[1:]:
            return verb, " ".join((short(resource), *event.argv[1:]))
        alias = f" under the name {short(event.resource)}" if resource == event.origin != event.resource else ""
        return verb, short(resource) + alias
