"""`bellglass verify`."""

from pathlib import Path

import click

from bellglass.api import load_all
from bellglass.cli.console import show
from bellglass.report.terminal import printable


@click.command("verify")
@click.argument("records", nargs=-1, required=True, metavar="RECORD...", type=click.Path(path_type=Path))
def command(records: tuple[Path, ...]) -> int:
    """Check that records are finished and that every file matches its hash.

    Exits with 0 if so, and with 3 if not.
    """
    code = 0
    for record in load_all(records):
        problems = record.verify()
        intact = f"intact ({len(record.run.hashes)} files, {record.run.events} events)"
        for line in problems or [intact]:
            show(printable(f"{record.path}: {line}"))
        code = 3 if problems else code
    return code
