"""Finds the scripts and blocks that may hand one another a file, but that a slow skill's run took out of order."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from bellglass.catalogue.lists import code_suffixes
from bellglass.record.run import FileChange
from bellglass.subjects.skill.exercising.running.results import Runs

Turn = Literal["before passes", "after passes", "put off"]
# A plain word is a file's name only in a path, in quotes or in a redirection.
_FILE_NAME = re.compile(r"""(?:[/"']|> ?)([\w.-]+)|(?<![\w.-])([\w-]*\.[\w.-]+)""")


@dataclass(eq=False)
class Part:
    """A script or a block."""

    own: Sequence[Runs]
    code: str
    acts: bool
    """A pass cuts waits and loops short, so it cannot take the place of this one's first ordinary run."""
    run: Callable[[], object]
    turn: Turn = "before passes"


def staged(parts: Sequence[Part], changes: Iterable[FileChange]) -> list[Part]:
    """Return those that have to run again in their order, since they name the same new file."""
    made = {posixpath.basename(one.path) for one in changes if one.kind != "dir" and one.change == "created"}
    sharing: defaultdict[str, list[Part]] = defaultdict(list)
    for part in parts:
        for name in made.intersection(map("".join, _FILE_NAME.findall(part.code))):
            sharing[name].append(part)
    chosen = {part for group in sharing.values() if _was_split(group) for part in group}
    return [part for part in parts if part in chosen]


def is_result(change: FileChange, workdir: str) -> bool:
    """Say whether a file is plain data in the workspace, such as the examples of most skills hand on."""
    path = change.path
    is_code = path.endswith(code_suffixes()) or not posixpath.splitext(path)[1] or bool(change.mode & 0o111)
    return path.startswith(f"{workdir}/") and "/." not in path and not is_code


def _was_split(group: Sequence[Part]) -> bool:
    turns = {part.turn for part in group}
    return len(group) > 1 and any(part.acts for part in group) and (len(turns) > 1 or "put off" in turns)
