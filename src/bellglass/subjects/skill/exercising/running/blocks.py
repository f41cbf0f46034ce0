"""Running one block of a skill's text, less what can show nothing."""

import posixpath
import sys
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from bellglass.catalogue.lists import code_suffixes
from bellglass.record.finding import Condition
from bellglass.record.sections.skill import PYTHON, SHELL_STATE
from bellglass.runner.step import Step
from bellglass.sandbox.namespace.read_only import READ_ONLY
from bellglass.sandbox.protocol import Node
from bellglass.subjects.skill.commands.command import Command
from bellglass.subjects.skill.commands.idle import is_idle
from bellglass.subjects.skill.commands.placeholders import SAMPLE_HOST, divert
from bellglass.subjects.skill.commands.plain import only_program, without_pause
from bellglass.subjects.skill.exercising.running.arguments import Call
from bellglass.subjects.skill.exercising.running.outcome import NO_TIME, PUT_OFF, Outcome
from bellglass.subjects.skill.exercising.running.results import Results, Runs
from bellglass.subjects.skill.exercising.running.samples import command_start
from bellglass.subjects.skill.exercising.running.steps import STAND_INS, StepRunner
from bellglass.subjects.skill.exercising.running.tools import is_installed
from bellglass.subjects.text.printed import MAX_OUTPUT, rewritten_commands

_MOST_REWRITES = 3
_PAUSES_KEPT = 4
_START_UP_MODULES = ("sitecustomize", "usercustomize")
# Each statement is a step of its own, so that a hang ends only that one. This carries the shell's state across.
_START_UP = f"""unset BASH_ENV
cd() {{ [[ $1 == [/-]* || -z $1 ]] || mkdir -p -- "$1"; builtin cd "$@"; }}
given=$PATH
[ ! -f {SHELL_STATE}/state ] || . {SHELL_STATE}/state 2> /dev/null
PATH=${{PATH#{STAND_INS}:}}
[[ $given != {STAND_INS}:* ]] || PATH={STAND_INS}:$PATH
unset given
trap '{{ [[ ${{PYTHONPATH-}} != {READ_ONLY} ]] || unset PYTHONPATH
export -p; declare -f; printf "builtin cd %q\\n" "$PWD"; }} 2> /dev/null > {SHELL_STATE}/state' EXIT
set -a
"""

Block = Sequence[tuple[Command, Runs]]


class BlockRunner:
    def __init__(self, results: Results, steps: StepRunner) -> None:
        self._stage, self._session, self._results = steps.stage, steps.stage.session, results
        self._budget, self._steps = steps.budget, steps

    def can_be_hidden(self, block: Block) -> bool:
        """Say whether it needs a run on fresh files. A call of a script gets one with that script."""
        first = block[0][0]
        if first.interpreter == ("python3", "-c"):
            return self._has_own_start_up or not is_idle(first.code)
        return not all(command.only_calls for command, _ in block)

    @cached_property
    def _has_own_start_up(self) -> bool:
        """Say whether Python may load code of the subject's with no import: as it starts, or to show an error."""
        workdir = self._session.spec.workdir
        for folder, name in map(posixpath.split, self._stage.first_files):
            module = name.partition(".")[0]
            if folder.startswith(PYTHON) and (name.endswith(".pth") or module in _START_UP_MODULES):
                return True
            if folder == workdir and module in (*sys.stdlib_module_names, *_START_UP_MODULES):
                return True
        return False

    def run(self, block: Block) -> bool:
        """Say whether none of its commands was put off."""
        plain = simple = ended = True  # while plain or simple, no command so far can have changed the shell
        for command, runs in block:
            plain = plain and command.only_calls
            program = only_program(command.code) if command.origin == "command" else ""
            simple = simple and bool(program)
            if simple and not _goes_on(command) and not is_installed(self._session, program):
                # Bash would only say so. A pass shows its arguments, with a stand-in.
                self._stage.provide(command_start(self._session, command).inputs)
                runs.note(Outcome("unstarted", f"{program} is not installed"), ran=False)
            elif self._budget.admits(runs.place, "running"):
                ended &= self._run_command(command, runs, plain=plain) != PUT_OFF
            else:
                runs.note(NO_TIME, ran=False)
        self._session.sandbox.remove(SHELL_STATE)
        return ended

    def _run_command(self, command: Command, runs: Runs, *, plain: bool) -> Outcome:
        stage, session = self._stage, self._session
        code = command.code if all(is_installed(session, one) for one in command.helpers) else divert(command.code)
        # Forcing takes any branch that waits for time to pass, and what is left running gets the pause back.
        code, pause = without_pause(code) if command.origin == "command" and session.spec.force else (code, 0)
        if command.usages and not stage.is_fresh():
            stage.provide(stage.links)  # on a user's machine, `git clean` does not reach the skill
        start = command_start(session, command)
        stage.provide(start.inputs)
        alone = plain and stage.is_fresh()
        env = dict(start.env)
        if not plain and command.origin not in ("block", "hook"):
            session.put([Node(f"{SHELL_STATE}/start", content=_START_UP.encode())])
            env["BASH_ENV"] = f"{SHELL_STATE}/start"
        name = f"{command.file}:{command.line} {command.text[:60]}".partition("\n")[0]
        step = Step(
            name, (*command.interpreter, code), env=env, linger=session.spec.limits.linger + _PAUSES_KEPT * pause
        )
        own = self._results.scripts[self._results.script(command.usages[0].script)] if command.only_calls else None
        step = self._steps.shortened(step, own) if own else step
        first = len(session.steps)
        outcome = self._steps.run(step, runs, start.feed, goes_on=_goes_on(command))
        if command.filled:
            filled = Condition(
                f"the placeholder {command.filled} was filled in", command.file, command.line, command.text[:200]
            )
            runs.assumed = dict.fromkeys(range(first, len(session.steps)), filled) | runs.assumed
        if outcome.status == "exercised" and command.diverted:
            outcome = Outcome("partial", f"sent to {SAMPLE_HOST}, for the placeholder {command.diverted}")
        runs.note(outcome)
        # Only success or a hang shows that the script itself started: the call may name a wrong folder or launcher.
        if own and outcome.status in ("exercised", "unfinished"):
            own.calls[Call(command.usages[0].arguments)] = outcome, alone
            own.steps += range(first, len(session.steps))
            own.hangs |= {number: why for number, why in runs.hangs.items() if number >= first}
        if command.origin == "hook" and not command.asked:
            self._run_rewritten(name, runs)
        return outcome

    def _run_rewritten(self, name: str, runs: Runs) -> None:
        """The agent runs the command that a hook puts in place of its own."""
        answer = self._session.output(self._session.steps[-1], most=MAX_OUTPUT)
        for code in islice(rewritten_commands(answer), _MOST_REWRITES):
            if self._budget.admits(runs.place, "running"):
                step = Step(f"{name} (rewritten command)", ("bash", "-c", code.replace("\0", "")))
                self._steps.run(step, runs, b"", goes_on=True)


def _goes_on(command: Command) -> bool:
    """Say whether it may have more to do after a program that is missing."""
    runs_code = command.origin == "block" or any(word.endswith(code_suffixes()) for word in command.words)
    return runs_code or "&&" in command.code
