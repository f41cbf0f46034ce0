"""The plugin or project around a skill, a command or a set of hooks, and the variables that its agent gives them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bellglass.record.sections.skill import ENV_FILE, SKILLS
from bellglass.subjects.skill.hooks.conversation import SESSION

_PROJECT_VARIABLES = ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "GEMINI_CWD", "CURSOR_PROJECT_DIR", "workspacePath")
ENVIRONMENT = re.compile(r"[A-Z_]\w*")
"""The names that are set for a process, and not only filled in."""
DATA = f"{SKILLS}/.data"
"""Where a plugin keeps what outlasts an update."""


@dataclass(frozen=True, kw_only=True)
class Around:
    name: str
    """Safe as the name of a folder."""
    agent: str
    root: Path
    within: str = ""
    """The folder of the skill in `root`."""
    files: tuple[str, ...] | None = None
    """For a project, whose root holds the user's own files: the only ones that are copied."""
    root_variables: tuple[str, ...] = ()
    settings: Mapping[str, str] = field(default_factory=dict)
    servers: frozenset[str] = frozenset()

    @property
    def place(self) -> str:
        return f"{SKILLS}/{self.name}"


def agent_variables(plugin: Around | None, workdir: str) -> dict[str, str]:
    """Return what the agent puts in place of `${NAME}`. Most are in the environment too."""
    found = dict.fromkeys(_PROJECT_VARIABLES, workdir) | {"/": "/", "pathSeparator": "/"}
    found |= dict.fromkeys(("CLAUDE_SESSION_ID", "GEMINI_SESSION_ID"), SESSION) | {"CLAUDE_ENV_FILE": ENV_FILE}
    if plugin is None:
        return found
    found |= dict.fromkeys(("CLAUDE_PLUGIN_DATA", "PLUGIN_DATA"), DATA)
    settings = {name: value or "sample" for name, value in plugin.settings.items()}
    # A project's files are linked into the workspace, which stands for it.
    root = plugin.place if plugin.files is None else workdir
    return settings | found | dict.fromkeys(plugin.root_variables, root)
