"""`bellglass events`."""

import sys
from pathlib import Path

import click

from bellglass.api.records import events
from bellglass.cli.console import PATH, emit


@click.command("events")
@click.argument("record", type=PATH)
@click.option("--action", "actions", multiple=True, metavar="ACTION", help="Print only this action, such as exec.")
def command(record: Path, actions: tuple[str, ...]) -> int:
    """Print the events of a record, one JSON object a line.

    Exits with 3 if the record is unfinished or was changed.
    """
    return emit(events(record, actions, sys.stdout.buffer))
