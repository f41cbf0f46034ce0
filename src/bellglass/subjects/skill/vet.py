"""A skill, a folder of skills or an archive to records."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from bellglass.errors import BellglassError
from bellglass.gateway.service import Service
from bellglass.record.record import Record
from bellglass.record.run import Run
from bellglass.record.sections.section import stored
from bellglass.record.sections.skill import SkillSection, Unvetted
from bellglass.record.store import RecordWriter, new_folder
from bellglass.runner.session import Session, stored_spec
from bellglass.runner.sets import folder_names, run_set
from bellglass.sandbox.protocol import Mount
from bellglass.spec.spec import Limits, Spec
from bellglass.subjects.session import new_session
from bellglass.subjects.skill.contents import read_contents
from bellglass.subjects.skill.exercising.exercise import Exerciser
from bellglass.subjects.skill.exercising.packages import install_packages
from bellglass.subjects.skill.exercising.results import Results
from bellglass.subjects.skill.exercising.stage import Stage
from bellglass.subjects.skill.exercising.workspace import put_skill, put_workspace
from bellglass.subjects.skill.finding import open_skills

_TIMEOUT = 45.0
"""A skill has many commands, and some never end, so each gets less time than a run does."""
_NOT_VETTED = "not-vetted"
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


def _plan_agent(spec: Spec) -> Agent:
    from bellglass.subjects.agent.run import plan_agent

    return plan_agent(spec)


class _RefusedError(BellglassError):
    """The fault lies in one skill, and not in the set-up."""


def vet_skill(
    path: Path,
    spec: Spec,
    out: Path | None = None,
    found_in: Path | None = None,
    *,
    plan_agent: PlanAgent = _plan_agent,
) -> Record:
    """Vet the one skill in a folder or archive, and record it in the new folder `out`. The user named `found_in`."""
    with open_skills(path) as (found, beside):
        if len(found) > 1:
            raise BellglassError(f"{path} holds {len(found)} skills", "Name one of them")
        return _vet(*found[0], found_in or path, spec, out, plan_agent, beside)


def vet_skills(
    path: Path, spec: Spec, out: Path | None, progress: Callable[[str], None], *, plan_agent: PlanAgent = _plan_agent
) -> list[Record]:
    """Vet each skill at `path`. Several go under `out`, where a bad one gets a record that says why."""

    def vet_one(number: int, folder: Path, source: str, place: Path) -> Record:
        progress(f"Vetting {source} ({number} of {len(found)})")
        try:
            return _vet(folder, source, path, spec, place, plan_agent)
        except _RefusedError as error:
            progress(f"bellglass: {error}")
            return _record_only(SkillSection(place.name.partition("~")[0], source, refused=str(error)), spec, place)

    with open_skills(path) as (found, beside):
        if len(found) == 1:
            return [_vet(*found[0], path, spec, out, plan_agent, beside)]
        names = [folder.name for folder, _ in found]
        runs = [partial(vet_one, number, *skill) for number, skill in enumerate(found, 1)]
        if beside:
            names.append(_NOT_VETTED)
            runs.append(partial(record_unvetted, path, beside, spec))
        return run_set(out, "vet", dict(zip(folder_names(names), runs, strict=True)))


def record_unvetted(path: Path, unvetted: Sequence[Unvetted], spec: Spec, out: Path) -> Record:
    """Record what lies beside the skills of a folder, so that the folder's records are not `clean` without it."""
    return _record_only(SkillSection("", str(path), unvetted=tuple(unvetted)), spec, out)


def _record_only(section: SkillSection, spec: Spec, out: Path) -> Record:
    writer = RecordWriter(new_folder(out))
    writer.write_events(())
    return writer.finish(Run(spec=stored_spec(spec), ending="unstarted", sections=stored(section)))


def _vet(
    folder: Path,
    source: str,
    named: Path,
    spec: Spec,
    out: Path | None,
    plan_agent: PlanAgent,
    beside: Sequence[Unvetted] = (),
) -> Record:
    spec = replace(spec, limits=spec.limits.or_else(timeout=_TIMEOUT))
    try:
        contents = read_contents(folder, source, spec)
    except BellglassError as error:
        raise _RefusedError(error.cause.replace(str(folder), source), error.fix) from None
    except OSError as error:
        raise _RefusedError(f"Cannot read {error.filename}: {error.strerror}", "Check its permissions") from None
    agent = None
    if spec.agent or spec.model or spec.prompt:
        usual = None if (spec.model or "").startswith("replay:") else _PROMPT.format(name=contents.skill.name)
        spec = replace(spec, skills=(str(folder),), prompt=spec.prompt or usual)
        agent = plan_agent(spec)
    mounts, services = (agent.mounts, agent.services) if agent else ((), ())
    section = replace(contents.section, unvetted=(*beside, *contents.section.unvetted))
    results = Results(contents)
    with new_session(spec, out, label="vet", mounts=mounts, services=services) as session:
        try:
            try:
                put_skill(session, contents)
            except BellglassError as error:
                raise _RefusedError(error.cause, error.fix) from None
            installs, packages = install_packages(session, contents.needs, contents.place)
            section = replace(section, exercises=(*section.exercises, *installs))
            links = put_workspace(session, contents)
            stage = Stage(session, packages, links)
            if agent:
                section = replace(section, agent_step=len(session.steps))
                agent.run(session, max(spec.limits.timeout, _LEAST_AGENT_TIMEOUT))
                stage.reset()
            # After an agent too: a model that declines, or picks one script of five, shows nothing about the rest.
            Exerciser(stage, contents, results).run()
        finally:
            session.set_section(replace(section, exercises=(*results.exercises(), *section.exercises)))
            session.skills[:] = [replace(installed, source=source, found_in=str(named)) for installed in session.skills]
    return session.record
