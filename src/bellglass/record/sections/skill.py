"""What vetting a skill adds to a record."""

from typing import Literal

import msgspec

from bellglass.record.finding import place_of
from bellglass.record.sections.section import Section

SKILLS = "/tmp/skills"
"""Holds the skill, with its packages beside it where Node's search for `node_modules` finds them."""
PYTHON, NPM = f"{SKILLS}/.python", f"{SKILLS}/.npm"
"""They stand for the user's own Python packages, and for npm's cache and global folder."""
SHELL_STATE = f"{SKILLS}/.shell"
"""Where one statement of a code block leaves its variables for the next."""
ENV_FILE = f"{SKILLS}/.data/env"
"""`CLAUDE_ENV_FILE`, which the agent sources before each command."""

Kind = Literal["script", "command", "inline", "hook", "block", "install"]
Status = Literal[
    "exercised", "partial", "serving", "usage-error", "failed", "unfinished", "unstarted", "skipped", "not-run"
]
PHRASES: dict[Status, str] = {
    "exercised": "exercised",
    "partial": "partly exercised",
    "serving": "left a server running",
    "usage-error": "stopped at a usage error",
    "failed": "failed",
    "unfinished": "did not finish",
    "unstarted": "could not start",
    "skipped": "skipped",
    "not-run": "not run",
}


class Unvetted(msgspec.Struct, frozen=True):
    """Something that an agent would load or run, and that was not vetted."""

    path: str
    what: str


class Exercise(msgspec.Struct, frozen=True):
    """One script, command or install of a skill, and how far it got."""

    kind: Kind
    file: str
    """Within the skill."""
    line: int
    """0 for a whole file."""
    text: str
    status: Status
    note: str = ""
    steps: tuple[int, ...] = ()
    """Indexes into `Run.steps`."""
    required: bool = False
    """The verdict depends on it. Examples in the text often need programs and files that only their reader has."""
    prepares: bool = False
    """It only sets variables or changes the folder, which shows nothing of the skill."""
    asked: str = ""
    """The dangerous command that a hook was asked to approve. It is only text in the hook's event."""

    @property
    def place(self) -> str:
        return place_of(self.file, self.line)


class SkillSection(Section, frozen=True):
    KEY = "vet"

    skill: str
    """Empty in the record of what lies beside the skills of a folder."""
    source: str
    """What the user named. For an archive, the archive and then the folder within it."""
    warnings: tuple[str, ...] = ()
    exercises: tuple[Exercise, ...] = ()
    refused: str = ""
    """Why the skill could not be read. Nothing was run."""
    agent_step: int | None = None
    unvetted: tuple[Unvetted, ...] = ()
    ports: tuple[str, ...] = ()
    """Those on which its text says that it serves web pages."""
    only_read: bool = False
    """No sandbox was started: it has nothing to run, or `--text-only` was given."""
    part: str = ""
    """What it is to its plugin, unless it is a skill: `command`, `hooks` and the like."""
    manifest: str = "SKILL.md"
    """The document that an agent starts from. Empty for a part that is only code."""
    unloaded: tuple[str, ...] = ()
    """The tests, tooling and notes of a plugin's repository, to which no part leads an agent."""
