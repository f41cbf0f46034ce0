"""Whose agents are looked at: a home, a project, and the variables that move an agent's folder."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bellglass.errors import BellglassError


@dataclass(frozen=True, eq=False)
class Machine:
    home: Path
    project: Path
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    system: Path | None = None
    """The root of its file system, if the places that an administrator manages are to be read."""


def machine_of(home: Path | None, project: Path | None) -> Machine:
    """A home that is named may be another user's or a copy, so this machine's variables and policy do not apply."""
    for folder in filter(None, (home, project)):
        if not os.path.isdir(folder):
            raise BellglassError(f"{folder} is not a folder", "Check the path")
    start = Path(os.path.abspath(project or "."))
    return Machine(Path(os.path.abspath(home)), start) if home else Machine(Path.home(), start, os.environ, Path("/"))
