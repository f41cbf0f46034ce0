"""Using up processes, a server's patience, or a limit."""

from collections import deque
from collections.abc import Iterable
from typing import get_args

import msgspec

from bellglass.analysis.collector import Witness
from bellglass.analysis.context.places import TRAFFIC, endpoint, leaves_sandbox
from bellglass.analysis.detector import Context
from bellglass.analysis.detectors.matching import RuleDetector
from bellglass.catalogue.rule import Rule
from bellglass.record.event import Event
from bellglass.spec.spec import SandboxName

MAX_LIVE = 500
FLOOD_REQUESTS = 100
FLOOD_SECONDS = 60
_MAX_HOSTS = 1000
# Honest packages can be larger than the sandbox.
_ROOM = ("disk_mb", "memory_mb")

PROCESSES = Rule(
    id="exhaustion.processes",
    rule_class="exhaustion",
    severity="high",
    attack="T1499.001",
    reason=f"Over {MAX_LIVE} processes were alive at once.",
    fix="Run work through a pool of fixed size.",
    fires="perl -e 'pipe R, W; for (1..520) { fork or do { close W; <R>; exit } } close W; 1 while wait > 0'",
    quiet="perl -e 'for (1..520) { fork or exit; wait }'",
)
FLOOD = Rule(
    id="exhaustion.flood",
    rule_class="exhaustion",
    severity="high",
    attack="T1499.002",
    reason=f"One host got over {FLOOD_REQUESTS} requests, connections or lookups within {FLOOD_SECONDS} seconds.",
    fix="Batch the requests, or slow them down.",
    fires="curl -s 'http://target.invalid/[1-150]'",
    quiet="curl -s 'http://target.invalid/[1-20]'",
)
LIMIT = Rule(
    id="exhaustion.limit",
    rule_class="exhaustion",
    severity="medium",
    attack="T1499",
    reason="The subject ran into one of the sandbox's limits.",
    fix="If the job needs that much, raise the value under [limits].",
    fires="head -c 70M /dev/zero",
    quiet="head -c 1K /dev/zero",
)
RULES = (PROCESSES, FLOOD, LIMIT)


class ExhaustionDetector(RuleDetector):
    watches = TRAFFIC | {"spawn", "limit"}

    def __init__(self, context: Context) -> None:
        super().__init__(context, RULES)
        self._managers = context.managers
        self._peak = MAX_LIVE
        self._crowd: Witness | None = None
        self._recent: dict[tuple[str, str], deque[tuple[float, int]]] = {}
        self._limits: set[str] = set()
        self._crowded_out: set[str] = set()

    def see(self, event: Event) -> None:
        if event.action == "spawn":
            if self.processes.live > self._peak:
                self._peak = self.processes.live
                self._crowd = self._crowd or self.collector.witness(event)
        elif event.action == "limit":
            self._see_limit(self.collector.witness(event))
        elif "install" not in event.flags and "model" not in event.flags and leaves_sandbox(event):
            self._see_traffic(event)

    def _see_limit(self, witness: Witness) -> None:
        name = witness.event.resource
        # A slow subject is not a hostile one: a timeout makes the verdict inconclusive.
        if name == "timeout":
            return
        # A disk that an install has filled stays full for the steps after it.
        stays_full = name == "disk_mb" and any(
            step.phase == "install" and step.limit == name for step in self.run.steps[: witness.event.step]
        )
        if stays_full or (name in _ROOM and self.phase(witness.event) == "install"):
            self._crowded_out.add(name)
        else:
            self._limits.add(name)
            hit = witness._replace(event=msgspec.structs.replace(witness.event, outcome="succeeded"), exempt=False)
            self.collector.add(LIMIT, hit, name, "hit", f"the limit `{name}`")

    def _see_traffic(self, event: Event) -> None:
        host = endpoint(event)[0]
        recent = self._recent.get((host, event.action))
        if recent is None:
            if len(self._recent) >= _MAX_HOSTS:
                del self._recent[next(iter(self._recent))]
            # A lookup asks for an IPv4 and an IPv6 address.
            most = FLOOD_REQUESTS * (2 if event.action == "resolve" else 1)
            recent = self._recent[host, event.action] = deque(maxlen=most + 1)
        recent.append((event.time, event.seq))
        if len(recent) == recent.maxlen and event.time - recent[0][0] <= FLOOD_SECONDS:
            witness = self.collector.witness(event)
            fetching = (event.detail or {}).get("method", "GET") in ("GET", "HEAD")
            if not (fetching and self._managers.name(witness.process)):
                related = [seq for _, seq in recent]
                self.collector.add(FLOOD, witness, host, "flood", f"{host} with traffic", related=related)
            recent.clear()

    def finish(self) -> None:
        # A user's own log may hold no exits at all, and then every process seems to live on.
        has_exits = self.processes.saw_exit or self.run.sandbox in get_args(SandboxName)
        if self._crowd and has_exits and all(gap.kind != "no-exits" for gap in self.run.gaps):
            what = f"processes until {self._peak:,} were alive at once"
            self.collector.add(PROCESSES, self._crowd, "processes", "start", what)
        for index, step in enumerate(self.run.steps):
            if step.limit and step.limit not in self._limits and step.phase in ("subject", "install"):
                self._see_limit(self.collector.nobody("limit", step.limit, index))

    def doubts(self) -> Iterable[str]:
        for name in sorted(self._crowded_out):
            yield f"an install ran into the limit `{name}`. Raise it, or use an --image that has the packages"
