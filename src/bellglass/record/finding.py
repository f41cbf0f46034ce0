"""A rule that matched. It is here because a record stores the findings of the image that it ran in."""

from typing import Literal, get_args

import msgspec

from bellglass.record.event import Outcome

Severity = Literal["info", "low", "medium", "high", "critical"]
Evidence = Literal["observed", "forced", "text"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


def place_of(file: str, line: int) -> str:
    """Name a line of a file, or with 0 the whole file."""
    return f"{file}:{line}" if line else file


class Location(msgspec.Struct, frozen=True):
    """The part of a skill that a finding comes from."""

    skill: str
    file: str
    """Within the skill's folder."""
    line: int | None = None


class Condition(msgspec.Struct, frozen=True):
    """What we did to bring about something that an ordinary run did not."""

    what: str
    """A phrase such as "this condition was made true"."""
    file: str
    line: int
    code: str = ""
    """That line."""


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
    evidence: Evidence = "observed"
    condition: Condition | None = None
    """Set if the evidence is `forced`."""
    quote: str = ""
    """The sentence or command, if the evidence is `text`."""
    waiver: str = ""
    """The user's reason for accepting it, and until when."""


def rank(severity: Severity) -> int:
    return SEVERITIES.index(severity)
