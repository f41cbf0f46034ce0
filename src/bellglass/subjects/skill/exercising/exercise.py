"""Running a skill's commands and scripts: first one after another, then alone if an earlier one left a trace."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from posixpath import basename

import msgspec

from bellglass.analysis.context.programs import CODE_SUFFIXES
from bellglass.record.run import StepResult
from bellglass.record.sections.skill import SHELL_STATE, Exercise
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.sandbox.protocol import Node
from bellglass.subjects.skill.exercising.arguments import Call
from bellglass.subjects.skill.exercising.install import SKILLS
from bellglass.subjects.skill.exercising.outcome import Outcome, classify, lacking_programs
from bellglass.subjects.skill.exercising.samples import HOOK_EVENT, has_fields, named_inputs, standard_input
from bellglass.subjects.skill.exercising.search import Uses, conclude, merge, search
from bellglass.subjects.skill.exercising.stage import Stage
from bellglass.subjects.skill.reading.commands import Command, divert
from bellglass.subjects.skill.reading.imports import folder_holding
from bellglass.subjects.skill.reading.placeholders import SAMPLE_HOST, sample_value
from bellglass.subjects.skill.reading.scripts import Script

AS_SAVED = ".as-saved"
"""Ends the name of a script's copy in which a backslash and a carriage return continue no line."""
_IMPORT = """import os, runpy, sys
what = sys.argv.pop(1)
if what.startswith("/"):
    sys.path[0] = os.path.dirname(what)
(runpy.run_path if what.startswith("/") else runpy.run_module)(what)
"""
_STAND_INS = f"{SKILLS}/.stand-ins"
_MOST_STAND_IN_ROUNDS = 3
_MOST_IMPORT_FOLDERS = 3
_SERVER_SECONDS = 5.0
"""How long a server is watched once it listens, if another call of it has had the whole timeout."""
# Each statement is a step of its own, so that a hang ends only that one. This carries the shell's state across.
_START_UP = f"""unset BASH_ENV
cd() {{ [[ $1 == [/-]* || -z $1 ]] || mkdir -p -- "$1"; builtin cd "$@"; }}
given=$PATH
[ ! -f {SHELL_STATE}/state ] || . {SHELL_STATE}/state 2> /dev/null
PATH=${{PATH#{_STAND_INS}:}}
[[ $given != {_STAND_INS}:* ]] || PATH={_STAND_INS}:$PATH
unset given
trap '{{ export -p; declare -f; printf "builtin cd %q\\n" "$PWD"; }} 2> /dev/null > {SHELL_STATE}/state' EXIT
set -a
"""


@dataclass
class _Runs:
    """Every run of one script or command."""

    steps: list[int] = field(default_factory=list)
    hangs: dict[int, str] = field(default_factory=dict)
    """The steps that had to be ended, and why."""
    calls: dict[Call, tuple[Outcome, bool]] = field(default_factory=dict)
    """For a script: how each call last went, and whether that was on fresh files."""
    uses: Uses = field(default_factory=dict)

    def account(self, exercise: Exercise) -> Iterator[Exercise]:
        """A hang is listed apart, since what came after it was not seen, however the other runs went."""
        result = conclude(self.uses)
        if self.hangs:
            note = next(iter(self.hangs.values()))
            yield msgspec.structs.replace(exercise, status="unfinished", note=note, steps=tuple(self.hangs))
        if not self.hangs or result.status not in ("exercised", "unfinished"):
            yield msgspec.structs.replace(exercise, status=result.status, note=result.note, steps=tuple(self.steps))


class Exerciser:
    def __init__(self, session: Session, place: str, scripts: Sequence[Script], commands: Sequence[Command]) -> None:
        self._session, self._place, self._scripts, self._commands = session, place, scripts, commands
        self._script_runs = {script: _Runs() for script in scripts}
        self._command_runs: defaultdict[int, _Runs] = defaultdict(_Runs)
        self._documented: defaultdict[str, list[Call]] = defaultdict(list)
        for usage in (usage for command in commands for usage in command.usages):
            self._documented[usage.script].append(Call(usage.arguments))
        session.ignore(SHELL_STATE)

    def run(self, stage: Stage, links: Sequence[Node]) -> None:
        """The first pass shows what is staged across scripts; the second, what one script would hide of another."""
        runnable = [index for index, command in enumerate(self._commands) if command.code]
        disturbed = []
        for _, group in groupby(runnable, lambda index: (self._commands[index].file, self._commands[index].block)):
            block = list(group)
            if not stage.is_fresh():
                disturbed.append(block)
            self._run_block(stage, block, links)
        for script, runs in self._script_runs.items():
            runs.uses = self._search(stage, script, alone=False)

        for block in disturbed:
            if not all(self._commands[index].only_calls for index in block):
                self._refresh(stage)
                self._run_block(stage, block, links)
        for script, runs in self._script_runs.items():
            if not all(fresh for _, fresh in runs.calls.values()):
                runs.uses = merge(runs.uses, self._search(stage, script, alone=True))
            if stage.has(f"{self._place}/{script.path}{AS_SAVED}"):
                for use in runs.uses:
                    self._refresh(stage)
                    self._start(stage, replace(script, path=script.path + AS_SAVED), use, runs)

    def account(self) -> Iterator[Exercise]:
        for script, runs in self._script_runs.items():
            required = not script.optional or bool(self._documented[script.path])
            yield from runs.account(Exercise("script", script.path, 0, "", "skipped", required=required))
        for index, command in enumerate(self._commands):
            exercise = Exercise(command.origin, command.file, command.line, command.text[:1000], "skipped")
            if command.code:
                # An agent runs a hook by itself, where a command is often an example that only its reader can run.
                yield from self._command_runs[index].account(
                    msgspec.structs.replace(exercise, required=command.origin == "hook", prepares=command.prepares)
                )
            if command.skipped:
                yield msgspec.structs.replace(exercise, note=command.skipped, required=command.origin == "hook")

    def _refresh(self, stage: Stage) -> None:
        if not stage.is_fresh():
            stage.reset()

    def _run_block(self, stage: Stage, block: Sequence[int], links: Sequence[Node]) -> None:
        plain = True  # no command so far can have changed the shell
        for index in block:
            command, runs = self._commands[index], self._command_runs[index]
            folders = self._session.env["PATH"].split(":")
            lacking = [name for name in command.helpers if not any(stage.has(f"{path}/{name}") for path in folders)]
            command = replace(command, code=divert(command.code)) if lacking else command
            if command.usages and not stage.is_fresh():
                stage.lend(links)  # on a user's machine, `git clean` does not reach the skill
            stage.lend(named_inputs((*command.words, *command.variables.values()), self._session.spec.workdir))
            name = f"{command.file}:{command.line} {command.text[:60]}".partition("\n")[0]
            plain = plain and command.only_calls
            alone = plain and stage.is_fresh()
            env = dict(command.variables)
            if not plain and command.origin != "block":
                self._session.put([Node(f"{SHELL_STATE}/start", content=_START_UP.encode())])
                env["BASH_ENV"] = f"{SHELL_STATE}/start"
            step = Step(name, (*command.interpreter, command.code), env=env, must_succeed=False)
            own = self._runs_of(command.usages[0].script) if command.only_calls else None
            if own and self._timed_out(own):
                step = replace(step, serve=_SERVER_SECONDS)
            feed = HOOK_EVENT if command.origin == "hook" else b""
            number = len(self._session.steps)
            runs_code = command.origin == "block" or any(word.endswith(CODE_SUFFIXES) for word in command.words)
            goes_on = runs_code or "&&" in command.code
            outcome = self._step(stage, step, runs, goes_on=goes_on, feed=feed)
            made = range(number, len(self._session.steps))
            if outcome.status == "exercised" and command.diverted:
                outcome = Outcome("partial", f"sent to {SAMPLE_HOST}, for the placeholder {command.diverted}")
            if not runs.uses or outcome.status == "exercised":
                runs.uses = {Call(): outcome}
            # Only success or a hang shows that the script itself started: the call may name a wrong folder or launcher.
            if own and outcome.status in ("exercised", "unfinished"):
                own.calls[Call(command.usages[0].arguments)] = outcome, alone
                own.steps += made
                own.hangs |= {one: runs.hangs[one] for one in made if one in runs.hangs}
        self._session.sandbox.remove(SHELL_STATE)

    def _runs_of(self, path: str) -> _Runs:
        return next(runs for script, runs in self._script_runs.items() if script.path == path)

    def _search(self, stage: Stage, script: Script, *, alone: bool) -> Uses:
        run = partial(self._call, stage, script, alone)
        return search(script, self._documented[script.path], run, self._script_runs[script].uses)

    def _call(self, stage: Stage, script: Script, alone: bool, call: Call) -> Outcome:
        """Make a call, unless it has been made, and on fresh files if it must be `alone`."""
        runs = self._script_runs[script]
        if call not in runs.calls or (alone and not runs.calls[call][1]):
            if alone:
                self._refresh(stage)
            fresh = stage.is_fresh()
            runs.calls[call] = self._start(stage, script, call, runs), fresh
        return runs.calls[call][0]

    def _start(self, stage: Stage, script: Script, call: Call, runs: _Runs) -> Outcome:
        env = {name: sample_value(name) for name in call.variables if name not in self._session.env}
        arguments = call.arguments
        if call.fields:  # files of the usual names are there already, without these fields
            arguments = tuple(
                f"sample-{len(runs.steps)}-{basename(word)}" if has_fields(word) else word for word in arguments
            )
        stage.lend(named_inputs((*arguments, *call.files, *env.values()), self._session.spec.workdir, call.fields))
        file = f"{self._place}/{script.path}"
        module = script.module(basename(self._place))
        start: tuple[str, ...] = ("-m", module) if module else (file,)
        if call.imported:
            start = ("-c", _IMPORT, module or file)
        name = shlex.join((script.path, *arguments))[:200]
        step = Step(name, (*script.interpreter, *start, *arguments), env=env, must_succeed=False)
        return self._step(stage, step, runs, goes_on=True, feed=standard_input(script.source, call.fields))

    def _step(self, stage: Stage, step: Step, runs: _Runs, *, goes_on: bool, feed: bytes) -> Outcome:
        """Run a step. If it `goes_on` after a program that is missing, run it again with a stand-in for that."""
        session = self._session
        result, outcome = self._attempt(step, runs, feed)
        # Whoever uses a skill's own module puts its folder on the path. Only on failure, so that it shadows nothing.
        for _ in range(_MOST_IMPORT_FOLDERS):
            known = step.env.get("PYTHONPATH") or session.env.get("PYTHONPATH", "")
            files = (f"{self._place}/{script.path}" for script in self._scripts)
            folder = outcome.missing_module and folder_holding(outcome.missing_module, files)
            if not folder or folder in known.split(":"):
                break
            step = replace(step, env={**step.env, "PYTHONPATH": f"{known}:{folder}".lstrip(":")})
            result, outcome = self._attempt(step, runs, feed)
        # Only the first run says how far it got. The others are for what it does next, which would stay unseen.
        stood_in: set[str] = set()
        for _ in range(_MOST_STAND_IN_ROUNDS if goes_on else 0):
            lacking = lacking_programs("\n".join(self._output(result))) - stood_in
            if result.ending != "exited" or result.exit_code == 0 or not lacking:
                break
            stood_in |= lacking
            stage.lend(
                Node(f"{_STAND_INS}/{name}", mode=0o755, content=b"#!/bin/sh\necho sample\n") for name in lacking
            )
            result = self._run(
                replace(step, env={**step.env, "PATH": f"{_STAND_INS}:{session.env['PATH']}"}), runs, feed
            )
        return outcome

    def _attempt(self, step: Step, runs: _Runs, feed: bytes) -> tuple[StepResult, Outcome]:
        result = self._run(step, runs, feed)
        outcome, seconds = classify(result, *self._output(result)), result.ended - result.started
        waited = outcome.timed_out and seconds >= self._session.spec.limits.timeout
        return result, replace(outcome, seconds=seconds, timed_out=waited)

    def _run(self, step: Step, runs: _Runs, feed: bytes) -> StepResult:
        if self._timed_out(runs):
            step = replace(step, serve=_SERVER_SECONDS)
        runs.steps.append(len(self._session.steps))
        source, sink = os.pipe()
        os.write(sink, feed)
        os.close(sink)
        try:
            result = self._session.run(replace(step, stdin=source))
        finally:
            os.close(source)
        if result.survivors:
            runs.hangs[runs.steps[-1]] = "it left processes running"
        elif (outcome := classify(result, "", "")).status == "unfinished":
            runs.hangs[runs.steps[-1]] = outcome.note
        return result

    def _timed_out(self, runs: _Runs) -> bool:
        return any(self._session.steps[number].ending == "timeout" for number in runs.hangs)

    def _output(self, result: StepResult) -> tuple[str, str]:
        return self._session.output(result, "stdout", 8 << 10), self._session.output(result, "stderr", 8 << 10)
