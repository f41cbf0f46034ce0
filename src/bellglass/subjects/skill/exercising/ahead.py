"""A skill's blocks and calls as jobs for spare sandboxes.

Each of them needs one run on fresh files, whatever the others do. If no step so far has left a trace, that is also its
run in order. That a file was read, or that a temporary one came and went, is no trace.
"""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import NamedTuple

from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.skill.exercising.running.arguments import Call
from bellglass.subjects.skill.exercising.running.blocks import Block, BlockRunner
from bellglass.subjects.skill.exercising.running.calls import make_call
from bellglass.subjects.skill.exercising.running.outcome import PUT_OFF, Outcome
from bellglass.subjects.skill.exercising.running.results import Results
from bellglass.subjects.skill.exercising.running.steps import StepRunner
from bellglass.subjects.skill.reading.scripts import Script
from bellglass.subjects.spares.pool import Spares
from bellglass.subjects.stage import Stage

_ENDED = Outcome("exercised")


class Done(NamedTuple):
    outcome: Outcome
    results: Results
    """Of this job alone."""
    steps: StepRunner
    """The one that made it."""


class Ahead:
    def __init__(self, spares: Spares[Done], contents: Contents, results: Results, steps: StepRunner) -> None:
        self._spares, self._contents, self._results, self._steps = spares, contents, results, steps
        self._numbers = {runs: number for number, (_, runs) in enumerate(results.commands)}

    def offer_block(self, block: Block) -> None:
        def run(results: Results, steps: StepRunner) -> Outcome:
            own = [results.commands[self._numbers[runs]] for _, runs in block]
            return _ENDED if BlockRunner(results, steps).run(own) else PUT_OFF

        self._spares.offer(block[0][1], partial(self._work, run))

    def withdraw_block(self, block: Block) -> None:
        self._spares.withdraw(block[0][1])

    def offer_calls(self, script: Script, calls: Iterable[Call]) -> None:
        """Those that have been made on fresh files are passed over."""

        def run(call: Call, results: Results, steps: StepRunner) -> Outcome:
            return make_call(steps, self._contents.place, script, results.scripts[script], call)

        made = self._results.scripts[script].calls
        for call in calls:
            if call in made and made[call][1]:
                self._spares.withdraw((script, call))
            else:
                self._spares.offer((script, call), partial(self._work, partial(run, call)))

    def take_block(self, block: Block, *, in_order: bool) -> bool | None:
        """Return what `BlockRunner.run` would, or nothing if the block has to run here."""
        outcome = self._take(block[0][1], in_order)
        return None if outcome is None else outcome != PUT_OFF

    def take_call(self, script: Script, call: Call, *, in_order: bool) -> Outcome | None:
        return self._take((script, call), in_order)

    def grow(self) -> None:
        self._spares.grow()

    def close(self) -> None:
        for done, shift in self._spares.close():
            self._results.add_steps(done.results, shift)

    def _work(self, run: Callable[[Results, StepRunner], Outcome], stage: Stage) -> Done | None:
        steps, results = self._steps.on(stage), Results(self._contents)
        return Done(run(results, steps), results, steps) if steps.budget.left > 0 else None

    def _take(self, key: Hashable, in_order: bool) -> Outcome | None:
        if not (taken := self._spares.take(key, in_order=in_order)):
            return None
        done, shift = taken
        self._results.add_steps(done.results, shift)
        if done.outcome == PUT_OFF and not self._steps.ends_waits:
            return None
        left_out = done.steps.budget.left_out
        if left_out and self._steps.budget.left > 0:  # A long wait is excused only when it has ended.
            return None
        self._results.add_outcomes(done.results)
        self._steps.patience.take_over(done.steps.patience)
        for place in left_out:
            self._steps.budget.leave_out(place)
        return done.outcome
