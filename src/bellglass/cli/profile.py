"""`bellglass profile`."""

import os
from pathlib import Path

import click

from bellglass.analysis.profile.learn import learn
from bellglass.api import load_all
from bellglass.cli.console import progress, show
from bellglass.errors import BellglassError
from bellglass.record.store import write_atomically
from bellglass.spec.agentbound import export_manifest, import_manifest, load_manifest
from bellglass.spec.profile import Profile, dump_profile, load_profile

_FILE = click.Path(path_type=Path)


@click.command("profile")
@click.argument("sources", metavar="RECORD...", nargs=-1, required=True, type=_FILE)
@click.option("--out", type=_FILE, metavar="FILE", help="Where to write it. By default, standard output.")
@click.option("--accept", multiple=True, metavar="RULE", help="Approve the findings of a rule, or of a class.")
@click.option("--from-agentbound", is_flag=True, help="Read one AgentBound manifest instead of records.")
@click.option("--workspace", type=_FILE, metavar="DIR", help="With a manifest: the folder to grant.")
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
    grants = Profile(workspace=os.path.abspath(workspace) if workspace else "", hosts=hosts, env=env, programs=programs)
    if grants != Profile() and not from_agentbound:
        raise click.UsageError("--workspace, --allow-host, --env and --program go with --from-agentbound.")
    if (from_agentbound or to_agentbound) and (len(sources) > 1 or accept or (from_agentbound and to_agentbound)):
        raise click.UsageError("Convert one file in one direction, without --accept.")
    notes: list[str] = []
    if to_agentbound:
        registry, _, package = to_agentbound.partition(":")
        if registry not in ("npm", "pypi") or not package:
            raise click.UsageError("--to-agentbound takes npm:PACKAGE or pypi:PACKAGE.")
        text = export_manifest(load_profile(sources[0]), "npm" if registry == "npm" else "pypi", package)
    elif from_agentbound:
        profile, notes = import_manifest(load_manifest(sources[0]), grants)
        text = dump_profile(profile)
    else:
        learned = learn(load_all(sources), accept)
        text, notes = dump_profile(learned.profile), learned.notes
    _write(text, out, sources)
    for note in notes:
        progress(f"warning: {note}")
    return 0


def _write(text: str, out: Path | None, sources: tuple[Path, ...]) -> None:
    if out is None:
        show(text.rstrip("\n"))
        return
    if any(out.resolve().is_relative_to(source.resolve()) for source in sources if not source.is_dir()):
        raise BellglassError(f"{out} is the file being converted", "Choose another name for --out")
    if out.is_dir() or not out.parent.is_dir():
        raise BellglassError(f"Cannot write {out}", "Name a file in a folder that exists")
    write_atomically(out, text.encode())
    progress(f"Wrote {out}")
