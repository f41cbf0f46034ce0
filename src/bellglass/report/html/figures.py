"""The columns by which the table of subjects is sorted and filtered."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from bellglass.analysis.capability import KINDS, Capability
from bellglass.report.overview import Part


@dataclass(frozen=True)
class Figures:
    findings: int
    waived: int
    ran: int
    statements: int
    capabilities: tuple[Capability, ...]
    """One for each kind and resource."""

    @property
    def kinds(self) -> str:
        counts = Counter(one.kind for one in self.capabilities)
        return ", ".join(f"{counts[kind]}\xa0{kind}{'s' * (counts[kind] > 1)}" for kind in KINDS if counts[kind])

    @property
    def tags(self) -> list[str]:
        """None is also a verdict or a kind of subject, which are tags of the same row."""
        has = {"any finding": self.findings, "waived findings": self.waived, "missed code": self.statements - self.ran}
        kinds = {one.kind for one in self.capabilities}
        return [tag for tag, count in has.items() if count] + [f"{kind}s" for kind in KINDS if kind in kinds]


def figures(parts: Sequence[Part]) -> Figures:
    judgements = [part.judgement for part in parts]
    reaches = [one.reach for one in judgements if one.reach]
    capabilities = {(one.kind, one.resource): one for own in judgements for one in own.capabilities or ()}
    return Figures(
        findings=sum(len(one.findings) for one in judgements),
        waived=sum(len(one.waived) for one in judgements),
        ran=sum(one.ran for one in reaches),
        statements=sum(one.statements for one in reaches),
        capabilities=tuple(capabilities.values()),
    )
