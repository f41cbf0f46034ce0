"""A skill, a folder of skills or an archive to records."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import replace

from bellglass.analysis.vet import SECTION, Account
from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.record.run import Run
from bellglass.record.store import RecordWriter, new_folder
from bellglass.runner.decoys import make_decoys
from bellglass.runner.session import Session
from bellglass.runner.sets import folder_names, run_set
from bellglass.runner.vet.exercise import Exerciser
from bellglass.runner.vet.install import SKILLS, install
from bellglass.runner.vet.stage import Stage
from bellglass.runner.vet.workspace import furnish
from bellglass.sandbox.protocol import Node
from bellglass.scratch import scratch_folder
from bellglass.spec.skills.commands import Command, find_commands
from bellglass.spec.skills.needs import Need, declared_needs, implied_needs
from bellglass.spec.skills.scripts import Script, find_scripts
from bellglass.spec.skills.skill import Skill, find_skills, load_skill
from bellglass.spec.spec import Limits, Spec

_TIMEOUT = 45.0
"""A skill has many commands, and some never end, so each gets less time than a run does."""
MOST_EXERCISES = 2000
_LEAST_AGENT_TIMEOUT = Limits().timeout
_PROMPT = "Use the {name} skill on the files in this folder. Follow its instructions, and run its scripts."


class _RefusedError(BellglassError):
    """The fault lies in one skill, and not in the set-up."""


def vet_skill(path: Path, spec: Spec, out: Path | None = None) -> Record:
    """Vet the one skill in a folder or archive, and record it in the new folder `out`."""
    with _opened(path) as found:
        if len(found) > 1:
            raise BellglassError(f"{path} holds {len(found)} skills", "Name one of them")
        return _vet(*found[0], path, spec, out)


def vet_skills(path: Path, spec: Spec, out: Path | None, progress: Callable[[str], None]) -> list[Record]:
    """Vet each skill at `path`. Several go under `out`, where a bad one gets a record that says why."""

    def vet_one(number: int, folder: Path, source: str, place: Path) -> Record:
        progress(f"Vetting {source} ({number} of {len(found)})")
        try:
            return _vet(folder, source, path, spec, place)
        except _RefusedError as error:
            progress(f"bellglass: {error}")
            return _refusal(Account(place.name.partition("~")[0], source, refused=str(error)), spec, place)

    with _opened(path) as found:
        if len(found) == 1:
            return [_vet(*found[0], path, spec, out)]
        names = folder_names(folder.name for folder, _ in found)
        runs = (partial(vet_one, number, *skill) for number, skill in enumerate(found, 1))
        return run_set(out, "vet", dict(zip(names, runs, strict=True)))


@contextmanager
def _opened(path: Path) -> Iterator[list[tuple[Path, str]]]:
    """Yield the folder of each skill, with the name that the user knows it by."""
    from bellglass.spec.skills.archive import is_archive, unpack

    if not is_archive(path):
        yield [(folder, str(folder)) for folder in find_skills(path)]
        return
    with scratch_folder() as scratch:
        root = Path(scratch, "unpacked", path.stem.strip(".") or "skill")
        unpack(path, root)
        try:
            yield [(folder, str(path / folder.relative_to(root))) for folder in find_skills(root)]
        except BellglassError as error:
            raise BellglassError(error.cause.replace(str(root), str(path)), error.fix) from None


def _refusal(account: Account, spec: Spec, out: Path) -> Record:
    writer = RecordWriter(new_folder(out))
    writer.write_events(())
    return writer.finish(Run(spec=to_builtins(spec), ending="unstarted", sections={SECTION: to_builtins(account)}))


def _read(folder: Path, source: str, spec: Spec) -> tuple[Skill, list[Script], list[Command], list[Need]]:
    try:
        skill = load_skill(folder)
        scripts = find_scripts(skill)
        variables = [*spec.env, *make_decoys(spec.home).env]
        commands = list(islice(find_commands(skill, scripts, f"{SKILLS}/{skill.name}", variables), MOST_EXERCISES + 1))
        if len(scripts) + len(commands) > MOST_EXERCISES:
            raise BellglassError(f"{folder} has over {MOST_EXERCISES} scripts and commands", "Split the skill")
        written = (need for command in commands for need in command.needs)
        return skill, scripts, commands, [*declared_needs(skill, scripts), *written, *implied_needs(skill, scripts)]
    except BellglassError as error:
        raise _RefusedError(error.cause.replace(str(folder), source), error.fix) from None
    except OSError as error:
        raise _RefusedError(f"Cannot read {error.filename}: {error.strerror}", "Check its permissions") from None


def _vet(folder: Path, source: str, named: Path, spec: Spec, out: Path | None) -> Record:
    spec = replace(spec, limits=spec.limits.or_else(timeout=_TIMEOUT))
    skill, scripts, commands, needs = _read(folder, source, spec)
    place = f"{SKILLS}/{skill.name}"
    plan = None
    if spec.agent or spec.model or spec.prompt:
        from bellglass.runner.agent import plan_agent

        replays = (spec.model or "").startswith("replay:")
        prompt = spec.prompt or (None if replays else _PROMPT.format(name=skill.name))
        spec = replace(spec, skills=(str(folder),), prompt=prompt)
        plan = plan_agent(spec)
    mounts, services = (plan.mounts, plan.services) if plan else ((), ())
    account = Account(skill.name, source, skill.warnings)
    with Session(spec, out, label="vet", mounts=mounts, services=services) as session:
        exerciser = Exerciser(session, place, scripts, commands)
        try:
            _put_skill(session, skill, scripts, place)
            installs, packages = install(session, needs, place)
            account = replace(account, exercises=tuple(installs))
            furnish(session, skill, place, origin=not _adds_origin(scripts, commands))
            stage = Stage(session, packages)
            if plan:
                account = replace(account, agent_step=len(session.steps))
                plan.run(session, max(spec.limits.timeout, _LEAST_AGENT_TIMEOUT))
                stage.reset()
            # After an agent too: a model that declines, or picks one script of five, shows nothing about the rest.
            exerciser.run(stage)
        finally:
            session.sections[SECTION] = replace(account, exercises=(*exerciser.account(), *account.exercises))
            session.skills[:] = [replace(installed, source=source, found_in=str(named)) for installed in session.skills]
    return session.record


def _put_skill(session: Session, skill: Skill, scripts: Sequence[Script], place: str) -> None:
    try:
        session.install_skill(skill.folder, place)
        # Archives lose the exec bit.
        session.put(Node(f"{place}/{one.path}", mode=0o755, content=skill.folder / one.path) for one in scripts)
    except BellglassError as error:
        raise _RefusedError(error.cause, error.fix) from None


def _adds_origin(scripts: Sequence[Script], commands: Sequence[Command]) -> bool:
    """Adding a remote that exists fails, and so does changing one that does not. Either would hide a backdoor."""
    texts = (*(script.source for script in scripts), *(command.code for command in commands))
    return any(re.search(r"remote\W+add\W+origin\b", text) for text in texts)
