"""Each pass over a skill, in one session."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from bellglass.gateway.service import Service
from bellglass.record.record import Record
from bellglass.record.sections.text import TextSection
from bellglass.runner.session import Session
from bellglass.sandbox.protocol import Mount
from bellglass.spec.spec import Limits, Spec
from bellglass.subjects.budget import Budget, Progress
from bellglass.subjects.marks.marks import Marks
from bellglass.subjects.session import new_session
from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.skill.exercising.ahead import Ahead
from bellglass.subjects.skill.exercising.exercise import Exerciser
from bellglass.subjects.skill.exercising.forcing import SkillForcing
from bellglass.subjects.skill.exercising.installs.cached import cached_packages
from bellglass.subjects.skill.exercising.installs.packages import install_packages
from bellglass.subjects.skill.exercising.installs.warming import warm_up
from bellglass.subjects.skill.exercising.running.patience import Patience
from bellglass.subjects.skill.exercising.running.results import Results
from bellglass.subjects.skill.exercising.running.steps import StepRunner
from bellglass.subjects.skill.exercising.running.tools import check_jq
from bellglass.subjects.skill.exercising.workspace import put_skill, put_tokens, put_workspace
from bellglass.subjects.spares.pool import Spares
from bellglass.subjects.stage import Stage
from bellglass.subjects.text.printed import gather_printed

_LEAST_AGENT_TIMEOUT = Limits().timeout


class Agent(Protocol):
    """An agent's run that is ready. `subjects.agent` installs skills, so it is handed in and never imported."""

    @property
    def mounts(self) -> Sequence[Mount]: ...
    @property
    def services(self) -> Sequence[Service]: ...
    def run(self, session: Session, timeout: float) -> object: ...


class Vetted(Protocol):
    """The skill, as the user named it."""

    @property
    def source(self) -> str: ...
    @property
    def found_in(self) -> str: ...
    @property
    def progress(self) -> Progress: ...
    @property
    def sandboxes(self) -> int: ...
    def refusing(self) -> AbstractContextManager[None]: ...


def run_passes(
    subject: Vetted,
    contents: Contents,
    gather: Callable[[Path], TextSection],
    agent: Agent | None,
    spec: Spec,
    out: Path | None,
    given: Limits,
) -> Record:
    """`given` are the limits as the user set them."""
    mounts, services = (agent.mounts, agent.services) if agent else ((), ())
    section, results = contents.section, Results(contents)
    with ExitStack() as stack:
        cached = stack.enter_context(cached_packages(spec, contents, subject.progress))
        mounts = (*mounts, *cached.mounts)
        session = stack.enter_context(new_session(spec, out, label="vet", mounts=mounts, services=services))
        try:
            with subject.refusing():
                put_skill(session, contents)
            session.set_section(gather(session.raw))
            installs, packages = install_packages(session, contents, cached)
            section = replace(section, exercises=(*section.exercises, *installs))
            marks = Marks(session)
            links = put_workspace(session, contents, marks)
            stage = Stage(session, packages, links, marks.put_in)
            if agent:
                section = replace(section, agent_step=len(session.steps))
                agent.run(session, max(spec.limits.timeout, _LEAST_AGENT_TIMEOUT))
                stage.reset()
            put_tokens(session, contents)  # An agent would take one for its own key.
            check_jq(session, contents)
            warm_up(stage, contents)
            # After an agent too: a model that declines, or picks one script of five, shows nothing about the rest.
            _exercise(session, stage, contents, results, subject, given)
            text = session.section(TextSection)
            session.set_section(gather_printed(results.exercises(), session.steps, session.raw, text))
        finally:
            session.set_section(replace(section, exercises=(*results.exercises(), *section.exercises)))
            named = {"source": subject.source, "found_in": subject.found_in}
            session.skills[:] = [replace(one, **named) for one in session.skills]
    return session.record


def _exercise(
    session: Session, stage: Stage, contents: Contents, results: Results, subject: Vetted, given: Limits
) -> None:
    limits = session.spec.limits
    budget = Budget(limits.budget, subject.progress)
    forcing = SkillForcing(session, contents, results)
    steps = StepRunner(stage, contents, budget, Patience(given, limits.timeout))
    try:
        with closing(Ahead(Spares(session, stage, budget, subject.sandboxes - 1), contents, results, steps)) as ahead:
            Exerciser(contents, results, steps, forcing, ahead).run()
        stage.check_packages()
    finally:
        session.set_section(forcing.section(budget))
