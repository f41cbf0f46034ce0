"""What imports may do and still be saved. Any others run afresh in each step, so that each step shows what they do."""

import posixpath
from collections.abc import Iterable

from bellglass.capture.gaps import Gaps
from bellglass.capture.paths import Links
from bellglass.record.event import Event
from bellglass.record.run import StepResult
from bellglass.record.sections.skill import SKILLS
from bellglass.subjects.snapshots.runtime.quiet import may_change, may_read
from bellglass.subjects.stage import Stage

_PROGRAMS = ("fc-list", "ldconfig", "lscpu", "uname")
"""Those with which matplotlib, ctypes, NumPy and `platform` ask about the machine."""
_CACHES = (".cache/matplotlib", ".config/matplotlib", ".cache/fontconfig")
_TEMPORARY = ("/tmp/", "/dev/shm/", "/dev/null/")
_MOST_WARNINGS = 4096
"""Bytes of standard error, which each warm start prints again."""
_CHANGES = {"write", "mkdir", "delete", "rename", "link", "chmod"}


class Quiet:
    def __init__(self, stage: Stage, libraries: Iterable[str]) -> None:
        """`libraries` are the names that are imported."""
        self._stage, session, spec = stage, stage.session, stage.session.spec
        own = (f"{spec.home}/.cache/{name}/" for name in libraries)
        caches = [folder for folder in own if not any(decoy.place.startswith(folder) for decoy in session.decoys)]
        self.rules = {
            "programs": _PROGRAMS,
            "caches": (*caches, *(f"{spec.home}/{name}/" for name in _CACHES)),
            "hidden": (f"{spec.home}/.",),
            "temporary": _TEMPORARY,
            "private": (f"{spec.home}/", f"{spec.workdir}/", f"{SKILLS}/"),
            "packages": tuple(f"{folder}/" for folder in stage.packages),
        }
        """The runtime goes by these to stop in good time. Only the recorder is believed."""

    def was(self, number: int, result: StepResult) -> bool:
        session, gaps = self._stage.session, Gaps()
        if result.survivors or result.limit or result.stderr[1] - result.stderr[0] > _MOST_WARNINGS:
            return False
        if not self._stage.is_fresh():  # by what they left, the next imports could tell that they are not the first
            return False
        events = session.calls(number, Links(session.sandbox.readlink), gaps)
        started = next(events, None)
        return started is not None and all(map(self._allows, events)) and not gaps.all()

    def _allows(self, event: Event) -> bool:
        path = event.resource
        if event.action in ("read", "list"):
            is_secret = event.origin or not may_read(path, self.rules) or path.endswith(("/environ", "/mem"))
            return event.outcome == "failed" or not is_secret
        if event.action in _CHANGES:
            inside = all(may_change(one, self.rules, event.action == "mkdir") for one in (path, event.target or path))
            # fontconfig tries each of its folders in turn.
            return inside or event.error == "EROFS" or (event.program == "/usr/bin/fc-list" and bool(event.error))
        if event.action == "exec":
            return event.outcome == "failed" or (path.startswith("/usr/") and posixpath.basename(path) in _PROGRAMS)
        return event.action in ("spawn", "exit")
