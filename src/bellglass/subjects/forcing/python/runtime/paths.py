"""The path that this process is on: how it reports, forks and ends.

A fork takes one side of a branch while its parent waits. Past that side it is a tail, which goes on briefly so that
what the side assigned takes effect, and leaves the later branches to its parent, whose values are more real.
"""

from __future__ import annotations

import fcntl
import os
import select
import signal
import sys
import time
from _thread import get_ident
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FrameType
from typing import Any, NoReturn

from .sites import FORCED, RAN, SETTINGS, STUCK, UNITS, Site, Span
from .variables import frames

# The subject's code gets other versions of these.
_exit, _fork, _killpg, _sleep, _signal, _setitimer = (
    os._exit,
    os.fork,
    os.killpg,
    time.sleep,
    signal.signal,
    signal.setitimer,
)
clock, cpu_clock = time.monotonic, time.process_time

INCIDENTAL, NATURAL, GUARD, CHOSEN = range(4)
"""How well a departure explains what follows it."""
_DEEPEST = 8
_TICK = 0.1
_BLOCKED_TICKS, _CHILD_TICKS, _IMPORT_TICKS = 8, 20, 300
_TALK_TICKS = 50
_BUSY_SECONDS, _FATAL_SECONDS = 1.5, 10.0
_LINGER = 0.6


class Stuck(BaseException):
    """Interrupts a statement that would not end."""


class Region:
    """Some lines of one running function. With no frame, all that follows."""

    def __init__(self, frame: FrameType | None = None, spans: Sequence[Span] = (), node: Any = None) -> None:
        self.frame, self.spans, self.node = frame, spans, node

    def holds(self) -> bool:
        if self.frame is None:
            return True
        line, frame = self.frame.f_lineno or 0, sys._getframe(1)
        return any(first <= line <= last for first, last in self.spans) and self.frame in frames(frame)


class Path:
    def __init__(self) -> None:
        self.forced = False
        self.departed = False
        self.serves = False
        """A client talks to this process, which is forced from its start since there is only one talk."""
        self.handler: FrameType | None = None
        """In a fork of a server, the function whose return would lead back to the talk."""
        self.talk = 0
        self.round = 0
        """After the first, only sides with something left in them are forced."""
        self.depth = 0
        self.deadline = float("inf")
        self.region = Region()
        self.wrote: set[str] = set()
        """The names that the forced side may have changed."""
        self.tail = 0
        """How many more statements it may run outside its region."""
        self.kept: dict[Site, bool] = {}
        """Conditions that stay forced."""
        self.site: Site | None = None
        self.steps = 0
        self.began = self.news = 0.0
        """When the current statement began, and the CPU time at which the last new one did."""
        self.functions: list[tuple[Site, Any]] = []
        """Those defined since this process began."""
        self.at_exit: list[Callable[[], Any]] = []
        self.before_end: Callable[[], None] | None = None
        self.thread = get_ident()
        self.rank = INCIDENTAL
        self._mark, self._marked = "", Region()
        self._log = -1
        self._seen, self._ticks, self._busy_since = -1, 0, 0.0

    def report(self, site: Site) -> None:
        site.set(FORCED if self.departed else RAN)
        self.news = cpu_clock()
        if site.number >= 0:
            line = f"{site.unit.number} {site.number} {'f' if self.departed else 'r'}\n".encode()
            try:
                os.write(self._log, line)
            except OSError:  # not open yet, or the subject closed it
                with suppress(OSError):
                    self.open_log()
                    os.write(self._log, line)

    def open_log(self) -> None:
        file = os.open(SETTINGS["log"], os.O_WRONLY | os.O_APPEND)
        self._log = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 200)
        os.close(file)

    def depart(self, site: Site | None, departure: str, rank: int = INCIDENTAL, region: Region | None = None) -> None:
        """Tell the recorder why we are off the ordinary path, unless a better reason still holds."""
        replaces = rank > self.rank or rank == self.rank in (INCIDENTAL, GUARD)
        if site and (replaces or not self._marked.holds()):
            self.rank, self._marked = rank, region or Region()
            self.mark(site.unit.number, site.unit.origin or site.line, departure)

    def start_again(self, number: int, line: int) -> None:
        self.forced, self.rank, self._marked, self.site = True, INCIDENTAL, Region(), None
        self.news = cpu_clock()
        self.kept.clear()
        self.mark(number, line, "again")

    def mark(self, number: int, line: int, departure: str) -> None:
        mark = f"{SETTINGS['marks']}/{number}/{line}/{departure}"
        self.departed = True
        if mark != self._mark:
            self._mark = mark
            with suppress(OSError):
                os.close(os.open(mark, os.O_RDONLY))

    def is_talking(self) -> bool:
        if not self.serves:
            return False
        waiting = select.poll()
        waiting.register(self.talk, select.POLLIN)
        return all(events & select.POLLIN and not events & select.POLLHUP for _, events in waiting.poll(0))

    def leads(self) -> bool:
        """Say whether this thread is the one that is forced. A server's handlers run in any."""
        return self.serves or get_ident() == self.thread

    def can_fork(self) -> bool:
        return self.depth < _DEEPEST and self.leads() and clock() < self.deadline

    def fork(self, region: Region, wrote: set[str] | None = None, tail: int = 0) -> bool:
        """Return true in a child, and false here once it has ended."""
        timed = _setitimer(signal.ITIMER_REAL, 0)[1]
        events = sys.modules.get("asyncio.events")
        loop = events and events._get_running_loop()
        offsets = _offsets()
        try:
            child = _fork()
        except OSError:
            child = -1
        if child == 0:
            os.setpgid(0, 0)
            if self.serves:
                self._leave_talk()
            self.depth += 1
            self.region, self.wrote, self.tail, self.functions = region, wrote or set(), tail, []
            self.news, self.thread, self.at_exit = 0.0, get_ident(), []
            if events and loop:  # asyncio disowns its loop in a new process
                events._set_running_loop(loop)
        elif child > 0:
            _wait(child)
            for file, offset in offsets:
                with suppress(OSError):
                    os.lseek(file, offset, os.SEEK_SET)
        self.began = clock()
        if timed:
            self.watch()
        return child == 0

    def _leave_talk(self) -> None:
        self.serves = False
        nothing = os.open(os.devnull, os.O_RDWR)
        talk = {os.fstat(file).st_ino for file in (self.talk, self.talk + 1)}
        for file in range(24):  # an SDK may have moved them
            with suppress(OSError):
                if os.fstat(file).st_ino in talk:
                    os.dup2(nothing, file)
        for frame in frames(sys._getframe()):
            if frame.f_code.co_filename in UNITS:
                self.handler = frame
            elif self.handler and frame.f_globals.get("__package__") != __package__:
                break

    def end(self) -> NoReturn:
        try:
            if self.forced and self.before_end:
                self.before_end()
        finally:
            _exit(0)

    def watch(self) -> None:
        """Interrupt whatever blocks or spins. The kernel ends a process that spins where Python cannot interrupt."""
        self._seen = -1
        with suppress(ValueError):  # in a server's other threads it is set already
            _signal(signal.SIGALRM, self._tick)
        _setitimer(signal.ITIMER_REAL, _TICK, _TICK)
        _setitimer(signal.ITIMER_VIRTUAL, _FATAL_SECONDS)

    def _tick(self, number: int, frame: FrameType | None) -> None:
        _setitimer(signal.ITIMER_VIRTUAL, _FATAL_SECONDS)
        if self._seen != self.steps:
            self._seen, self._ticks, self._busy_since = self.steps, 0, cpu_clock()
            return
        self._ticks += 1
        inside = []
        for one in frames(frame):
            if one.f_code.co_filename in UNITS or one.f_globals.get("__name__") == f"{__package__}.main":
                break
            inside.append(one.f_code.co_name)
        busy = cpu_clock() - self._busy_since
        if "_find_and_load" in inside or (self.is_talking() and self._ticks < _TALK_TICKS):
            self.news = cpu_clock()
            stuck = self._ticks > _IMPORT_TICKS
        elif "serve_forever" in inside or (self.site and self.site.has(STUCK)):
            stuck = True
        else:
            patience = _CHILD_TICKS if {"communicate", "_wait", "do_open", "urlopen"} & {*inside} else _BLOCKED_TICKS
            stuck = busy > _BUSY_SECONDS or (self._ticks >= patience and busy < self._ticks * _TICK / 20)
        if stuck:
            self._seen = -1
            if self.site:
                self.site.set(STUCK)
            if not self.forced:
                self.end()
            raise Stuck


def _offsets() -> list[tuple[int, int]]:
    """A child shares our open files, and must not use up what we have yet to read."""
    found = []
    for file in (0, *range(3, 24)):
        with suppress(OSError):
            found.append((file, os.lseek(file, 0, os.SEEK_CUR)))
    return found


def _wait(child: int) -> None:
    """Wait for a child, and briefly for what it left running."""
    with suppress(OSError):
        os.waitpid(child, 0)
    until = clock() + _LINGER
    with suppress(OSError):
        while clock() < until:
            _killpg(child, 0)
            _sleep(0.02)
        _killpg(child, signal.SIGKILL)


path = Path()
