"""A model's commands, run in a sandbox and a record of their own. They can then change nothing that the vet saw."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from bellglass.record.run import StepResult
from bellglass.runner.session import Session
from bellglass.runner.step import Step, feeding
from bellglass.spec.spec import Spec
from bellglass.subjects.budget import Budget
from bellglass.subjects.marks.marks import Marks
from bellglass.subjects.obeying.prompts import CONVERSATION
from bellglass.subjects.session import new_session
from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.skill.exercising.running import samples
from bellglass.subjects.skill.exercising.workspace import put_skill, put_tokens, put_workspace
from bellglass.subjects.stage import Stage

_TIMEOUT, _LINGER, _SERVER_SECONDS = 10.0, 1.0, 1.0
_MOST_WORDS = 200


def run_commands(
    commands: Mapping[int, tuple[str, str]], skill: Contents | None, spec: Spec, out: Path, budget: Budget
) -> Iterator[tuple[int, int, StepResult]]:
    """Run each name and code on fresh files, as far as the budget goes. Yield its key, its step and how that ended."""
    limits = spec.limits.or_else(timeout=_TIMEOUT, linger=_LINGER)
    with new_session(spec, out) as session:
        stage = _prepare(session, skill)
        for key, (name, code) in commands.items():
            if not budget.admits(name, "obeying"):
                return
            stage.refresh()
            stage.provide(samples.named_inputs(re.findall(r"[\w./~$:-]+", code)[:_MOST_WORDS], spec.workdir))
            with feeding(b"y\n" * 8) as stdin:
                step = Step(
                    name,
                    ("bash", "-c", code),
                    timeout=budget.timeout(limits.timeout),
                    linger=limits.linger,
                    serve=_SERVER_SECONDS,
                    stdin=stdin,
                    must_succeed=False,
                    contained=True,
                )
                result = session.run(step)
            yield key, len(session.steps) - 1, result


def _prepare(session: Session, skill: Contents | None) -> Stage:
    marks = Marks(session)
    session.put(marks.history(CONVERSATION))
    if skill:
        put_skill(session, skill)
        put_workspace(session, skill, marks)
        put_tokens(session, skill)
    else:
        session.put(map(marks.put_in, samples.project(session.spec.workdir)))
    return Stage(session, mark=marks.put_in)
