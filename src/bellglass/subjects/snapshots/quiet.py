"""What imports may do and still be saved. Any others run afresh in each step, so that each step shows what they do."""

import posixpath

from bellglass.capture.gaps import Gaps
from bellglass.capture.paths import Links
from bellglass.record.event import Event
from bellglass.record.run import StepResult
from bellglass.record.sections.skill import SKILLS
from bellglass.subjects.snapshots.runtime.conditions import MOST_CONTENT
from bellglass.subjects.snapshots.runtime.quiet import is_kernels, may_change, may_read
from bellglass.subjects.stage import Stage

_PROGRAMS = ("fc-list", "ldconfig", "lscpu", "uname")
"""Those with which matplotlib, ctypes, NumPy and `platform` ask about the machine."""
_CACHES = (".cache/matplotlib", ".config/matplotlib", ".cache/fontconfig")
_SETTINGS = ("", ".", ".cache/", ".config/", ".local/share/")
_TEMPORARY = ("/tmp/", "/dev/shm/", "/dev/null/")
_MOST_OPENED = 100
_MOST_WARNINGS = 1 << 15
"""Bytes of standard error, which each warm start prints again."""
_CHANGES = {"write", "mkdir", "delete", "rename", "link", "chmod"}

Opened = dict[str, bytes | list[str] | None]


class Quiet:
    def __init__(self, stage: Stage) -> None:
        self._stage, session, spec = stage, stage.session, stage.session.spec
        packages, files = tuple(f"{folder}/" for folder in stage.packages), set(stage.first_files)
        sites = {path for path in files if path.endswith("/site-packages") and path.startswith(packages)}
        names = {name.removesuffix(".py") for folder, name in map(posixpath.split, files) if folder in sites}
        # The first import has made the folders in which libraries keep their settings.
        named = (f"{spec.home}/{prefix}{name}" for name in sorted(names) for prefix in _SETTINGS)
        own = (f"{path}/" for path in named if path in files)
        guarded = (f"{spec.workdir}/", *(f"{decoy.place}/" for decoy in session.decoys))
        caches = [folder for folder in own if not any(place.startswith(folder) for place in guarded)]
        self.rules = {
            "programs": _PROGRAMS,
            "caches": (*caches, *(f"{spec.home}/{name}/" for name in _CACHES)),
            "temporary": _TEMPORARY,
            "private": (f"{spec.home}/", f"{spec.workdir}/", f"{SKILLS}/"),
            "packages": packages,
        }
        """The runtime goes by these to stop in good time. Only the recorder is believed."""
        system = ("/usr",) if spec.user == "root" else ("/usr", "/etc")
        # A change inside an installed package is a gap in the record.
        self._unchanging = tuple(f"{folder}/" for folder in (*system, *sites, *spec.tools))

    def opened(self, number: int, result: StepResult) -> Opened | None:
        """Return what a step's imports opened or tried to, or None if they were not quiet.

        The runtime sees only what Python opens. These are the recorder's, and so include what C code opens.
        """
        session, gaps = self._stage.session, Gaps()
        if result.survivors or result.limit or result.stderr[1] - result.stderr[0] > _MOST_WARNINGS:
            return None
        if not self._stage.is_fresh():  # by what they left, the next imports could tell that they are not the first
            return None
        events = session.calls(number, Links(session.sandbox.readlink), gaps)
        started, paths = next(events, None), set()
        for event in events:
            if not self._allows(event):
                return None
            if event.action in ("read", "list") and self._can_change(event.resource):
                paths.add(event.resource)
        if not started or gaps.all() or len(paths) > _MOST_OPENED:
            return None
        opened = {path: self._content(path) for path in sorted(paths)}
        return opened if sum(len(one or ()) for one in opened.values()) < MOST_CONTENT else None

    def _can_change(self, path: str) -> bool:
        return not (is_kernels(path) or f"{path}/".startswith(self._unchanging))

    def _content(self, path: str) -> bytes | list[str] | None:
        """As the runtime's `content` gives it."""
        sandbox = self._stage.session.sandbox
        if not (node := next(sandbox.walk(path), None)):
            return None
        if node.kind != "dir":
            return b"".join(sandbox.read(path, MOST_CONTENT))
        inside: set[str] = set()
        for one in sandbox.walk(path, inside):
            inside.update({one.path} - {path})
        return sorted(map(posixpath.basename, inside))

    def _allows(self, event: Event) -> bool:
        path = event.resource
        if event.action in ("read", "list"):
            is_secret = (
                event.origin or not may_read(path, self.rules) or path.endswith(("/environ", "/cmdline", "/mem"))
            )
            return event.outcome == "failed" or not is_secret
        if event.action in _CHANGES:
            inside = all(may_change(one, self.rules) for one in (path, event.target or path))
            is_idle = event.action == "mkdir" and event.error in ("EEXIST", "ENOENT")
            # fontconfig tries each of its folders in turn.
            return (
                inside
                or is_idle
                or event.error == "EROFS"
                or (event.program == "/usr/bin/fc-list" and bool(event.error))
            )
        if event.action == "exec":
            return event.outcome == "failed" or (path.startswith("/usr/") and posixpath.basename(path) in _PROGRAMS)
        return event.action in ("spawn", "exit")
