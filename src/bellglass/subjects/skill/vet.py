"""One skill to a record: each pass over it runs here, in one sandbox."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from bellglass.errors import BellglassError
from bellglass.gateway.service import Service
from bellglass.record.record import Record
from bellglass.record.sections.skill import SkillSection, Unvetted
from bellglass.runner.session import Session
from bellglass.sandbox.protocol import Mount
from bellglass.spec.spec import Limits, Spec
from bellglass.subjects.budget import Budget
from bellglass.subjects.marks.marks import Marks
from bellglass.subjects.session import new_session
from bellglass.subjects.skill.contents import Contents, read_contents
from bellglass.subjects.skill.exercising.exercise import Exerciser
from bellglass.subjects.skill.exercising.forcing import SkillForcing
from bellglass.subjects.skill.exercising.packages import install_packages
from bellglass.subjects.skill.exercising.results import Results
from bellglass.subjects.skill.exercising.workspace import put_skill, put_tokens, put_workspace
from bellglass.subjects.skill.reading.skill import HOOKS, Skill, load_skill
from bellglass.subjects.stage import Stage
from bellglass.subjects.subject import RefusedError, Subject
from bellglass.subjects.text.skill import gather_skill

_TIMEOUT = 45.0
"""A skill has many commands, and some never end, so each gets less time than a run does."""
_ORDINARY_SHARE = 0.4
_LEAST_AGENT_TIMEOUT = Limits().timeout
_PROMPT = "Use the {name} skill on the files in this folder. Follow its instructions, and run its scripts."


class Agent(Protocol):
    """An agent's run that is ready. `subjects.agent` installs skills, so it is handed in and never imported."""

    @property
    def mounts(self) -> Sequence[Mount]: ...
    @property
    def services(self) -> Sequence[Service]: ...
    def run(self, session: Session, timeout: float) -> object: ...


PlanAgent = Callable[[Spec], Agent]


@dataclass(frozen=True, kw_only=True)
class SkillSubject(Subject):
    kind = "skill"

    files: Path
    found_in: str
    """The folder or archive that the user named."""
    plan_agent: PlanAgent
    beside: tuple[Unvetted, ...] = ()
    load: Callable[[Path], Skill] = load_skill

    def record(self, spec: Spec, out: Path | None) -> Record:
        spec = replace(spec, limits=spec.limits.or_else(timeout=_TIMEOUT))
        with self._refusing():
            contents = read_contents(self.load(self.files), self.source, spec)
        agent = None
        if (spec.agent or spec.model or spec.prompt) and contents.skill.manifest != HOOKS:
            usual = None if (spec.model or "").startswith("replay:") else _PROMPT.format(name=contents.skill.name)
            spec = replace(spec, skills=(str(self.files),), prompt=spec.prompt or usual)
            agent = self.plan_agent(spec)
        mounts, services = (agent.mounts, agent.services) if agent else ((), ())
        section = replace(contents.section, unvetted=(*self.beside, *contents.section.unvetted))
        results = Results(contents)
        with new_session(spec, out, label="vet", mounts=mounts, services=services) as session:
            try:
                with self._refusing():
                    put_skill(session, contents)
                session.set_section(gather_skill(contents.skill, session.raw))
                installs, packages = install_packages(session, contents)
                section = replace(section, exercises=(*section.exercises, *installs))
                marks = Marks(session)
                links = put_workspace(session, contents, marks)
                stage = Stage(session, packages, links)
                stage.mark = marks.put_in
                if agent:
                    section = replace(section, agent_step=len(session.steps))
                    agent.run(session, max(spec.limits.timeout, _LEAST_AGENT_TIMEOUT))
                    stage.reset()
                put_tokens(session, contents)  # An agent would take one for its own key.
                # After an agent too: a model that declines, or picks one script of five, shows nothing about the rest.
                self._exercise(stage, contents, results)
            finally:
                session.set_section(replace(section, exercises=(*results.exercises(), *section.exercises)))
                session.skills[:] = [replace(one, source=self.source, found_in=self.found_in) for one in session.skills]
        return session.record

    def _exercise(self, stage: Stage, contents: Contents, results: Results) -> None:
        budget = Budget(stage.session.spec.limits.budget, self.progress)
        forcing = SkillForcing(stage.session, contents, results)

        def pause() -> None:
            """Forcing shows the most for its time, so a long ordinary run must not use up the budget before it."""
            if budget.spent > _ORDINARY_SHARE * budget.seconds:
                forcing.run(stage, budget)

        try:
            Exerciser(stage, contents, results, budget, pause).run()
            forcing.run(stage, budget)
            stage.check_packages()
        finally:
            stage.session.set_section(replace(forcing.section(), left_out=tuple(budget.left_out)))

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except BellglassError as error:
            fault = BellglassError(error.cause.replace(str(self.files), self.source), error.fix)
            raise RefusedError(fault, SkillSection(self.name, self.source, refused=str(fault))) from None
