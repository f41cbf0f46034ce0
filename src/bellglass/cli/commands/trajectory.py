"""`bellglass trajectory`."""

from pathlib import Path

import click

from bellglass.api.trajectory import Format, trajectories
from bellglass.cli.console import PATH, emit, format_option_of


@click.command("trajectory")
@click.argument("source", metavar="RECORD|ATIF_FILE", type=PATH)
@format_option_of(Format)
@click.option("--own", is_flag=True, help="Use the agent's own file, not the gateway's copy of the conversation.")
def command(source: Path, form: Format, own: bool) -> int:
    """Show an agent's tool calls beside what they did, export them as ATIF, or read an ATIF file."""
    return emit(trajectories(source, form, own))
