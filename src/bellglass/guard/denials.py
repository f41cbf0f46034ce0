"""Telling the user what `guard` refused, and which line of the profile would allow it."""

import ctypes
import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bellglass import hosts
from bellglass.analysis.context.places import CHANGES, READS
from bellglass.analysis.context.uses import changed_paths
from bellglass.capture.context import Context
from bellglass.capture.strace.parser import parse_strace
from bellglass.guard.view import View
from bellglass.record.event import Event
from bellglass.sandbox.kernel.libc import libc
from bellglass.spec.profile import SCRATCH, SYSTEM, Profile, covers

MAX_LINES = 1000
_SHORTEST_SECRET = 6
_PUNCH_HOLE = 3
_HIDDEN = "[hidden]"
# A key, or a secret encoded into a name in order to carry it out.
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16,}|[A-Za-z0-9]{28,}")
_VERBS = {"programs": "running", "read": "reading", "write": "changing", "connect": "connecting to"}
_UNDENY = "To allow it, take it out of `deny`"


class Denials:
    """Says each denial once. A line holds a host or a path, never a URL, an argument or a body."""

    def __init__(
        self, profile: Profile, view: View, secrets: Iterable[str], say: Callable[[str], None], trace: bool
    ) -> None:
        self._profile, self._view, self._say, self._trace = profile, view, say, trace
        values = sorted((value for value in secrets if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)
        self._secret = re.compile("|".join([*(f"(?i:{re.escape(value)})" for value in values), _RANDOM.pattern]))
        self._said: set[str] = set()

    def network(self, action: str, resource: str) -> None:
        host = hosts.canonical(resource) if action == "resolve" else hosts.parse(resource).host
        _, hidden, after = self._secret.sub(_HIDDEN, host).rpartition(_HIDDEN)
        if hidden:
            domain = after.partition(".")[2]
            host = f"*.{domain}" if "." in domain else _HIDDEN
        if not hidden and self._profile.allows_host(host):
            self._once(
                f"denied a connection to {host}, although it is listed: its names disagree, or its address is private"
            )
        else:
            self._once(f"denied a connection to {host}. To allow it: hosts = [{json.dumps(host)}]")

    @contextmanager
    def following(self, log: Path, cwd: str) -> Iterator[None]:
        """Find the refused files and programs in strace's output as it grows."""

        def follow() -> None:
            for event in parse_strace(_lines(log, ended), Context(cwd=cwd)):
                self._file(event)

        ended, follower = threading.Event(), threading.Thread(target=follow, name="trace")
        follower.start()
        try:
            yield
        finally:
            ended.set()
            follower.join()

    def _file(self, event: Event) -> None:
        if event.outcome != "denied" and event.error != "ENOENT":
            return
        missing = event.error == "ENOENT"
        if event.action == "exec" and event.outcome == "denied":
            self._path("programs", os.path.realpath(event.resource), missing)
        elif event.action in READS and not covers(SYSTEM, event.resource):
            self._path("read", event.resource, missing)
        elif event.action in CHANGES:
            for path in changed_paths(event):
                self._path("write", path, missing)

    def unreachable(self, key: str, path: str) -> None:
        """Take a call that was left to fail, and that strace does not see because the broker had it."""
        if self._trace and path.startswith("/") and not covers(SYSTEM, path) and "/__pycache__" not in path:
            self._path(key, os.path.normpath(path), True)

    def protected(self, key: str, real: str, fixed: bool) -> None:
        entry = self._view.entry(Path(real))
        fix = f"It is protected. To allow it: {_line('write' if key == 'connect' else key, entry)}"
        if fixed:
            own = "The profile, the server's code and Bellglass's own folders are protected"
            fix = _UNDENY if covers(self._profile.deny, entry) else own
        self.note(f"denied {_VERBS[key]} {entry}. {fix}")

    def link(self, real: str, target: str) -> None:
        entry = self._view.entry(Path(real))
        self.note(f"denied linking {entry} to {target}. A link may join only files that the server may change")

    def note(self, line: str) -> None:
        self._once(self._secret.sub(_HIDDEN, line))

    def _path(self, key: str, path: str, missing: bool) -> None:
        real = self._view.real(path) or Path(path)
        entry, profile = self._view.entry(real), self._profile
        granted = covers(profile.write if key == "write" else (*profile.read, *profile.write), entry)
        # What is not granted is not there at all. That is a denial only if the host does have it.
        on_host = os.path.lexists(real.parent if key == "write" else real)
        if missing and (granted or not on_host or (entry[0] == "~" and covers(SCRATCH, entry))):
            return
        grant = entry if key != "write" or real.is_file() else os.path.dirname(entry).rstrip("/") + "/"
        fix = _UNDENY if covers(profile.deny, entry) else f"To allow it: {_line(key, grant)}"
        self.note(f"denied {_VERBS[key]} {entry}. {fix}")

    def _once(self, line: str) -> None:
        if line not in self._said and len(self._said) < MAX_LINES:
            self._said.add(line)
            self._say(line if len(self._said) < MAX_LINES else f"denied {MAX_LINES} things; the rest are not logged")


def _line(key: str, entry: str) -> str:
    return f"{key} = [{json.dumps(entry, ensure_ascii=False)}]"


def _lines(log: Path, ended: threading.Event) -> Iterator[bytes]:
    while not log.exists():
        if ended.wait(0.05) and not log.exists():
            return
    rest = b""
    with log.open("r+b", buffering=0) as file:
        while True:
            last = ended.is_set()
            if data := file.read(1 << 20):
                *lines, rest = (rest + data).split(b"\n")
                yield from (line + b"\n" for line in lines)
                # What has been read is dropped from the disk: it grows while the server runs, and holds its argv.
                libc.fallocate(file.fileno(), _PUNCH_HOLE, ctypes.c_int64(0), ctypes.c_int64(file.tell()))
            elif last:
                return
            else:
                ended.wait(0.05)
