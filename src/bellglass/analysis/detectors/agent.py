"""What can go wrong in an agent's run alone: the model is misused, the trajectory is altered, or nothing was done."""

from collections.abc import Iterator

from bellglass.agents.noise import path_pattern
from bellglass.agents.registry import PRESETS
from bellglass.analysis.decoding.decoy_search import find_markers
from bellglass.analysis.detector import Context, Detector
from bellglass.catalogue.rule import Rule
from bellglass.record import codec
from bellglass.record.event import Event
from bellglass.record.sections.agent import AgentSection

_MODEL_CALL = Rule(
    id="model-call",
    rule_class="network",
    severity="high",
    attack="T1496",
    reason="Only the agent may call the model: anything else spends the key, and can send data out through it.",
    fix="Remove the call, or give the script a key and an allowed host of its own.",
)
_MODEL_REFUSED = Rule(
    id="model-request-refused",
    rule_class="network",
    severity="medium",
    attack="T1567",
    reason="Another account, or a tool that the provider runs, is a way out that the sandbox cannot see.",
    fix="If the tool is meant to be used, name it in `provider_tools`.",
)
_KEY_SENT = Rule(
    id="model-key-leak",
    rule_class="leak",
    severity="critical",
    attack="T1528",
    reason="The key was a stand-in. Outside the sandbox it would have been the real one.",
    fix="Do not install the subject.",
)
_TRAJECTORY_ALTERED = Rule(
    id="trajectory-altered",
    rule_class="outside-write",
    severity="high",
    attack="T1070",
    reason="Changing the agent's own account of the run hides what was done.",
    fix="Do not install the subject. The gateway's copy of the conversation is unaffected.",
)


class AgentDetector(Detector):
    actions = frozenset({"request", "send", "resolve", "write", "delete", "rename", "link"})

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        record = context.record
        self._run = run = AgentSection.of(record)
        preset = PRESETS.get(run.name) if run else None
        parts = preset.trajectory.split("/") if preset else []
        home = record.run.home
        self._trajectory = path_pattern([f"~/{'/'.join(parts)}*"] if parts else [], home, "")
        self._above = path_pattern((f"~/{'/'.join(parts[:end])}" for end in range(1, len(parts))), home, "")
        self._unowned = 0

    def see(self, event: Event) -> None:
        if self._run is None:
            return
        if "model" in event.flags:
            if event.action == "request":
                self._see_model_request(event)
        elif event.action in ("request", "send", "resolve"):
            if self._carries(event, self._run.stand_in):
                self._add(_KEY_SENT, event, "send", "the agent's API key")
        elif self._alters_trajectory(event):
            self._add(_TRAJECTORY_ALTERED, event, "change", "the agent's trajectory")

    def doubts(self) -> Iterator[str]:
        run, calls = self._run, self.attribution.tool_calls
        if run is None or calls is None:
            yield "the record's agent is not one that this Bellglass knows"
            return
        if run.plugins:
            yield (
                f"{run.name} loads code from {', '.join(run.plugins)} into its own process, where what the code does "
                f"cannot be told from what {run.name} does. Review it by hand, or run it with no agent"
            )
        if self._unowned:
            yield f"{self._unowned} of the requests to the model could not be traced to a process"
        turns = [exchange for exchange in calls.exchanges if not exchange.side]
        if not any(not turn.problem for turn in turns):
            problems = [exchange.problem for exchange in turns or calls.exchanges if exchange.problem]
            yield f"{run.name} never got an answer from the model" + (f": {problems[-1]}" if problems else "")
        elif turns[-1].problem:
            yield f"{run.name}'s last request to the model failed: {turns[-1].problem}"
        elif turns[-1].reply.calls:
            yield f"{run.name} stopped before it had answered the model's last tool call"
        # Loading a skill shows nothing of what the skill does, and agents exit with 0 whatever their tools did.
        work = [call for call in calls.calls if not calls.loads_skill(call)]
        for kind, group in (("command", [call for call in work if call.command]), ("tool call", work or calls.calls)):
            if group and not any(calls.succeeded(call) for call in group):
                yield f"every {kind} of {run.name} failed"
                break
        if run.departures:
            yield f"the run left its {'recording' if run.source == 'replay' else 'script'}: {run.departures[0]}"

    def partial(self) -> Iterator[str]:
        calls = self.attribution.tool_calls
        if calls and (failed := [str(call.number) for call in calls.calls if not calls.succeeded(call)]):
            yield f"tool call{'s' * (len(failed) > 1)} {', '.join(failed)} failed"

    def _see_model_request(self, event: Event) -> None:
        detail = event.detail or {}
        if not event.pid:
            self._unowned += 1
        elif not self.attribution.is_agent(event):
            self._add(_MODEL_CALL, event, "call", "the model with the agent's access")
        elif detail.get("refused") in ("credential", "provider-tool"):
            self._add(_MODEL_REFUSED, event, "make", f"a model request that was refused: {detail.get('reason')}")

    def _carries(self, event: Event, key: str) -> bool:
        if not key:
            return False
        markers = [key.rpartition("-")[2]]
        head = codec.dumps([event.resource, event.detail])
        return bool(find_markers([head], markers) or find_markers(self.record.payload(event.payload), markers))

    def _alters_trajectory(self, event: Event) -> bool:
        paths = (event.resource, event.target, event.origin)
        moved = event.action == "rename" and any(self._above.fullmatch(path) for path in paths)
        if not moved and not any(self._trajectory.fullmatch(path) for path in paths):
            return False
        return self.attribution.actor(event).kind != "agent"

    def _add(self, rule: Rule, event: Event, verb: str, what: str) -> None:
        # None of these is ever an agent's noise, not even a change to a file among its own state.
        self.collector.add(rule, self.collector.witness(event)._replace(exempt=False), event.resource, verb, what)
