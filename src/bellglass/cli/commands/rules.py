"""`bellglass rules`."""

from pathlib import Path
from typing import get_args

import click

from bellglass.api.rules import Format, rules
from bellglass.cli.console import PATH, emit


@click.command("rules")
@click.argument("name", required=False, metavar="[ID|CLASS]")
@click.option("--rules", "files", type=PATH, multiple=True, metavar="FILE", help="Add the rules in a file.")
@click.option(
    "--format",
    "form",
    type=click.Choice(get_args(Format)),
    default="text",
    show_default=True,
    help="The output format.",
)
def command(name: str | None, files: tuple[Path, ...], form: Format) -> int:
    """List the rules, or those of one class. With an id, explain that rule and how to waive it."""
    return emit(rules(name, files, form))
