"""A record beside the approval of its subject: what that accepts, and what is new."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from bellglass.analysis.approval.approvals import Approvals
from bellglass.analysis.approval.traits import Traits, is_covered
from bellglass.analysis.capability import Capability, Kind
from bellglass.analysis.context.uses import quoted_from
from bellglass.analysis.judgement import Judgement
from bellglass.catalogue.rules import rule_file
from bellglass.record.finding import Evidence, Finding, Severity, rank
from bellglass.record.record import Record
from bellglass.record.sections.mcp import INSTRUCTIONS
from bellglass.record.sections.origin import OriginSection
from bellglass.spec.lock import Approval

_NEW: dict[Kind, tuple[str, str]] = {
    "host": ("drift-host", "connects to"),
    "credential": ("drift-read", "uses"),
    "program": ("drift-program", "runs"),
    "install": ("drift-program", "installs"),
    "write": ("drift-write", "writes"),
}
_REASON = "The approval does not cover this."
_FIX = "See what changed with `bellglass diff`. If it is meant to, `bellglass approve` this record."


def settled(record: Record, approvals: Approvals | None) -> Judgement:
    """Judge the record of a subject that was not run, since its content was approved."""
    origin = OriginSection.of(record)
    entry = approvals.of_content(origin) if approvals and origin else None
    if approvals and origin and entry and not record.verify():
        reason = f"it is unchanged since it was approved, and was not run again: {entry.reason}"
        return Judgement(verdict="approved", reasons=(reason,), findings=())
    doubt = "it was not run, since a lock file approved it; judge it by that file, with --approved, or vet it again"
    return Judgement(verdict="inconclusive", reasons=(*record.verify()[:1], doubt), findings=())


class Review:
    def __init__(self, record: Record, approvals: Approvals) -> None:
        self.traits = traits = Traits(record)
        self._approvals = approvals
        self.entry = approvals.of_subject(traits.origin) if traits.sections.origin else None
        self._accepted = (
            {replace(one, severity="info", quote=""): one for one in self.entry.findings} if self.entry else {}
        )

    def waiver(self, finding: Finding) -> str:
        known = (
            self._accepted.get(replace(self.traits.finding(finding), severity="info", quote=""))
            if self._accepted
            else None
        )
        is_accepted = known and rank(finding.severity) <= rank(known.severity)
        return f"approved: {self.entry.reason}" if self.entry and is_accepted else ""

    def new_findings(self, capabilities: Sequence[Capability]) -> Iterator[Finding]:
        if not (entry := self.entry):
            origin = self.traits.origin
            if self._approvals.has_plugin_of(origin):
                yield self._finding("drift-skill", origin.name, f"is a new part of {origin.plugin} ({origin.kind})")
            return
        for (kind, name), one in self.traits.capabilities(capabilities).items():
            if not is_covered(kind, name, getattr(entry, f"{kind}s")):
                rule, verb = _NEW[kind]
                yield self._finding(rule, name, f"now also {verb} {name}", evidence=one.evidence)
        yield from self._new_tools(entry)
        for name, value in self.traits.offers.items():
            if entry.offers.get(name) != value:
                did = "has changed the" if name in entry.offers else "now also offers the"
                yield self._finding("drift-tool", name, f"{did} {name}")

    def concluded(self, judgement: Judgement) -> Judgement:
        """Take out the gaps that were approved. What then passes, passes by the approval, and is not `clean`."""
        entry, traits = self.entry, self.traits
        judgement = replace(judgement, notes=(*judgement.notes, self._note()))
        if not entry:
            return judgement
        # What was not seen of the approved code says nothing of other code.
        is_same = traits.code and entry.code == traits.code and self._approvals.is_only_lock(traits.origin)
        accepted = entry.gaps if is_same and not traits.record.verify() else ()
        doubts = [doubt for doubt in traits.doubts(judgement) if traits.gap(doubt) not in accepted]
        if judgement.verdict == "findings":
            return replace(judgement, reasons=(judgement.reasons[0], *doubts))
        if doubts:
            return replace(judgement, verdict="inconclusive", reasons=tuple(doubts))
        if judgement.verdict == "clean" and all(one.severity == "low" for one in judgement.waived if self.waiver(one)):
            return judgement
        return replace(
            judgement, verdict="approved", reasons=(f"nothing is new since it was approved: {entry.reason}",)
        )

    def _note(self) -> str:
        entry, origin, file = self.entry, self.traits.origin, self._approvals.file
        if not entry:
            return f"{file} has no approval of it, so it is judged as any other"
        if origin.content and origin.content == entry.content:
            return f"it has the content that {file} approves, and only what is new counts"
        was = f" at {entry.version}" if entry.version else ""
        why = f"has no fixed content ({origin.unfixed})" if origin.unfixed else "has changed"
        return f"it was approved{was} and {why}, so it was vetted again and only what is new counts"

    def _new_tools(self, entry: Approval) -> Iterator[Finding]:
        for name, value in self.traits.tools.items():
            before, after = entry.descriptions.get(name, ""), self.traits.descriptions.get(name, "")
            if name not in entry.tools:
                what = "gives the instructions" if name == INSTRUCTIONS else f"offers {name}:"
                yield self._finding("drift-tool", name, f"now also {what} {quoted_from(after, '')}")
            elif entry.tools[name] == value:
                continue
            elif before == after:
                yield self._finding("drift-tool", name, f"has changed the schema or annotations of {name}")
            else:
                old, new = quoted_from(before, after), quoted_from(after, before)
                detail = f"has changed the description of {name} from {old} to {new}"
                yield self._finding("drift-tool", name, detail, "high")  # The model obeys this text.

    def _finding(
        self, name: str, resource: str, detail: str, severity: Severity = "medium", evidence: Evidence = "observed"
    ) -> Finding:
        return Finding(
            rule=name,
            rule_class=rule_file("drift")[name].rule_class,
            severity=severity,
            outcome="succeeded",
            resource=resource,
            process=self.traits.origin.name,
            events=(),
            reason=_REASON,
            fix=_FIX,
            detail=detail,
            evidence=evidence,
        )
