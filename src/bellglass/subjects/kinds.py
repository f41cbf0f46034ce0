"""Which kind of subject a spec or a path names. Each kind's package is imported only when it is chosen."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.spec.spec import Spec


def run(spec: Spec, out: Path | None = None) -> Record:
    """Run a task, an agent or a command, and record it in the new folder `out`."""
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


def vet(
    path: Path | None,
    spec: Spec,
    out: Path | None,
    mcp: Mapping[str, Any],
    before: Callable[[Iterable[Path]], None],
    progress: Callable[[str], None],
) -> list[Record]:
    """Vet the MCP servers or the skills at `path`, or else the server that `spec.command` starts.

    `mcp` holds the options for servers that the user gave. `before` sees the skills' folders before anything runs.
    """
    if path is None or mcp.get("mcp") or (path.is_file() and _is_mcp_config(path)):
        from bellglass.subjects.mcp.probe import Probe, load_arguments
        from bellglass.subjects.mcp.vet import vet_config, vet_server

        choices = {key: mcp[key] for key in Probe.__struct_fields__ if key in mcp}
        probe = Probe(load_arguments(mcp.get("examples"), mcp.get("calls", ())), **choices)
        return vet_config(path, spec, out, probe, progress) if path else [vet_server(spec, out, probe)]
    from bellglass.subjects.skill.reading.skill import find_skills
    from bellglass.subjects.skill.vet import vet_skills

    if mcp:
        raise BellglassError(f"{path} is not an MCP config", "Leave out the options for MCP servers")
    before(find_skills(path) if path.is_dir() else ())
    return vet_skills(path, spec, out, progress)


def _is_mcp_config(path: Path) -> bool:
    from bellglass.subjects.mcp.settings.config import is_mcp_config

    return is_mcp_config(path)
