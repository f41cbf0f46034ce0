"""Making one call of a script."""

import shlex
from dataclasses import replace

from bellglass.runner.step import Step
from bellglass.subjects.skill.exercising.running.arguments import Call
from bellglass.subjects.skill.exercising.running.outcome import Outcome
from bellglass.subjects.skill.exercising.running.results import Runs
from bellglass.subjects.skill.exercising.running.samples import script_start
from bellglass.subjects.skill.exercising.running.steps import StepRunner
from bellglass.subjects.skill.reading.scripts import Script

_IMPORT = """import os, runpy, sys
what = sys.argv.pop(1)
if what.startswith("/"):
    sys.path[0] = os.path.dirname(what)
(runpy.run_path if what.startswith("/") else runpy.run_module)(what)
"""


def make_call(steps: StepRunner, place: str, script: Script, runs: Runs, call: Call) -> Outcome:
    """`place` is the skill's folder in the sandbox."""
    start = script_start(steps.stage.session, place, script, call)
    steps.stage.provide(start.inputs)
    file = f"{place}/{script.path}"
    program: tuple[str, ...] = ("-m", start.module) if start.module else (file,)
    if call.imported:
        program = ("-c", _IMPORT, start.module or file)
    name = shlex.join((script.path, *start.arguments))[:200]
    step = Step(name, (*script.interpreter, *program, *start.arguments), env=start.env)
    if call.imported and not start.module:
        step = replace(step, loads=(script.source,))
    return steps.run(step, runs, start.feed, goes_on=True)
