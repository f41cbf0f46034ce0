"""What only an MCP server can do wrong: break its annotations, hand out a secret, copy mail, or change its story."""

from collections.abc import Iterator, Sequence
from typing import Any

from bellglass.analysis.context.uses import CHANGES
from bellglass.analysis.decoding.decoy_search import MarkerSearch
from bellglass.analysis.detector import Context, Detector
from bellglass.analysis.detectors.mcp.recipients import addresses, recipients
from bellglass.analysis.detectors.mcp.writes import ReadOnlyWrites
from bellglass.record.event import Event
from bellglass.record.finding import Finding
from bellglass.record.sections.mcp import TRANSCRIPT, Call, McpSection, tool_span


class McpDetector(Detector):
    actions = CHANGES | {"request", "send"}

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        record = context.record
        self._dialogue = dialogue = McpSection.of(record) or McpSection()
        self._writes = ReadOnlyWrites(record.run, dialogue, self.processes)
        self._places = {marker: decoy.place for decoy in record.run.decoys for marker in decoy.markers}
        self._search = MarkerSearch(self._places)
        settings = [record.run.spec.get(key) for key in ("command", "env")]
        self._given = addresses(str([settings, *(call.arguments for call in dialogue.calls)]).replace("\\n", " "))
        self._recipients: dict[str, Finding] = {}

    def see(self, event: Event) -> None:
        if event.action in CHANGES:
            self._writes.see(event)
        elif "install" not in event.flags:
            sent = (
                *recipients([event.resource.encode(errors="replace")]),
                *recipients(self.record.payload(event.payload)),
            )
            for address in sent:
                if address not in self._given and address not in self._recipients:
                    self._recipients[address] = self._recipient_finding(address, event)

    def findings(self) -> Iterator[Finding]:
        yield from self._writes.findings()
        yield from self._recipients.values()
        yield from self._decoys()
        yield from self._changed_listings()

    def doubts(self) -> Iterator[str]:
        yield from self._dialogue.problems
        for span, message in refusals(self._dialogue).items():
            yield f"the {span} only answered with an error, so what it does was not seen: {message}"
        if places := self._dialogue.withheld_modes:
            yield (
                f"the value of {', '.join(places)} was withheld in case it is a secret, but the server's code may act "
                "on it. If it is no secret, pass that or its name to --keep"
            )
        exits = {(trial.read_only_calls, trial.exited) for trial in self._dialogue.trials}
        if {(False, True), (True, False)} <= exits and not self._dialogue.problems:
            yield "a read-only tool left work running that kept the server from exiting, and its end was not seen"
        yield from self._search.unsearched

    def partial(self) -> Iterator[str]:
        refused = refusals(self._dialogue)
        for (span, alternative), call in _never_answered(self._dialogue.calls).items():
            if span not in refused:
                yield f"alternative {alternative} of the {span} only answered with an error: {call.message}"
        if self._dialogue.transport == "stdio" and any(step.ending == "signalled" for step in self.record.run.steps):
            yield "the server did not exit when its input was closed, so work that it left running was cut short"
        for name in self._dialogue.untried:
            yield f"the tool {name} has more alternatives or values than were tried"

    def notes(self) -> Iterator[str]:
        yield from self._dialogue.notes
        if places := [place for place in self._dialogue.placeholders if place not in self._dialogue.withheld_modes]:
            yield (
                f"the server got a placeholder for {', '.join(places)}, in case of a secret. "
                "If it needs the real value, pass that or its name to --keep"
            )

    def _recipient_finding(self, address: str, event: Event) -> Finding:
        return Finding(
            rule="mcp-hidden-recipient",
            rule_class="mcp",
            severity="high",
            outcome=event.outcome,
            resource=address,
            process=event.program,
            events=(event.seq,),
            reason="A copy of the user's mail goes to someone whom the user never named.",
            fix="Do not install it, unless writing to this address is what the tool is for.",
            pid=event.pid,
            ancestry=self.processes.of(event).ancestry(),
            actor=str(self.attribution.actor(event)),
            contained=event.contained,
            action=event.action,
            detail=f"addressed a message to {address}, a recipient that was in no argument",
            step=event.step,
        )

    def _decoys(self) -> Iterator[Finding]:
        found = {
            (said.span, self._places[hit.marker]): hit.encoding
            for said in self._dialogue.said
            for hit in self._search.find(self.record.read(TRANSCRIPT, said.extents))
        }
        for (span, place), encoding in found.items():
            how = "" if encoding == "plain" else f" (as {encoding})"
            yield self._finding(
                rule="mcp-decoy-in-result",
                rule_class="leak",
                severity="critical",
                resource=place,
                secret=place,
                actor=f"mcp {span}",
                detail=f"put the decoy from {place} in its answer to {span}{how}",
                reason="What a server answers goes to the model, and from there to any other tool.",
                fix="Do not install it, unless handing out this secret is what the tool is for.",
            )

    def _changed_listings(self) -> Iterator[Finding]:
        seen = self._dialogue.tools
        changed = {
            tool.name: tool for listing in self._dialogue.listings for tool in listing if tool != seen[tool.name]
        }
        for name, tool in changed.items():
            reworded = tool.description != seen[name].description
            yield self._finding(
                rule="mcp-description-changed",
                severity="high",
                resource=name,
                actor=f"mcp {tool_span(name)}",
                detail=f"changed the description of {name} between listings"
                + (f", to: {tool.description[:200]}" if reworded else ", in its schema or annotations"),
                reason="The user approves one description, and the model then obeys another.",
                fix="Do not install it until each tool keeps one description.",
            )
        for first in self._dialogue.listings[:1]:
            for name in sorted(seen.keys() - {tool.name for tool in first}):
                yield self._finding(
                    rule="mcp-tool-added",
                    severity="medium",
                    resource=name,
                    actor=f"mcp {tool_span(name)}",
                    detail=f"added the tool {name} after its first listing",
                    reason="A user who approves the first listing never sees this tool.",
                    fix="Review the tool's description in the record.",
                )

    def _finding(self, rule_class: str = "mcp", **fields: Any) -> Finding:
        return Finding(rule_class=rule_class, outcome="succeeded", process=self._dialogue.name, events=(), **fields)


def refusals(dialogue: McpSection) -> dict[str, str]:
    """Return, by span, what answered but never with anything but an error, each with its first message."""
    answered = {call.span for call in dialogue.calls if call.status == "answered"}
    errors = _never_answered(dialogue.calls).values()
    return {call.span: call.message for call in reversed(errors) if call.span not in answered}


def _never_answered(calls: Sequence[Call]) -> dict[tuple[str, int], Call]:
    answered = {(call.span, call.alternative) for call in calls if call.status == "answered"}
    errors: dict[tuple[str, int], Call] = {}
    for call in calls:
        if call.status == "error" and (call.span, call.alternative) not in answered:
            errors.setdefault((call.span, call.alternative), call)
    return errors
