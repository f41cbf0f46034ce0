"""A plugin as its manifest declares it, whichever agent it is for. Paths of parts count from its root."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from bellglass.subjects.mcp.config import Server
from bellglass.subjects.skill.hooks.hook import Hook as Hook

BUNDLES = (".mcpb", ".dxt")


@dataclass(frozen=True)
class SkillPart:
    folder: str


@dataclass(frozen=True)
class PromptPart:
    """A file that the agent is given as text."""

    kind: Literal["command", "subagent", "instructions"]
    name: str
    file: str
    line: int = 0
    text: str = ""
    """The prompt, if it is only one value of a JSON or TOML file. It starts at `line`."""


@dataclass(frozen=True)
class HooksPart:
    """The hooks of one file."""

    hooks: tuple[Hook, ...]
    name: str = "hooks"


@dataclass(frozen=True)
class ProgramPart:
    """Code that the agent starts or loads by itself: a language server, a monitor, a status line or a module."""

    kind: Literal["language-server", "monitor", "helper", "module", "program"]
    name: str
    file: str
    line: int = 0
    command: str = ""
    """A shell line. A module, or a program that a plugin puts on the PATH, has none: it is `file`."""


@dataclass(frozen=True)
class ServerPart:
    server: Server
    """With its root variables resolved to the plugin's folder on the host."""
    file: str
    line: int = 0


@dataclass(frozen=True)
class UnknownPart:
    """Something that the agent may load and that was not understood. Its plugin is never `clean`."""

    path: str
    what: str
    line: int = 0
    """If it is one value of the file at `path`, and not all of it."""
    key: str = ""


@dataclass(frozen=True)
class BundlePart:
    """An archive that holds more. It is unpacked and searched before any part becomes a subject."""

    file: str


Part = SkillPart | PromptPart | HooksPart | ProgramPart | ServerPart | UnknownPart | BundlePart


def file_of(part: Part) -> str:
    match part:
        case SkillPart(folder=path) | UnknownPart(path=path):
            return path
        case HooksPart():
            return part.hooks[0].file
    return part.file


@dataclass(frozen=True, kw_only=True)
class Plugin:
    name: str
    """Empty for what a project's own files declare. Its root is then a working folder, or even a home."""
    agent: str
    """Whose format it has, by the name of that agent's preset if it has one."""
    root: Path
    source: str
    """Where the user knows it from."""
    version: str = ""
    root_variables: tuple[str, ...] = ()
    """The variables that the agent resolves to `root`, such as `CLAUDE_PLUGIN_ROOT`."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """Other variables that the agent fills in, with a default or a placeholder for each."""
    parts: tuple[Part, ...] = ()
