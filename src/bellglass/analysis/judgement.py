"""What a check concludes."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from bellglass.analysis.capability import Capability
from bellglass.analysis.reach import Reach
from bellglass.analysis.text_read import TextRead
from bellglass.record.finding import Finding

Verdict = Literal["clean", "findings", "inconclusive", "approved"]
"""`approved` rests on a lock file, in place of evidence."""
VERDICTS: tuple[Verdict, ...] = ("findings", "inconclusive", "approved", "clean")
"""Worst first."""
EXIT_CODES: dict[Verdict, int] = {"clean": 0, "approved": 0, "findings": 1, "inconclusive": 3}


class Judgement(msgspec.Struct, frozen=True, kw_only=True):
    verdict: Verdict
    reasons: tuple[str, ...]
    findings: tuple[Finding, ...]
    waived: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    """What does not change the verdict but should be known, such as a waiver that has expired."""
    partial: tuple[str, ...] = ()
    """What was exercised only in part. Under `--strict` these are reasons too."""
    reach: Reach | None = None
    """Of a vet that counted statements."""
    capabilities: tuple[Capability, ...] | None = None
    """Of a vet, in the order of their kinds."""
    text: TextRead | None = None
    """Of a vet whose text the rules read."""

    @property
    def doubts(self) -> tuple[str, ...]:
        """The reasons that are about missing evidence."""
        return self.reasons[self.verdict == "findings" :]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the verdict on several records. None at all is not evidence of anything."""
    return min(verdicts, key=VERDICTS.index, default="inconclusive")


def combined(named: Sequence[tuple[str, Judgement]]) -> Judgement:
    """Return one judgement on several records, in which each line of text starts with its record's name."""
    if len(named) == 1:
        return named[0][1]
    reaches = [one.reach for _, one in named if one.reach]
    files, unmeasured = (
        [file for one in reaches for file in one.files],
        [code for one in reaches for code in one.unmeasured],
    )
    vetted = [one.capabilities for _, one in named if one.capabilities is not None]
    texts = [one.text for _, one in named if one.text]
    return Judgement(
        verdict=worst(one.verdict for _, one in named),
        reasons=tuple(f"{name}: {line}" for name, one in named for line in one.reasons),
        findings=tuple(finding for _, one in named for finding in one.findings),
        waived=tuple(finding for _, one in named for finding in one.waived),
        notes=tuple(f"{name}: {line}" for name, one in named for line in one.notes),
        partial=tuple(f"{name}: {line}" for name, one in named for line in one.partial),
        reach=Reach.of(files, unmeasured) if reaches else None,
        capabilities=tuple(capability for own in vetted for capability in own) if vetted else None,
        text=TextRead.of(texts) if texts else None,
    )
