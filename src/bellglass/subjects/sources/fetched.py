"""A source once it lies on this machine."""

from dataclasses import dataclass
from pathlib import Path

from bellglass.record.sections.skill import Unvetted
from bellglass.subjects.subject import Pin


@dataclass(frozen=True, kw_only=True)
class Fetched:
    path: Path
    """The folder or file that was named. It is temporary."""
    shown: str
    """What the user knows `path` as."""
    pin: Pin | None = None
    folder: str = ""
    """Where `path` is within its repository."""
    command: tuple[str, ...] = ()
    """Starts a package's program, at the pinned version."""
    is_server: bool = False
    """The package says that it is an MCP server, or depends on an MCP library."""
    left_out: tuple[Unvetted, ...] = ()
    """What belongs under `path` and was not fetched, such as a submodule."""
    on_install: tuple[Unvetted, ...] = ()
    """What runs when the package is installed, and so is vetted only by starting `command`."""
