"""Rules as data: the built-in ones, and those that users add in a TOML file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from bellglass.errors import BellglassError
from bellglass.record.event import Outcome
from bellglass.record.finding import Severity
from bellglass.tomlfile import Strict, load_toml, suggest

RuleClass = Literal[
    "credential", "outside-write", "execution", "network", "leak", "persistence", "destruction", "exhaustion",
    "mcp", "drift", "conformance", "integrity", "obligation",
]  # fmt: skip
Action = Literal[
    "exec", "read", "list", "write", "mkdir", "delete", "rename", "link", "symlink", "chmod", "privilege",
    "resolve", "connect", "listen", "request", "send", "tool", "limit",
]  # fmt: skip
Text = Annotated[str, Meta(min_length=1, max_length=2000)]


class Example(Strict, frozen=True, kw_only=True):
    """An example that needs more than a shell line in a sandbox that it shares with others."""

    run: str
    """A shell line. For an MCP server, the Python code of its one tool."""
    subject: Literal["command", "agent", "skill", "mcp", "task"] = "command"
    """Who runs it: a command, an agent's tool call, a skill's script, a server's tool, or a task's solution."""
    approved: str = ""
    """What ran in its place when the profile was made that it is checked against."""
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


class _RuleFile(Strict, frozen=True):
    rule: Annotated[tuple[Rule, ...], Meta(max_length=5000)] = ()


def load_rules(paths: Iterable[Path], built_in: Iterable[Rule]) -> tuple[Rule, ...]:
    """Read users' rule files. A rule that could never match is an error, as it would look like safety."""
    known = {rule.id: rule for rule in built_in}
    added: list[tuple[Path, Rule]] = []
    for path in paths:
        rules = load_toml(path, _RuleFile).rule
        if not rules:
            raise BellglassError(f"{path} holds no rule", "Start each rule with a `[[rule]]` line")
        for rule in rules:
            if rule.id in known:
                raise BellglassError(f"{path}: there is already a rule `{rule.id}`", "Give this one another id")
            if not rule.actions:
                raise BellglassError(f"{path}: rule `{rule.id}` names no action", 'Add one, as in `actions = ["read"]`')
            if "tool" in rule.actions:
                fix = "Match what the call did, with `exec`, `read`, `write` or `request`"
                raise BellglassError(f"{path}: rule `{rule.id}` has the action `tool`, which no run records", fix)
            if rule.adds and rule.actions != ("write",):
                raise BellglassError(f"{path}: rule `{rule.id}` has `adds`", 'Give it `actions = ["write"]`')
            known[rule.id] = rule
            added.append((path, rule))
    names = {*known, *(rule.rule_class for rule in known.values())}
    for path, rule in added:
        for name in rule.after:
            if name not in names:
                raise BellglassError(
                    f"{path}: rule `{rule.id}` comes after `{name}`, which is no rule or class", suggest(name, names)
                )
    return tuple(rule for _, rule in added)
