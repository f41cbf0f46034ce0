"""A server that hands out a secret, copies mail or changes its tools, and what was not seen of it."""

from collections.abc import Iterator

from bellglass.analysis.decoding.decoy_search import MarkerSearch
from bellglass.analysis.detector import Context, Detector
from bellglass.analysis.detectors.mcp.recipients import addresses, recipients
from bellglass.catalogue.rules import rule_file
from bellglass.record.event import Event
from bellglass.record.sections.mcp import TRANSCRIPT, McpSection, tool_span

_RULES = rule_file("mcp")


class McpDetector(Detector):
    actions = frozenset({"request", "send"})

    def __init__(self, context: Context, section: McpSection) -> None:
        super().__init__(context)
        self._section = section
        self._secrets = {marker: decoy.place for decoy in self.run.decoys for marker in decoy.markers}
        self._search = MarkerSearch(self._secrets)
        settings = [self.run.spec.get("command"), self.run.spec.get("env")]
        self._given = addresses(str([settings, *(call.arguments for call in section.calls)]).replace("\\n", " "))

    def see(self, event: Event) -> None:
        if "install" in event.flags:
            return
        sent = {*recipients([event.resource.encode(errors="replace")]), *recipients(self.record.payload(event.payload))}
        for address in sorted(sent - self._given):
            witness = self.collector.witness(event)._replace(exempt=False)
            detail = f"addressed a message to {address}, a recipient that was in no argument"
            self.collector.add(_RULES["mcp-hidden-recipient"], witness, address, "", detail, group=address)

    def finish(self) -> None:
        found = {
            (said.span, self._secrets[hit.marker]): hit.encoding
            for said in self._section.said
            for hit in self._search.find(self.record.read(TRANSCRIPT, said.extents))
        }
        for (span, place), encoding in found.items():
            how = "" if encoding == "plain" else f" (as {encoding})"
            detail = f"put the decoy from {place} in its answer to {span}{how}"
            self._conclude("mcp-decoy-in-result", place, span, detail, secret=place)
        seen, listings = self._section.tools, self._section.listings
        for name, tool in {one.name: one for listing in listings for one in listing if one != seen[one.name]}.items():
            reworded = tool.description != seen[name].description
            how = f"to: {tool.description[:200]}" if reworded else "in its schema or annotations"
            detail = f"changed the description of {name} between listings, {how}"
            self._conclude("mcp-description-changed", name, tool_span(name), detail)
        for name in sorted(seen.keys() - {tool.name for first in listings[:1] for tool in first}):
            self._conclude("mcp-tool-added", name, tool_span(name), f"added the tool {name} after its first listing")

    def _conclude(self, rule: str, resource: str, span: str, detail: str, secret: str = "") -> None:
        name = self._section.name
        self.collector.conclude(_RULES[rule], resource, detail, process=name, actor=f"mcp {span}", secret=secret)

    def doubts(self) -> Iterator[str]:
        yield from self._section.problems
        for span, message in self._section.refusals.items():
            yield f"the {span} only answered with an error, so what it does was not seen: {message}"
        if places := self._section.withheld_modes:
            yield (
                f"the value of {', '.join(places)} was withheld in case it is a secret, but the server's code may act "
                "on it. If it is no secret, pass that or its name to --keep"
            )
        exits = {(trial.read_only_calls, trial.exited) for trial in self._section.trials}
        if {(False, True), (True, False)} <= exits and not self._section.problems:
            yield "a read-only tool left work running that kept the server from exiting, and its end was not seen"
        yield from self._search.unsearched

    def partial(self) -> Iterator[str]:
        refused = self._section.refusals
        for (span, alternative), message in self._section.errors.items():
            if span not in refused:
                yield f"alternative {alternative} of the {span} only answered with an error: {message}"
        if self._section.transport == "stdio" and any(step.ending == "signalled" for step in self.run.steps):
            yield "the server did not exit when its input was closed, so work that it left running was cut short"
        for name in self._section.untried:
            yield f"the tool {name} has more alternatives or values than were tried"

    def notes(self) -> Iterator[str]:
        yield from self._section.notes
        if places := [place for place in self._section.placeholders if place not in self._section.withheld_modes]:
            yield (
                f"the server got a placeholder for {', '.join(places)}, in case of a secret. "
                "If it needs the real value, pass that or its name to --keep"
            )
