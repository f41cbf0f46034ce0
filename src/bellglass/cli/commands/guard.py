"""`bellglass guard`."""

from pathlib import Path

import click

from bellglass.api.profiles import guard
from bellglass.cli.console import PATH, progress


@click.command("guard", context_settings={"allow_interspersed_args": False})
@click.option("--profile", type=PATH, required=True, metavar="FILE", help="What the server is granted.")
@click.option("--approved", type=PATH, metavar="FILE", help="A lock file: start only the version that it approves.")
@click.option("--workspace", type=PATH, metavar="DIR", help="The real workspace, in place of the profile's.")
@click.option("--trace", is_flag=True, help="Also log refused files and programs. This slows the server.")
@click.argument("server", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(profile: Path, approved: Path | None, workspace: Path | None, trace: bool, server: tuple[str, ...]) -> int:
    """Run an MCP server with only what its profile grants.

    Tools that the profile does not pin are withheld. Denials go to standard error.
    """
    return guard(profile, server, workspace, trace, progress, approved)
