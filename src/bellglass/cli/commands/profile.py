"""`bellglass profile`."""

from pathlib import Path

import click

from bellglass.api import profiles
from bellglass.cli.console import PATH, emit


@click.command("profile")
@click.argument("sources", metavar="RECORD...", nargs=-1, required=True, type=PATH)
@click.option("--out", type=PATH, metavar="FILE", help="Where to write it. By default, standard output.")
@click.option("--accept", multiple=True, metavar="RULE", help="Approve the findings of a rule, or of a class.")
@click.option("--from-agentbound", is_flag=True, help="Read one AgentBound manifest instead of records.")
@click.option("--workspace", type=PATH, metavar="DIR", help="With a manifest: the folder to grant.")
@click.option("--allow-host", "hosts", multiple=True, metavar="HOST", help="With a manifest: a host to grant.")
@click.option("--env", multiple=True, metavar="NAME", help="With a manifest: a variable to grant.")
@click.option("--program", "programs", multiple=True, metavar="PATH", help="With a manifest: a program to grant.")
@click.option("--to-agentbound", metavar="npm|pypi:PACKAGE", help="Write an AgentBound manifest for one profile.")
def command(
    sources: tuple[Path, ...],
    out: Path | None,
    accept: tuple[str, ...],
    from_agentbound: bool,
    workspace: Path | None,
    hosts: tuple[str, ...],
    env: tuple[str, ...],
    programs: tuple[str, ...],
    to_agentbound: str | None,
) -> int:
    """Write what records used as a profile to approve.

    Whatever a finding is about is left out, and named, unless you accept it.
    """
    if (workspace or hosts or env or programs) and not from_agentbound:
        raise click.UsageError("--workspace, --allow-host, --env and --program go with --from-agentbound.")
    if (from_agentbound or to_agentbound) and (len(sources) > 1 or accept or (from_agentbound and to_agentbound)):
        raise click.UsageError("Convert one file in one direction, without --accept.")
    if to_agentbound:
        return emit(profiles.to_agentbound(sources[0], to_agentbound, out))
    if from_agentbound:
        return emit(profiles.from_agentbound(sources[0], workspace, hosts, env, programs, out))
    return emit(profiles.learn(sources, accept, out))
