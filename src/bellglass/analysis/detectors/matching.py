"""Matching events against rules that are only data."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bellglass import hosts
from bellglass.analysis.context.places import ARRIVALS, TRAFFIC, destinations, host_names, leaves_sandbox
from bellglass.analysis.detector import Context, Detector
from bellglass.catalogue.rule import Rule
from bellglass.globs import Globs, text_matches
from bellglass.record.event import Event

_CACHED_PATHS = 1 << 14


class _Entry(NamedTuple):
    rule: Rule
    resources: Globs
    except_resources: Globs
    programs: Globs
    except_programs: Globs


class RuleIndex:
    """Finds the rules that one action on a resource matches."""

    def __init__(self, context: Context, rules: Iterable[Rule]) -> None:
        self._processes = context.processes
        globs = context.places.globs
        self._entries = [
            _Entry(rule, *map(globs, (rule.resources, rule.except_resources, rule.programs, rule.except_programs)))
            for rule in rules
        ]
        self.may_match = globs(path for entry in self._entries for path in entry.rule.resources or ["**"]).may_match
        self._cache: dict[tuple[str, ...], Sequence[_Entry]] = {}

    def matching(self, event: Event, *names: str) -> list[Rule]:
        """Return the rules that the event meets, given the names by which its resource is known."""
        entries = self._cache.get(names)
        if entries is None:
            if len(self._cache) >= _CACHED_PATHS:
                self._cache.clear()
            entries = [
                entry
                for entry in self._entries
                if (not entry.resources or any(map(entry.resources.match, names)))
                and not any(map(entry.except_resources.match, names))
            ]
            if len(names[0]) < 1000:
                self._cache[names] = entries
        return [entry.rule for entry in entries if self._meets(entry, event)]

    def _meets(self, entry: _Entry, event: Event) -> bool:
        rule = entry.rule
        if rule.outcomes and event.outcome not in rule.outcomes:
            return False
        if rule.flags and not any(flag in event.flags for flag in rule.flags):
            return False
        if rule.except_flags and any(flag in event.flags for flag in rule.except_flags):
            return False
        if not (rule.programs or rule.except_programs or rule.commands):
            return True
        process = self._processes.of(event)
        if rule.programs and not entry.programs.match(process.program):
            return False
        argv = event.argv if event.action == "exec" else process.argv
        # A program's first argument is whatever its parent chose, so its file's name counts too.
        program = event.resource if event.action == "exec" else process.program
        lines = {" ".join((name.rpartition("/")[2], *argv[1:])) for name in (*argv[:1], program)}
        commanded = not rule.commands or any(text_matches(line, *rule.commands) for line in lines)
        return commanded and not entry.except_programs.match(process.program)


class RuleDetector(Detector):
    """Applies rules to the events of a run. A class of rules that needs more than data extends it."""

    watches: frozenset[str] = frozenset()
    """Actions to see beside those that the rules name."""

    def __init__(self, context: Context, rules: Iterable[Rule]) -> None:
        super().__init__(context)
        by_action: dict[str, list[Rule]] = {}
        for rule in rules:
            for action in rule.actions:
                by_action.setdefault(action, []).append(rule)
        self._indexes = {action: RuleIndex(context, rules) for action, rules in by_action.items()}
        self.actions = self.watches.union(by_action, ARRIVALS if "write" in by_action else ())

    def see(self, event: Event) -> None:
        action = event.action
        if index := self._indexes.get(action):
            if action in TRAFFIC or action == "listen":
                self._apply(index, event, event.resource, *host_names(hosts.of(event)))
            else:
                if event.origin and index.may_match(event.origin):
                    self._apply(index, event, event.origin)
                if index.may_match(event.resource):
                    self._apply(index, event, event.resource)
        if action != "write" and action in ARRIVALS and (index := self._indexes.get("write")):
            for path in destinations(event):
                if index.may_match(path):
                    self._apply(index, event, path)

    def _apply(self, index: RuleIndex, event: Event, *names: str) -> None:
        for rule in index.matching(event, *names):
            self.matched(rule, event, names[0])

    def matched(self, rule: Rule, event: Event, resource: str) -> None:
        """Take a match. Override it to exempt or to delay one."""
        if rule.after and event.action in TRAFFIC and not leaves_sandbox(event):
            return
        self.report(rule, self.collector.witness(event), resource)
