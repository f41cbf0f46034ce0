"""`bellglass rules`."""

from pathlib import Path

import click

from bellglass.api.rules import Format, rules
from bellglass.cli.console import PATH, emit, format_option_of


@click.command("rules")
@click.argument("name", required=False, metavar="[ID|CLASS]")
@click.option("--rules", "files", type=PATH, multiple=True, metavar="FILE", help="Add the rules in a file.")
@format_option_of(Format)
def command(name: str | None, files: tuple[Path, ...], form: Format) -> int:
    """List the rules, or those of one class. With an id, explain that rule and how to waive it."""
    return emit(rules(name, files, form))
