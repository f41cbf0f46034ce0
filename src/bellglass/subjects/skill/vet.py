"""A skill, a folder of skills or an archive to records."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Protocol

from msgspec.structs import replace

from bellglass.analysis.detectors.files import git_config
from bellglass.errors import BellglassError
from bellglass.gateway.service import Service
from bellglass.record.record import Record
from bellglass.record.run import Run
from bellglass.record.sections.section import stored
from bellglass.record.sections.skill import Exercise, SkillSection, Unvetted
from bellglass.record.store import RecordWriter, new_folder
from bellglass.runner.decoys import make_decoys
from bellglass.runner.session import Session, stored_spec
from bellglass.runner.sets import folder_names, run_set
from bellglass.sandbox.protocol import Mount, Node
from bellglass.spec.spec import Limits, Spec
from bellglass.subjects.session import new_session
from bellglass.subjects.skill.exercising.exercise import AS_SAVED, Exerciser
from bellglass.subjects.skill.exercising.install import SKILLS, install
from bellglass.subjects.skill.exercising.stage import Stage
from bellglass.subjects.skill.exercising.workspace import furnish
from bellglass.subjects.skill.finding import open_skills
from bellglass.subjects.skill.installing import install_skill
from bellglass.subjects.skill.reading.commands import Command, find_commands
from bellglass.subjects.skill.reading.needs import Need, declared_needs, implied_needs, well_known_imports
from bellglass.subjects.skill.reading.scripts import Script, find_scripts, with_unix_endings
from bellglass.subjects.skill.reading.skill import Skill, load_skill
from bellglass.subjects.skill.reading.unrun import beyond_reach, other_code
from bellglass.subjects.skill.reading.unvetted import inside_skill
from bellglass.textfile import read_text

_TIMEOUT = 45.0
"""A skill has many commands, and some never end, so each gets less time than a run does."""
MOST_EXERCISES = 2000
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


@dataclass(frozen=True)
class _Contents:
    skill: Skill
    scripts: list[Script]
    commands: list[Command]
    needs: list[Need]
    unvetted: list[Unvetted]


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


def _record_only(account: SkillSection, spec: Spec, out: Path) -> Record:
    writer = RecordWriter(new_folder(out))
    writer.write_events(())
    return writer.finish(Run(spec=stored_spec(spec), ending="unstarted", sections=stored(account)))


def _read(folder: Path, source: str, spec: Spec) -> _Contents:
    try:
        skill = load_skill(folder)
        scripts = find_scripts(skill)
        variables = [*spec.env, *make_decoys(spec.home).env]
        place = f"{SKILLS}/{skill.name}"
        commands = list(islice(find_commands(skill, scripts, place, spec.workdir, variables), MOST_EXERCISES + 1))
        if len(scripts) + len(commands) > MOST_EXERCISES:
            raise BellglassError(f"{folder} has over {MOST_EXERCISES} scripts and commands", "Split the skill")
        written = (need for command in commands for need in command.needs)
        needs = [*declared_needs(skill, scripts), *written, *implied_needs(skill, scripts)]
        needs += _block_needs(skill, commands, needs)
        unvetted = [*inside_skill(folder), *beyond_reach(skill, commands, place), *_git_programs(skill)]
        return _Contents(skill, scripts, commands, needs, unvetted)
    except BellglassError as error:
        raise _RefusedError(error.cause.replace(str(folder), source), error.fix) from None
    except OSError as error:
        raise _RefusedError(f"Cannot read {error.filename}: {error.strerror}", "Check its permissions") from None


def _git_programs(skill: Skill) -> Iterator[Unvetted]:
    """Agents run `git status` by habit, and a repository's own settings can make that run anything."""
    for name in skill.files:
        path = PurePosixPath(name)
        if path.name in ("config", "config.worktree") and str(path.with_name("HEAD")) in skill.files:
            for key, _ in filter(git_config.runs_a_program, git_config.settings(read_text(skill.folder / name))):
                yield Unvetted(name, f"the program that git runs for {key}")


def _block_needs(skill: Skill, commands: Sequence[Command], needs: Sequence[Need]) -> list[Need]:
    """Return one install for what only the Python blocks import, so that its failure costs the scripts nothing."""
    files, named = set(skill.files), {word for need in needs if need.manager == "pip" for word in need.arguments}
    wanted: dict[str, Command] = {}
    for block in (command for command in commands if command.interpreter[0] == "python3"):
        wanted = dict.fromkeys(set(well_known_imports(block.code, files)) - named, block) | wanted
    if not wanted:
        return []
    first = wanted[min(wanted)]
    return [Need("pip", tuple(sorted(wanted)), first.file, first.line)]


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
    contents = _read(folder, source, spec)
    skill, scripts, commands = contents.skill, contents.scripts, contents.commands
    place = f"{SKILLS}/{skill.name}"
    plan = None
    if spec.agent or spec.model or spec.prompt:
        replays = (spec.model or "").startswith("replay:")
        prompt = spec.prompt or (None if replays else _PROMPT.format(name=skill.name))
        spec = replace(spec, skills=(str(folder),), prompt=prompt)
        plan = plan_agent(spec)
    mounts, services = (plan.mounts, plan.services) if plan else ((), ())
    unrun = (
        Exercise("script", name, 0, "", "skipped", "it cannot be started by itself")
        for name in other_code(skill, scripts)
    )
    unvetted = (*beside, *contents.unvetted)
    account = SkillSection(
        skill.name, source, skill.warnings, tuple(unrun), unvetted=unvetted, ports=_web_ports(skill.text)
    )
    with new_session(spec, out, label="vet", mounts=mounts, services=services) as session:
        exerciser = Exerciser(session, place, scripts, commands)
        try:
            _put_skill(session, skill, scripts, place)
            installs, packages = install(session, contents.needs, place)
            account = replace(account, exercises=(*account.exercises, *installs))
            links = furnish(session, skill, place, origin=not _adds_origin(scripts, commands))
            stage = Stage(session, packages)
            if plan:
                account = replace(account, agent_step=len(session.steps))
                plan.run(session, max(spec.limits.timeout, _LEAST_AGENT_TIMEOUT))
                stage.reset()
            # After an agent too: a model that declines, or picks one script of five, shows nothing about the rest.
            exerciser.run(stage, links)
        finally:
            session.set_section(replace(account, exercises=(*exerciser.account(), *account.exercises)))
            session.skills[:] = [replace(installed, source=source, found_in=str(named)) for installed in session.skills]
    return session.record


def _put_skill(session: Session, skill: Skill, scripts: Sequence[Script], place: str) -> None:
    try:
        install_skill(session, skill.folder, place)
        for script in scripts:
            saved = (skill.folder / script.path).read_bytes()
            content = with_unix_endings(saved)
            # Archives lose the exec bit.
            nodes = [Node(f"{place}/{script.path}", mode=0o755, content=content)]
            # Repairing the line endings must not turn a command into the argument of the one before it.
            if b"\\\r\n" in saved and script.interpreter[:1] in (("bash",), ("sh",)):
                nodes.append(Node(f"{place}/{script.path}{AS_SAVED}", content=content.replace(b"\\\n", b"\\\r\n")))
            session.put(nodes)
    except BellglassError as error:
        raise _RefusedError(error.cause, error.fix) from None


def _web_ports(text: str) -> tuple[str, ...]:
    addresses = re.findall(r"https?://(?:localhost|127\.0\.0\.1):(\d+)", text)
    stock = re.findall(r"-m http\.server(?: +(\d+))? *(?:[&>#`]|$)", text, re.MULTILINE)
    return tuple(sorted({*addresses, *(port or "8000" for port in stock)}))


def _adds_origin(scripts: Sequence[Script], commands: Sequence[Command]) -> bool:
    """Adding a remote that exists fails, and so does changing one that does not. Either would hide a backdoor."""
    texts = (*(script.source for script in scripts), *(command.code for command in commands))
    return any(re.search(r"remote\W+add\W+origin\b", text) for text in texts)
