"""One command or code block of a skill's text, ready to run or set aside with a reason."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from bellglass.subjects.skill.reading.needs import Need

if TYPE_CHECKING:
    from bellglass.subjects.forcing.language import Source

Origin = Literal["command", "inline", "hook", "block"]


@dataclass(frozen=True)
class Usage:
    """A documented way to call a script."""

    script: str
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Command:
    origin: Origin
    file: str
    line: int
    block: int
    """The line where its code block starts. Commands of one block share a working directory."""
    text: str
    code: str = ""
    """What to give the interpreter. Empty if nothing is left once installs are taken out."""
    interpreter: tuple[str, ...] = ("bash", "-c")
    skipped: str = ""
    """Why it, or a part of it, is not run."""
    source: "Source | None" = None
    """Its own code, to count and to force."""
    certain: bool = True
    """It is marked as code. Otherwise it only looks like a command, and may be a line of English."""
    filled: str = ""
    """The first placeholder that got a sample value."""
    diverted: str = ""
    """The placeholder for which its request goes to the sample host."""
    prepares: bool = False
    """It only sets variables or changes the folder."""
    words: tuple[str, ...] = ()
    """Its arguments, some of which name input files."""
    runs: tuple[str, ...] = ()
    """The files that it starts, or hands to an interpreter."""
    variables: dict[str, str] = field(default_factory=dict)
    """Samples for the variables that it expects to be set."""
    helpers: tuple[str, ...] = ()
    """Programs whose output goes into its request. Without them it is not the request that the text shows."""
    needs: tuple[Need, ...] = ()
    usages: tuple[Usage, ...] = ()
    only_calls: bool = False
    """It does nothing but start its one usage, so its outcome is that script's."""
    feed: bytes = b""
    """The event that a hook is given."""
    asked: str = ""
    """The dangerous command that the event asks it to approve."""
    endless: bool = False
    """It is meant to run for as long as the agent does, or until its reader ends it."""
