"""`bellglass inventory`."""

from pathlib import Path

import click

from bellglass.api.inventory import inventory
from bellglass.cli.console import emit, home_option, project_option, text_or_json_option


@click.command("inventory")
@home_option
@project_option
@text_or_json_option
def command(home: Path | None, project: Path | None, form: str) -> int:
    """List the skills, plugins, commands, subagents, hooks, MCP servers and instructions that agents would load.

    Nothing is run, and no secret is printed. To vet them all, use `bellglass vet --installed`.
    """
    return emit(inventory(home, project, form))
