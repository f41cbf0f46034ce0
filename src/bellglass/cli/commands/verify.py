"""`bellglass verify`."""

from pathlib import Path

import click

from bellglass.api.records import verify
from bellglass.cli.console import emit


@click.command("verify")
@click.argument("records", nargs=-1, required=True, metavar="RECORD...", type=click.Path(path_type=Path))
def command(records: tuple[Path, ...]) -> int:
    """Check that records are finished and that every file matches its hash.

    Exits with 0 if so, and with 3 if not.
    """
    return emit(verify(records))
