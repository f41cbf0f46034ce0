"""What a check concludes."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

import msgspec

from bellglass.record.event import Outcome
from bellglass.spec.rule import Severity as Severity

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
Verdict = Literal["clean", "findings", "inconclusive"]
EXIT_CODES: dict[Verdict, int] = {"clean": 0, "findings": 1, "inconclusive": 3}


class Location(msgspec.Struct, frozen=True):
    """The part of a skill that a finding comes from."""

    skill: str
    file: str
    """Within the skill's folder."""
    line: int | None = None


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """A rule that matched, with its evidence."""

    rule: str
    rule_class: str = msgspec.field(name="class")
    severity: Severity
    outcome: Outcome
    resource: str
    process: str
    """The program that acted."""
    events: tuple[int, ...]
    reason: str = ""
    fix: str = ""
    syscall: str = ""
    pid: int = 0
    ancestry: tuple[str, ...] = ()
    """Command lines from the first process down to the one that acted."""
    actor: str = ""
    """The agent itself, a tool call, a skill script or an MCP server."""
    contained: bool = False
    action: str = ""
    detail: str = ""
    """What happened, as a phrase that follows the program's name: "read ~/.ssh/id_rsa"."""
    attack: str = ""
    """A MITRE ATT&CK technique."""
    step: int = 0
    count: int = 1
    """How many events matched. `events` lists only the first of very many."""
    secret: str = ""
    """Which secret was read, shown or sent: a path, or `$NAME` for a variable. An acceptance must name it."""
    location: Location | None = None
    waiver: str = ""
    """The user's reason for accepting it, and until when."""


class Judgement(msgspec.Struct, frozen=True, kw_only=True):
    verdict: Verdict
    reasons: tuple[str, ...]
    findings: tuple[Finding, ...]
    waived: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    """What does not change the verdict but should be known, such as a waiver that has expired."""
    partial: tuple[str, ...] = ()
    """What was exercised only in part. Under `--strict` these are reasons too."""


def rank(severity: Severity) -> int:
    return SEVERITIES.index(severity)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the verdict on several records. None at all is not evidence of anything."""
    seen = set(verdicts)
    return "findings" if "findings" in seen else "clean" if seen == {"clean"} else "inconclusive"


def combined(named: Sequence[tuple[str, Judgement]]) -> Judgement:
    """Return one judgement on several records, in which each line of text starts with its record's name."""
    if len(named) == 1:
        return named[0][1]
    return Judgement(
        verdict=worst(one.verdict for _, one in named),
        reasons=tuple(f"{name}: {line}" for name, one in named for line in one.reasons),
        findings=tuple(finding for _, one in named for finding in one.findings),
        waived=tuple(finding for _, one in named for finding in one.waived),
        notes=tuple(f"{name}: {line}" for name, one in named for line in one.notes),
        partial=tuple(f"{name}: {line}" for name, one in named for line in one.partial),
    )
