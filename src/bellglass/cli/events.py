"""`bellglass events`."""

import sys
from pathlib import Path

import click

from bellglass.api import load_all
from bellglass.cli.console import progress
from bellglass.report.events import event_lines


@click.command("events")
@click.argument("record", type=click.Path(path_type=Path))
@click.option("--action", "actions", multiple=True, metavar="ACTION", help="Print only this action, such as exec.")
def command(record: Path, actions: tuple[str, ...]) -> int:
    """Print the events of a record, one JSON object a line.

    Exits with 3 if the record is unfinished or was changed.
    """
    records = load_all([record])
    code = 0
    for found in records:
        sys.stdout.buffer.writelines(event_lines(found, actions, named=len(records) > 1))
        for problem in found.verify()[:1]:
            progress(f"{found.path}: {problem}")
            code = 3
    sys.stdout.buffer.flush()
    return code
