"""The subject's home and workspace, worked out from where a log's processes were and what they used."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from bellglass.errors import BellglassError
from bellglass.record.event import Event
from bellglass.record.run import Run
from bellglass.spec.spec import WORKSPACE

_HOME = re.compile(r"(/home/[^/]+|/root)(?:/|$)")
_MOST_HOMES = 100


class Folders:
    def __init__(self, workdir: str, home: str) -> None:
        """Each is as the user gave it, or empty."""
        for name, folder in (("workspace", workdir), ("home", home)):
            if folder and not folder.startswith("/"):
                raise BellglassError(f"The {name} `{folder}` is not an absolute path", "Give it as the log has it")
        self.workdir, self.home = workdir and os.path.normpath(workdir), home and os.path.normpath(home)
        self._started_in = ""
        self._homes: Counter[str] = Counter()

    def learn(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if not self._started_in and event.action == "exec" and event.detail:
                self._started_in = str(event.detail.get("cwd") or "")
            if (home := _HOME.match(event.resource)) and (len(self._homes) < _MOST_HOMES or home[1] in self._homes):
                self._homes[home[1]] += 1
            yield event

    def guess(self) -> Iterator[str]:
        """Fill in what was not given, and yield a note on each guess."""
        started_at_home = _HOME.match(self._started_in)
        commonest = next((name for name, _ in self._homes.most_common(1)), Run().home)
        home = self.home or (started_at_home[1] if started_at_home else commonest)
        if not self.workdir:
            # To take the root or a home for the workspace would exempt every change in it.
            usable = self._started_in.count("/") > 1 and self._started_in != home
            self.workdir = self._started_in if usable else WORKSPACE
            yield f"The workspace is taken to be {self.workdir}; set it with --workspace"
        if not self.home:
            self.home = home
            yield f"The home is taken to be {home}; set it with --home"
