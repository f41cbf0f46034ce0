"""`bellglass demo`."""

from pathlib import Path

import click

from bellglass.api.setup import demo
from bellglass.cli.console import PATH, emit, progress


@click.command("demo")
@click.option("--out", type=PATH, metavar="DIR", help="A new folder for the records and report.")
def command(out: Path | None) -> int:
    """Run a skill twice, the second time with a line that steals SSH keys. Needs no API key and no internet.

    Exits with 0 if the first run is clean and the theft is caught, and otherwise with 3.
    """
    return emit(demo(out, progress))
