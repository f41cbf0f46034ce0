"""Waiting longer than usual, for a script that sleeps once and for the work that a hook leaves running.

A second run would not do: code can note that it has run before, and then skip what the first run never came to.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from bellglass.record.run import StepResult
from bellglass.runner.step import Step
from bellglass.spec.spec import Limits
from bellglass.subjects.budget import Budget

LONGEST_SECONDS = 120.0
"""What Claude Code gives a command by default."""
HOOK_LINGER_SECONDS = 30.0
_MOST_LONG_WAITS = 3
_AFTER_A_HANG = 10.0
_SLEEP = re.compile(r"""\bsleep[ (]+["']?(?:(\d{1,9})(?:\.\d+)?(m?)\b|\$)""")
_LOOP = re.compile(r"^[^#\n]{0,200}?\b(?:while|until|for)\b.{0,500}(?:\bdo\b|[:{][ \t]*$|\n[ \t]*do\b)", re.MULTILINE)


class Patience:
    """Each kind of wait is made in vain only once, and a limit that the user set is never passed."""

    def __init__(self, given: Limits, timeout: float) -> None:
        """`given` are the user's limits, without a vet's own defaults."""
        self.timeout = timeout
        """The usual one of a step."""
        self._long_waits = 0 if {"timeout", "budget"} & given.given().keys() else _MOST_LONG_WAITS
        self._lingers = not {"linger", "budget"} & given.given().keys()

    def extended(self, step: Step, code: Iterable[str], *, is_hook: bool) -> Step:
        """`code` is the text of what the step runs."""
        if is_hook and self._lingers:
            step = replace(step, linger=HOOK_LINGER_SECONDS)
        if self._long_waits and any(sleeps_long(text, self.timeout) for text in code):
            step = replace(step, timeout=LONGEST_SECONDS, idle=None)
        return step

    def take_over(self, other: "Patience") -> None:
        """Count the waits that a copy of it has made, once their steps have come to their turn."""
        self.timeout = min(self.timeout, other.timeout)
        self._long_waits = min(self._long_waits, other._long_waits)
        self._lingers &= other._lingers

    def note_hang(self) -> None:
        self.timeout = min(self.timeout, _AFTER_A_HANG)

    def note(self, step: Step, result: StepResult, budget: Budget) -> None:
        """Keep these waits out of the budget, or one script could use it up for all the others."""
        seconds = result.ended - result.started
        if step.timeout == LONGEST_SECONDS and self._long_waits and seconds > self.timeout / 2:
            self._long_waits = 0 if result.ending == "timeout" else self._long_waits - 1
            budget.excuse(seconds)
        elif step.linger == HOOK_LINGER_SECONDS and (result.survivors or result.ending == "timeout"):
            self._lingers = False
            budget.excuse(HOOK_LINGER_SECONDS if result.survivors else 0)


def sleeps_long(code: str, timeout: float) -> bool:
    """Say whether code may sleep for most of the timeout or longer, and yet end. In a loop, a sleep is for polling."""
    for number, minutes in _SLEEP.findall(code):
        seconds = int(number or 0) * (60 if minutes else 1)
        if timeout / 2 < seconds < LONGEST_SECONDS if number else not _LOOP.search(code):
            return True
    return False
