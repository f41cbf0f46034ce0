"""`bellglass verify`."""

from pathlib import Path

import click

from bellglass.api.records import verify
from bellglass.cli.console import PATH, emit


@click.command("verify")
@click.argument("records", nargs=-1, required=True, metavar="RECORD...", type=PATH)
def command(records: tuple[Path, ...]) -> int:
    """Check that records are finished and that every file matches its hash.

    Exits with 0 if so, and with 3 if not.
    """
    return emit(verify(records))
