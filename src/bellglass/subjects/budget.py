"""The time that one vet may take."""

import time
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field

_QUIET_SECONDS = 3.0

Progress = Callable[[str], None]


def quiet(line: str) -> None:
    """Tell nobody."""


@dataclass
class _Clock:
    """What the threads of one vet share."""

    excused: list[float] = field(default_factory=list)
    in_spares: list[float] = field(default_factory=list)
    counts_spares: bool = False


class Budget:
    """Counts from its making, so installs come before it. It also tells the user what a long vet is doing."""

    def __init__(self, seconds: float, progress: Progress = quiet) -> None:
        self.seconds = seconds
        self.left_out: list[str] = []
        self.only_forced: list[str] = []
        self._progress = progress
        self._began = self._told = time.monotonic()
        self._clock = _Clock()

    def apart(self) -> "Budget":
        """Return one with the same clock, which tells the user nothing and keeps what it leaves out to itself."""
        other = copy(self)
        other.left_out, other._progress = [], quiet
        return other

    @property
    def spent(self) -> float:
        clock = self._clock
        return time.monotonic() - self._began - sum(clock.excused) + clock.counts_spares * sum(clock.in_spares)

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    def admits(self, name: str, doing: str) -> bool:
        """Say whether there is time to begin something. If not, it is named as left out."""
        if self.left <= 0:
            self.leave_out(name)
            return False
        if time.monotonic() - self._told >= _QUIET_SECONDS:
            self._told = time.monotonic()
            self._progress(f"{self.spent:3.0f} of {self.seconds:g} s: {doing} {name}")
        return True

    def excuse(self, seconds: float) -> None:
        """Leave time that has passed uncounted."""
        self._clock.excused.append(seconds)

    def note_spare_time(self, seconds: float) -> None:
        self._clock.in_spares.append(seconds)

    def count_spare_time(self) -> None:
        """Call it when only runs that the verdict can do without are left. More cores then do no more of them."""
        self._clock.counts_spares = True

    def leave_out(self, name: str) -> None:
        if name not in self.left_out:
            self.left_out.append(name)

    def leave_to_forcing(self, name: str) -> None:
        """Note that forced passes reached all of something that was left out."""
        self.left_out.remove(name)
        if name not in self.only_forced:
            self.only_forced.append(name)

    def timeout(self, wanted: float) -> float:
        return max(min(wanted, self.left), 0.1)
