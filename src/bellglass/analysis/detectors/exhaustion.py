"""Using up processes, a server's patience, or a limit."""

from collections import deque
from typing import get_args

from bellglass import hosts
from bellglass.analysis.collector import Witness
from bellglass.analysis.context.places import TRAFFIC, leaves_sandbox
from bellglass.analysis.detector import Context, Detector
from bellglass.catalogue.rules import rule_file
from bellglass.record.event import Event
from bellglass.spec.spec import SandboxName

MAX_LIVE = 500
FLOOD_REQUESTS = 100
FLOOD_SECONDS = 60
_MAX_HOSTS = 1000
# Honest packages can be larger than the sandbox.
_ROOM = ("disk_mb", "memory_mb")

RULES = rule_file("exhaustion")
PROCESSES = RULES["exhaustion.processes"]
FLOOD = RULES["exhaustion.flood"]
LIMIT = RULES["exhaustion.limit"]


class ExhaustionDetector(Detector):
    actions = TRAFFIC | {"spawn", "limit"}

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._peak = MAX_LIVE
        self._crowd: Witness | None = None
        self._recent: dict[tuple[int, str, str], deque[tuple[float, int]]] = {}
        self._limits: set[str] = set()

    def see(self, event: Event) -> None:
        if event.step in self.context.forcing.steps:
            return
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
        rewritten = self.context.forcing.steps
        if name == "timeout" or witness.event.step in rewritten:
            return
        # All steps share the room for traffic.
        if name == "capture_mb" and any(one.limit == name for at, one in enumerate(self.run.steps) if at in rewritten):
            self.doubt(f"forced code used up the limit `{name}`, which ended later commands. Raise it")
            return
        # A disk that an install has filled stays full for the steps after it.
        stays_full = name == "disk_mb" and any(
            step.phase == "install" and step.limit == name for step in self.run.steps[: witness.event.step]
        )
        if stays_full or (name in _ROOM and self.phase(witness.event) == "install"):
            self.doubt(f"an install ran into the limit `{name}`. Raise it, or use an --image that has the packages")
        else:
            self._limits.add(name)
            hit = witness.with_outcome("succeeded")._replace(exempt=False)
            self.collector.add(LIMIT, hit, name, "hit", f"the limit `{name}`")

    def _see_traffic(self, event: Event) -> None:
        host = hosts.of(event).host
        # By step, since `vet` starts one script many times in a row.
        key = event.step, host, event.action
        recent = self._recent.get(key)
        if recent is None:
            if len(self._recent) >= _MAX_HOSTS:
                del self._recent[next(iter(self._recent))]
            # A lookup asks for an IPv4 and an IPv6 address.
            most = FLOOD_REQUESTS * (2 if event.action == "resolve" else 1)
            recent = self._recent[key] = deque(maxlen=most + 1)
        recent.append((event.time, event.seq))
        if len(recent) == recent.maxlen and event.time - recent[0][0] <= FLOOD_SECONDS:
            witness = self.collector.witness(event)
            fetching = (event.detail or {}).get("method", "GET") in ("GET", "HEAD")
            if not (fetching and self.context.managers.name(witness.process)):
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
