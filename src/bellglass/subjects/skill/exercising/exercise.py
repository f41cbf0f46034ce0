"""Running a skill's commands and scripts: first one after another, then alone if an earlier one left a trace."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from bellglass.catalogue.acts import can_act
from bellglass.sandbox.protocol import Node
from bellglass.subjects.skill.commands.command import Origin
from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.skill.exercising.ahead import Ahead
from bellglass.subjects.skill.exercising.backlog import Backlog, Pace
from bellglass.subjects.skill.exercising.earlier import earlier_samples
from bellglass.subjects.skill.exercising.forcing import SkillForcing
from bellglass.subjects.skill.exercising.running.arguments import Call
from bellglass.subjects.skill.exercising.running.blocks import Block, BlockRunner
from bellglass.subjects.skill.exercising.running.calls import make_call
from bellglass.subjects.skill.exercising.running.outcome import NO_TIME, PUT_OFF, Outcome
from bellglass.subjects.skill.exercising.running.results import Results, Runs
from bellglass.subjects.skill.exercising.running.search import CallSearch, Uses, merge
from bellglass.subjects.skill.exercising.running.steps import StepRunner
from bellglass.subjects.skill.exercising.staging import Part, Turn, is_result, staged
from bellglass.subjects.skill.exercising.workspace import AS_SAVED
from bellglass.subjects.skill.reading.scripts import Script

_ORDINARY_SHARE = 0.4


class Exerciser:
    def __init__(
        self, contents: Contents, results: Results, steps: StepRunner, forcing: SkillForcing, ahead: Ahead
    ) -> None:
        self._place, self._results, self._steps = contents.place, results, steps
        self._forcing, self._ahead = forcing, ahead
        self._stage, self._session, self._budget = steps.stage, steps.stage.session, steps.budget
        self._blocks = BlockRunner(results, steps)
        self._pace, self._backlog = Pace(steps.budget), Backlog(steps.budget)
        self._parts: dict[Runs, Part] = {}
        """In their order, by their first `Runs`."""
        self._withdrawn: list[Block] = []
        self._earlier: dict[Runs, list[Node]] = {}
        """Likewise: the samples of earlier blocks that each has when it runs in order."""

    def run(self) -> None:
        """The first pass shows what is staged across scripts; the second, what one script would hide of another."""
        results = self._results
        runnable = ((command, runs) for command, runs in results.commands if command.code)
        blocks = [list(group) for _, group in groupby(runnable, lambda pair: (pair[0].file, pair[0].block))]
        self._pace.expect(map(_origin, blocks))
        self._parts = {part.own[0]: part for part in self._as_parts(blocks)}
        self._earlier = earlier_samples(self._stage, blocks, results)
        for block in filter(self._blocks.can_be_hidden, blocks):
            self._ahead.offer_block(block)
        disturbed = [block for block in blocks if self._try_block(block, alone=False)]
        for script in results.scripts:
            self._ahead.offer_calls(script, (Call(), *results.documented[script.path]))
        for script, runs in results.scripts.items():
            runs.uses = self._search(script, runs, alone=False)
            self._parts[runs].turn = "put off" if _was_put_off(runs) else self._turn()

        for block in disturbed:
            self._try_block(block, alone=True)
        for script, runs in results.scripts.items():
            again = not all(fresh for _, fresh in runs.calls.values())
            may_wait = runs in self._forcing.covered  # its pass began on fresh files too
            if again and not may_wait:
                runs.uses = merge(runs.uses, self._search(script, runs, alone=True))
            if (again and may_wait) or _was_put_off(runs):
                needed = _was_put_off(runs) and self._parts[runs].acts
                self._backlog.add([runs], partial(self._catch_up_script, script, runs), needed=needed)

        self._steps.ends_waits = False
        for script, runs in results.scripts.items():
            self._run_as_saved(script, runs)
        self._forcing.run(self._stage, self._budget)
        self._catch_up()

    def _as_parts(self, blocks: Sequence[Block]) -> Iterator[Part]:
        """The text of a shell line says little of what its programs do, so any may act."""
        for block in blocks:
            code = "\n".join(command.code for command, _ in block)
            is_shell = _origin(block) != "block" and not all(command.only_calls for command, _ in block)
            yield Part([runs for _, runs in block], code, is_shell or can_act(code), partial(self._blocks.run, block))
        for script, runs in self._results.scripts.items():
            acts = script.language not in ("python", "javascript", "typescript") or can_act(script.source)
            yield Part([runs], script.source, acts, partial(self._repeat, script, runs))

    def _turn(self) -> Turn:
        return "after passes" if self._forcing.done else "before passes"

    def _catch_up(self) -> None:
        """By now the passes have shown which files are made, and so what may be staged."""
        parts, workdir = list(self._parts.values()), self._session.spec.workdir
        changes = self._session.collect() if any(part.turn != "before passes" for part in parts) else ()
        suspect = staged(parts, (change for change in changes if not is_result(change, workdir)))
        for block in filter(self._blocks.can_be_hidden, self._withdrawn):
            self._ahead.offer_block(block)
        self._run_in_order(suspect)
        self._backlog.work_off(self._forcing.covered)
        if (linked := staged(parts, changes)) != suspect:
            self._backlog.use_spare_time(partial(self._run_in_order, linked))

    def _run_in_order(self, parts: Sequence[Part]) -> None:
        if parts:
            self._stage.refresh()
        for part in parts:
            self._stage.provide(self._earlier[part.own[0]])
            part.run()

    def _repeat(self, script: Script, runs: Runs) -> None:
        for call in runs.calls:
            if self._budget.admits(script.path, "running"):
                self._start(script, runs, call)

    def _pause(self) -> None:
        """Forcing shows the most for its time, so a long ordinary run must not use up the budget before it."""
        if self._budget.spent > _ORDINARY_SHARE * self._budget.seconds:
            self._forcing.run(self._stage, self._budget)

    def _run_as_saved(self, script: Script, runs: Runs) -> None:
        if self._stage.has(f"{self._place}/{script.path}{AS_SAVED}"):
            for use in runs.uses:
                if self._budget.admits(script.path, "running"):
                    self._stage.refresh()
                    self._start(replace(script, path=script.path + AS_SAVED), runs, use)

    def _try_block(self, block: Block, *, alone: bool) -> bool:
        """Run a block now, or put it off. Say whether it still has to run alone."""
        self._pause()
        origin, forcing, part = _origin(block), self._forcing, self._parts[block[0][1]]
        # A pass imports a document's libraries once for all of its blocks, but takes as long over a shell command.
        may_wait = forcing.covered.issuperset(runs for _, runs in block) if forcing.done else origin == "block"
        if not (may_wait and self._session.spec.force and self._pace.is_too_slow(origin)):
            began, again = self._budget.spent, self._must_repeat(block, alone)
            ended = self._run_block(block, alone)
            self._pace.note(origin, self._budget.spent - began)
            if ended:
                self._pace.expect([origin] * again)
                part.turn = part.turn if alone else self._turn()
                return again
        part.turn = part.turn if alone else "put off"
        self._put_off(block, alone)
        # The spares have scripts to run first.
        self._ahead.withdraw_block(block)
        self._withdrawn.append(block)
        return False

    def _must_repeat(self, block: Block, alone: bool) -> bool:
        """Say whether a block that starts now will have to run again, alone."""
        return not (alone or self._is_fresh_for(block[0][1])) and self._blocks.can_be_hidden(block)

    def _is_fresh_for(self, runs: Runs) -> bool:
        return not self._earlier[runs] and self._stage.is_fresh()

    def _set_stage(self, runs: Runs, alone: bool) -> bool:
        """Say whether the run that is about to start has fresh files."""
        if alone or self._stage.is_fresh():
            self._stage.clear()
        if not alone:
            self._stage.provide(self._earlier[runs])
        return alone or self._is_fresh_for(runs)

    def _run_block(self, block: Block, alone: bool) -> bool:
        """Say whether none of its commands was put off."""
        self._ahead.grow()
        fresh = self._set_stage(block[0][1], alone)
        if fresh and (ended := self._ahead.take_block(block, in_order=not alone)) is not None:
            return ended
        ended = self._blocks.run(block)
        for usage in (usage for command, _ in block for usage in command.usages):
            self._ahead.offer_calls(self._results.script(usage.script), [Call(usage.arguments)])
        return ended

    def _put_off(self, block: Block, alone: bool) -> None:
        part = self._parts[block[0][1]]
        self._backlog.add(part.own, partial(self._catch_up_block, block, alone), needed=part.acts and not alone)

    def _catch_up_block(self, block: Block, alone: bool) -> None:
        if self._budget.left > 0 and self._must_repeat(block, alone):
            self._put_off(block, alone=True)
        self._run_block(block, alone)

    def _catch_up_script(self, script: Script, runs: Runs) -> None:
        # On fresh files the search may take another way, and never come to these calls.
        for call in [call for call, (outcome, _) in runs.calls.items() if outcome == PUT_OFF]:
            runs.calls[call] = PUT_OFF, False
            self._call(script, runs, True, call)
        runs.uses = merge(runs.uses, self._search(script, runs, alone=True))

    def _search(self, script: Script, runs: Runs, *, alone: bool) -> Uses:
        def foresee(call: Call, uses: list[Call]) -> None:
            if call in runs.calls and runs.calls[call][1]:  # On other files, a message may name other uses.
                self._ahead.offer_calls(script, uses)

        search = CallSearch(script, partial(self._call, script, runs, alone), runs.uses, foresee)
        return search.explore(self._results.documented[script.path])

    def _call(self, script: Script, runs: Runs, alone: bool, call: Call) -> Outcome:
        """Make a call, unless it has been made, and on fresh files if it must be `alone`."""
        if self._steps.ends_waits and runs.calls.get(call, (None,))[0] == PUT_OFF:
            return PUT_OFF
        if call not in runs.calls or (alone and not runs.calls[call][1]):
            self._pause()
            self._ahead.grow()
            fresh = self._set_stage(runs, alone)
            if not (outcome := self._ahead.take_call(script, call, in_order=not alone) if fresh else None):
                if not self._budget.admits(script.path, "running"):
                    return runs.calls.get(call, (NO_TIME,))[0]
                outcome = self._start(script, runs, call)
            runs.calls[call] = outcome, fresh
        return runs.calls[call][0]

    def _start(self, script: Script, runs: Runs, call: Call) -> Outcome:
        return make_call(self._steps, self._place, script, runs, call)


def _was_put_off(runs: Runs) -> bool:
    return any(outcome == PUT_OFF for outcome, _ in runs.calls.values())


def _origin(block: Block) -> Origin:
    return block[0][0].origin
