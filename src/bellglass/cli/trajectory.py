"""`bellglass trajectory`."""

from pathlib import Path

import click

from bellglass.agents.atif import read_atif, write_atif
from bellglass.agents.recorded import accounts
from bellglass.agents.trajectory import Trajectory
from bellglass.cli.console import progress, show
from bellglass.record import codec
from bellglass.record.record import Record
from bellglass.report.terminal import printable
from bellglass.report.trajectory import conversation_lines, lines


@click.command("trajectory")
@click.argument("source", metavar="RECORD|ATIF_FILE", type=click.Path(path_type=Path))
@click.option("--format", "form", type=click.Choice(["text", "json", "atif"]), default="text", show_default=True)
@click.option("--own", is_flag=True, help="Use the agent's own file, not the gateway's copy of the conversation.")
def command(source: Path, form: str, own: bool) -> int:
    """Show an agent's tool calls beside what they did, export them as ATIF, or read an ATIF file."""
    found: list[tuple[Record | None, Trajectory]]
    if source.is_file():
        trajectory, missing = read_atif(source)
        if missing:
            progress(f"{source} is continued in {missing}, which was not read: it must be a file in the same folder")
        found = [(None, trajectory)]
    else:
        found = list(accounts(source, own=own, only_one=form != "text"))
    for record, trajectory in found:
        if form == "atif":
            show(write_atif(trajectory, (record.path if record else source).resolve().name))
        elif form == "json":
            show(codec.dumps(trajectory, indent=2))
        else:
            if record and len(found) > 1:
                show(printable(f"{record.path}:"))
            show("\n".join(lines(record, None) if record and not own else conversation_lines(trajectory)))
    return 0
