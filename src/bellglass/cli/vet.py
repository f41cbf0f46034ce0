"""`bellglass vet`."""

from pathlib import Path
from typing import Any

import click

from bellglass.cli.console import progress
from bellglass.cli.judging import Judging, judging_options
from bellglass.cli.mcp import mcp_options
from bellglass.cli.spec_options import CommandAfterDashes, spec_options
from bellglass.record.record import Record
from bellglass.runner.interrupts import Interrupted
from bellglass.spec.spec import Spec
from bellglass.spec.specfile import with_flags
from bellglass.subjects.mcp.probe import Probe


@click.command("vet", cls=CommandAfterDashes)
@click.argument("path", required=False, type=click.Path(path_type=Path))
@click.option("--mcp", is_flag=True, help="Vet the MCP server that the command after `--` starts.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The record, or the folder of several; by default a new folder under ./bellglass-runs.",
)
@spec_options
@mcp_options
@judging_options
def command(path: Path | None, mcp: bool, out: Path | None, probe: Probe, judging: Judging, **flags: Any) -> int:
    """Exercise a skill or an MCP server in a sandbox, and say whether it may be installed.

    PATH is a skill, a folder of skills, a .zip or .skill archive, or an MCP config file. Each of a skill's scripts
    and commands gets 45 seconds unless --timeout says otherwise.
    """
    if bool(path) == bool(flags["command"]) or not (path or mcp):
        raise click.UsageError("Give either a PATH, or `--mcp -- COMMAND...`.")
    if path and path.is_dir():
        judging.criteria.refuse_own_files(_skill_folders(path))
    try:
        records = _records(path, mcp, out, probe, with_flags(Spec(), flags))
    except Interrupted as interruption:
        records = interruption.records
    return judging.show(records)


def _skill_folders(path: Path) -> list[Path]:
    from bellglass.subjects.skill.reading.skill import find_skills

    return find_skills(path)


def _records(path: Path | None, mcp: bool, out: Path | None, probe: Probe, spec: Spec) -> list[Record]:
    if path is None:
        from bellglass.subjects.mcp.vet import vet_server

        return [vet_server(spec, out, probe)]
    if mcp or (path.is_file() and _is_mcp_config(path)):
        from bellglass.subjects.mcp.vet import vet_config

        return vet_config(path, spec, out, probe, progress)
    if probe != Probe():
        raise click.UsageError(f"{path} is not an MCP config, so the options for MCP servers do not apply.")
    from bellglass.subjects.skill.vet import vet_skills

    return vet_skills(path, spec, out, progress)


def _is_mcp_config(path: Path) -> bool:
    from bellglass.subjects.mcp.settings.config import is_mcp_config

    return is_mcp_config(path)
