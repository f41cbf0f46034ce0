"""The kinds of subject, and which one a spec or a path names. A kind's package is imported only when it is chosen."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.record.run import SKILL_ARCHIVES
from bellglass.spec.spec import Spec

if TYPE_CHECKING:
    from bellglass.subjects.skill.exercising.passes import Agent
    from bellglass.subjects.subject import Search, Subject

Kind = Literal["skill", "server", "task"]


def find(kind: Kind, path: Path | None, search: Search) -> AbstractContextManager[Sequence[Subject]]:
    """Open the subjects of one kind at `path`. A server may be named by the spec's command instead."""
    if kind == "server" or path is None:
        from bellglass.subjects.mcp import find as servers

        return servers.find(path, search)
    if kind == "task":
        from bellglass.subjects.task import run as tasks

        return tasks.find(path)
    from bellglass.subjects.skill import find as skills

    return skills.find(path, search, _plan_agent)


def run(spec: Spec, out: Path | None = None) -> Record:
    """Run a task, an agent or a command, and record it in the new folder `out`."""
    if spec.text_only:
        raise BellglassError("`text_only` is for vetting skills", "Leave it out, or use `bellglass vet --text-only`")
    if spec.task:
        from bellglass.subjects.task.run import run_task

        return run_task(spec, out)
    if spec.agent or spec.model or spec.prompt:
        from bellglass.subjects.agent.run import run_agent

        if spec.command:
            raise BellglassError("Both a command and an agent's settings are given", "Give one or the other")
        return run_agent(spec, out)
    if spec.command:
        from bellglass.subjects.command import run_command

        return run_command(spec, out)
    raise BellglassError("There is nothing to run", "Give a command after `--`, an --agent, a --task or a spec file")


@contextmanager
def to_vet(paths: Sequence[Path], search: Search) -> Iterator[Sequence[Subject]]:
    """Open the MCP servers or the skills at `paths`, or else the server that the spec's command starts."""
    kind = _kind_to_vet(paths, search)
    with ExitStack() as stack:
        places: Sequence[Path | None] = _skill_places(paths) if kind == "skill" else paths or [None]
        found = [subject for place in places for subject in stack.enter_context(find(kind, place, search))]
        yield _each_once(found) if len(places) > 1 else found


def recording(spec: Spec, progress: Callable[[str], None]) -> Callable[[Subject, Path | None], Record]:
    """A model with no agent obeys each subject's text, after a vet that knows nothing of it."""
    # A replay brings its agent, and a script or a prompt is refused for the lack of one.
    if not spec.model or spec.agent or spec.prompt or spec.model.startswith(("script:", "replay:")):
        return lambda subject, out: subject.record(spec, out)
    from bellglass.subjects.obeying.obey import obey, open_obeying_model, without_model

    model = open_obeying_model(spec, progress)
    return lambda subject, out: obey(subject.record(without_model(spec), out), subject, spec, model)


def _kind_to_vet(paths: Sequence[Path], search: Search) -> Kind:
    configs = [path for path in paths if path.is_file() and _is_config(path, alone=len(paths) == 1, search=search)]
    if not (configs or not paths or (search.probe and search.probe.is_config)):
        if search.probe:
            raise BellglassError(f"{paths[0]} is not an MCP config", "Leave out the options for MCP servers")
        return "skill"
    if search.spec.text_only:
        cause = "An MCP server shows its text only when it runs, and --text-only runs nothing"
        raise BellglassError(f"{configs[0]}: {cause}" if configs else cause, "Vet it without --text-only, on Linux")
    if len(paths) > 1:
        raise BellglassError(f"{(configs or paths)[0]} is an MCP config, among other paths", "Vet it by itself")
    return "server"


def _is_config(file: Path, *, alone: bool, search: Search) -> bool:
    """A JSON or TOML file within a skill stands for that skill, unless it alone is to be run."""
    from bellglass.subjects.mcp.config import is_mcp_config
    from bellglass.subjects.skill.enclosing import enclosing_skill

    return is_mcp_config(file) and ((alone and not search.spec.text_only) or not enclosing_skill(file))


def _skill_places(paths: Sequence[Path]) -> list[Path]:
    """Return each path once, and for a file the skill that it is part of."""
    from bellglass.subjects.skill.enclosing import enclosing_skill

    places: dict[Path, Path] = {}
    for path in paths:
        is_part = path.is_file() and path.suffix.lower() not in SKILL_ARCHIVES
        place = (enclosing_skill(path) if is_part else None) or path
        places.setdefault(place.resolve(), place)
    return list(places.values())


def _each_once(subjects: Iterable[Subject]) -> list[Subject]:
    """Several paths may lead to one skill, as a folder of skills and a file in it do."""
    unique: dict[tuple[Path, str], Subject] = {}
    for subject in subjects:
        unique.setdefault((Path(subject.source).resolve(), subject.name), subject)
    return list(unique.values())


def _plan_agent(spec: Spec) -> Agent:
    """Handed to a skill, which the agent's package imports in order to install it."""
    from bellglass.subjects.agent.run import plan_agent

    return plan_agent(spec)
