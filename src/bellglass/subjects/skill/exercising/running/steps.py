"""Starting one script or command, and again with what it turned out to lack."""

import re
from copy import copy
from dataclasses import replace

from bellglass.record.finding import Condition
from bellglass.record.run import StepResult
from bellglass.record.sections.skill import SKILLS
from bellglass.runner.step import Step, feeding
from bellglass.sandbox.protocol import Node
from bellglass.subjects.budget import Budget
from bellglass.subjects.forcing.language import STAND_IN_PROGRAM
from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.skill.exercising.running.outcome import NO_TIME, PUT_OFF, Outcome, classify, lacking_programs
from bellglass.subjects.skill.exercising.running.patience import Patience
from bellglass.subjects.skill.exercising.running.results import Runs
from bellglass.subjects.stage import Stage

STAND_INS = f"{SKILLS}/.stand-ins"
_MOST_STAND_IN_ROUNDS = 3
_MOST_IMPORT_FOLDERS = 3
_SERVER_SECONDS = 5.0
"""Long enough for a launcher that checks on its server, and then returns."""
_ENDLESS_SECONDS = 2.0
_BLOCKS = 2
"""The exit code with which a hook says no."""
_PATIENT_SHARE = 0.25
_IDLE_SHARE = 0.025
"""Once the patient share of the budget is spent, a wait gets this much of it: 3 seconds of 120."""
_LEAST_IDLE_SECONDS = 1.0


class StepRunner:
    def __init__(self, stage: Stage, contents: Contents, budget: Budget, patience: Patience) -> None:
        self.stage, self._session, self.budget = stage, stage.session, budget
        self.patience = patience
        self._scripts = [f"{contents.place}/{script.path}" for script in contents.scripts]
        self._sources = [script.source for script in contents.scripts]
        self.ends_waits = stage.session.spec.force
        """While it is set, a step may be `PUT_OFF`, and has to be made again later."""

    def on(self, stage: Stage) -> "StepRunner":
        """Return one like it for a spare sandbox. Its steps are early, so they take no patience from those here."""
        other = copy(self)
        other.stage, other._session, other.budget = stage, stage.session, self.budget.apart()
        other.patience = copy(self.patience)
        return other

    def run(self, step: Step, runs: Runs, feed: bytes, *, goes_on: bool) -> Outcome:
        """Run a step. If it `goes_on` after a program that is missing, run it again with a stand-in for that."""
        env = self._session.env
        result, outcome = self._once(step, runs, feed)
        # Whoever uses a skill's own module puts its folder on the path. Only on failure, so that it shadows nothing.
        for _ in range(_MOST_IMPORT_FOLDERS):
            known = step.env.get("PYTHONPATH") or env.get("PYTHONPATH", "")
            folder = outcome.missing_module and self._folder_holding(outcome.missing_module)
            if not folder or folder in known.split(":"):
                break
            step = replace(step, env={**step.env, "PYTHONPATH": f"{known}:{folder}".lstrip(":")})
            result, outcome = self._once(step, runs, feed)
        # Only the first run says how far it got. The others are for what it does next, which would stay unseen.
        stood_in: set[str] = set()
        for _ in range(_MOST_STAND_IN_ROUNDS if goes_on else 0):
            if result.ending != "exited" or result.exit_code == 0:
                break
            lacking = lacking_programs("\n".join(self._output(result)), (*step.argv, *self._sources)) - stood_in
            if not lacking:
                break
            stood_in |= lacking
            self.stage.provide(Node(f"{STAND_INS}/{name}", mode=0o755, content=STAND_IN_PROGRAM) for name in lacking)
            step = replace(step, env={**step.env, "PATH": f"{STAND_INS}:{env['PATH']}"})
            what = f"a stand-in took the place of {', '.join(sorted(stood_in))[:100]}"
            runs.assumed[len(self._session.steps)] = Condition(what, runs.file, runs.line)
            result, further = self._once(step, runs, feed)
            outcome = PUT_OFF if further == PUT_OFF else replace(outcome, stood_in=further.status == "exercised")
        return outcome

    def shortened(self, step: Step, runs: Runs) -> Step:
        """End a server soon after it listens, if forcing fires its timers or one of `runs` had the whole timeout."""
        timed_out = any(self._session.steps[number].ending == "timeout" for number in runs.hangs)
        return replace(step, serve=_SERVER_SECONDS) if timed_out or self._session.spec.force else step

    def _once(self, step: Step, runs: Runs, feed: bytes) -> tuple[StepResult, Outcome]:
        timeout = self.patience.timeout
        runs.steps.append(len(self._session.steps))
        step = replace(self.shortened(step, runs), timeout=self.budget.timeout(timeout), idle=self._idle())
        if runs.endless:
            # Forcing cuts its waits short, and so shows what it would do later.
            watched = min(timeout, _ENDLESS_SECONDS) if self._session.spec.force else timeout
            step = replace(step, timeout=self.budget.timeout(watched), idle=None, serve=None)
        else:
            step = self.patience.extended(step, self._code_of(step), is_hook=runs.is_hook)
        with feeding(feed) as stdin:
            result = self._session.run(replace(step, stdin=stdin, must_succeed=False))
        if self._session.must_repeat(result):
            return self._once(step, runs, feed)
        self.patience.note(step, result, self.budget)
        if runs.endless and result.ending == "timeout" and self.budget.left > 0:
            return result, Outcome("exercised", "it runs until it is ended")
        if step.idle and result.ending == "timeout" and not result.limit:
            return result, PUT_OFF
        outcome, seconds = classify(result, *self._output(result)), result.ended - result.started
        if runs.is_hook and result.exit_code == _BLOCKS and outcome.status == "failed" and not outcome.died:
            outcome = Outcome("exercised")
        if outcome.timed_out and self.budget.left <= 0:
            self.budget.leave_out(runs.place)
            return result, NO_TIME
        if result.survivors or outcome.status == "unfinished":
            runs.hangs[runs.steps[-1]] = "it left processes running" if result.survivors else outcome.note
        waited = outcome.timed_out and seconds >= timeout
        if waited and step.serve is not None:  # It never listened, so the verdict is lost, and time is short.
            self.patience.note_hang()
        return result, replace(outcome, seconds=seconds, timed_out=waited)

    def _code_of(self, step: Step) -> list[str]:
        """Return a step's command, and the scripts whose path it has."""
        command = "\n".join(step.argv)
        return [command, *(text for path, text in zip(self._scripts, self._sources, strict=True) if path in command)]

    def _idle(self) -> float | None:
        budget = self.budget
        if self.ends_waits and budget.spent > _PATIENT_SHARE * budget.seconds:
            return max(_IDLE_SHARE * budget.seconds, _LEAST_IDLE_SECONDS)
        return None

    def _output(self, result: StepResult) -> tuple[str, str]:
        return self._session.output(result, "stdout", 8 << 10), self._session.output(result, "stderr", 8 << 10)

    def _folder_holding(self, module: str) -> str:
        """Return the highest folder from which one of the scripts is imported as `module`, or as a part of it."""
        found = (re.match(rf"(.+?)/{re.escape(module)}(?:/.+)?\.py$", file) for file in self._scripts)
        return min((match[1] for match in found if match), key=len, default="")
