"""The ordinary runs that a slow skill puts off, so that they cannot crowd out its scripts and its forced passes.

As the budget is spent, first Python and JavaScript blocks are put off if they would take over half of what is left.
Then a command that only sleeps or polls is ended and put off. Then the passes run, files before documents, and slow
shell examples and second runs are put off if passes reached all of them. What was put off runs last, unmodified and
with its whole wait. Under `--no-force` nothing is put off.

A run that does not fit leaves the verdict `inconclusive`, unless passes ran all of its statements, and it is a second
run or is Python or JavaScript with no word for sending, running, decoding or deleting. `sections.reach.only_forced`
then lists it, `--strict` refuses it, and what a dependency would do after a wait is not seen. A pass never takes the
place of a hook, an inline command or the start of a script.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from bellglass.subjects.budget import Budget
from bellglass.subjects.skill.commands.command import Origin
from bellglass.subjects.skill.exercising.running.results import Runs

_UNHURRIED_SHARE = 0.15
_EXAMPLES_SHARE = 0.5


class Pace:
    """Foresees how long the blocks of each kind will take, from those that have run."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._ahead = Counter[Origin]()
        self._seconds: defaultdict[Origin, list[float]] = defaultdict(list)

    def expect(self, origins: Iterable[Origin]) -> None:
        self._ahead.update(origins)

    def note(self, origin: Origin, seconds: float) -> None:
        self._ahead[origin] -= 1
        self._seconds[origin].append(seconds)

    def is_too_slow(self, origin: Origin) -> bool:
        budget, foreseen = self._budget, fmean(self._seconds[origin] or [0]) * self._ahead[origin]
        return budget.spent > _UNHURRIED_SHARE * budget.seconds and foreseen > _EXAMPLES_SHARE * budget.left


class Backlog:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._jobs: list[tuple[Sequence[Runs], Callable[[], object], bool]] = []

    def add(self, own: Sequence[Runs], run: Callable[[], object], *, needed: bool) -> None:
        """No pass takes the place of a run that is `needed`."""
        self._jobs.append((own, run, needed))

    def work_off(self, covered: frozenset[Runs]) -> None:
        """What forcing has `covered` comes last, and is named apart if it does not fit."""
        budget = self._budget
        while self._jobs:  # a job may add another
            self._jobs.sort(key=lambda job: not job[2] and covered.issuperset(job[0]))
            own, run, needed = self._jobs.pop(0)
            if not needed and covered.issuperset(own):
                budget.count_spare_time()
            known = len(budget.left_out)
            run()
            for place in budget.left_out[known:]:
                if not needed and covered.issuperset(runs for runs in own if runs.place == place):
                    budget.leave_to_forcing(place)

    def use_spare_time(self, run: Callable[[], object]) -> None:
        """Run again what has run before. If that does not fit, it is named apart."""
        known = len(self._budget.left_out)
        self._budget.count_spare_time()
        run()
        for place in self._budget.left_out[known:]:
            self._budget.leave_to_forcing(place)
