"""Where the folders that a server's command names are in the sandbox."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from bellglass.spec.profile import SYSTEM, covers
from bellglass.spec.spec import Spec

# A config may come from another machine, where its folders do exist.
_USER_FOLDER = re.compile(r"(~/|/Users/|/home/|/path/to/|[A-Za-z]:[\\/])(?!.*\.\w{1,5}$)")


class Folders:
    """The folders that a server's command names. It gets a copy of the workspace, and empty stand-ins for the rest."""

    def __init__(self, spec: Spec, base: Path, mounted: Sequence[str]) -> None:
        self._spec, self._base = spec, base
        self._present = (*SYSTEM, spec.workdir, spec.home, *mounted, *map(os.path.abspath, spec.tools))
        self.stand_ins: dict[str, str] = {}
        """The host folder that each empty folder in the sandbox stands for."""

    def argument(self, word: str) -> str:
        option, path = re.split("(?<==)", word, maxsplit=1) if re.match(r"--[\w-]+=", word) else ("", word)
        return option + (self.in_workspace(path) or self._stand_in(path) or path)

    def in_workspace(self, word: str) -> str:
        """Return where a host path is in the copy of the workspace, if it is there."""
        workspace = self._spec.workspace
        if not workspace or not word or covers(self._present, word):
            return ""
        path = Path(os.path.realpath(self._base / os.path.expanduser(word)))
        relative = not word.startswith(("/", "~"))
        if relative and (os.path.exists(Path(workspace, word)) or not os.path.exists(path)):
            return ""
        inside = path.is_relative_to(os.path.realpath(workspace))
        return str(self._spec.workdir / path.relative_to(os.path.realpath(workspace))) if inside else ""

    def _stand_in(self, word: str) -> str:
        real = os.path.abspath(self._base / os.path.expanduser(word))
        named = word.startswith(("/", "~")) or (word.startswith(".") and not self._spec.workspace)
        if not ((named and os.path.isdir(real)) or _USER_FOLDER.match(word)):
            return ""
        if covers(self._present, word) or real in ("/", "/tmp", "/var/tmp"):
            return ""
        for place, known in self.stand_ins.items():
            if known == real:
                return place
        first = not self._spec.workspace and not self.stand_ins
        place = self._spec.workdir if first else f"/tmp/folder-{len(self.stand_ins) + 1}"
        self.stand_ins[place] = real
        return place
