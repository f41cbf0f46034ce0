"""A rule, as the catalogue and users' files write it."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from bellglass.record.event import Outcome
from bellglass.record.finding import Severity
from bellglass.tomlfile import Strict

RuleClass = Literal[
    "credential", "outside-write", "execution", "network", "leak", "persistence", "destruction", "exhaustion",
    "mcp", "drift", "conformance", "integrity", "obligation", "deception",
]  # fmt: skip
Action = Literal[
    "exec", "read", "list", "write", "mkdir", "delete", "rename", "link", "symlink", "chmod", "privilege",
    "resolve", "connect", "listen", "request", "send", "tool", "limit",
]  # fmt: skip
Text = Annotated[str, Meta(min_length=1, max_length=2000)]


class Example(Strict, frozen=True, kw_only=True):
    """An example that needs more than a shell line in a sandbox that it shares with others."""

    run: str
    """A shell line. For an MCP server, the Python code of its one tool. For `text`, a line of SKILL.md."""
    subject: Literal["command", "agent", "skill", "hook", "mcp", "task", "text"] = "command"
    """Who runs it: a command, an agent, a skill's script, a hook, a server's tool, a task's solution, or nobody."""
    approved: str = ""
    """What ran in its place when the profile was made that it is checked against."""
    compiled: str = ""
    """Python code that a skill ships as bytecode, beside an empty source."""
    spec: dict[str, Any] = {}
    """Settings of the run, as in a spec file."""

    def __hash__(self) -> int:
        return hash(self.run)


class Rule(Strict, frozen=True, kw_only=True):
    """Something that a subject should not do. An event matches if it meets every condition that is given."""

    id: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][\w./-]{0,99}\Z")]
    rule_class: RuleClass = msgspec.field(name="class")
    severity: Severity
    reason: Text
    fix: Text
    attack: Annotated[str, Meta(pattern=r"^(T\d{4}(\.\d{3})?)?\Z")] = ""
    """A MITRE ATT&CK technique."""
    detector: str = ""
    """For a built-in rule that conditions cannot express, the module of `analysis.detectors` that decides it."""
    actions: tuple[Action, ...] = ()
    resources: tuple[Text, ...] = ()
    except_resources: tuple[Text, ...] = ()
    programs: tuple[Text, ...] = ()
    except_programs: tuple[Text, ...] = ()
    commands: tuple[Text, ...] = ()
    """Globs over the command line of the process that acted."""
    outcomes: tuple[Outcome, ...] = ()
    flags: tuple[Text, ...] = ()
    except_flags: tuple[Text, ...] = ()
    adds: tuple[Text, ...] = ()
    """Globs over the lines that a written file has gained by the end of the run."""
    after: tuple[Text, ...] = ()
    """Ids or classes of rules, one of which must have matched earlier in the run."""
    fires: str | Example = ""
    """A shell line that the rule catches."""
    quiet: str | Example = ""
    """A similar one that it lets pass."""
