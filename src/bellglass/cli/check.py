"""`bellglass check`."""

from pathlib import Path

import click

from bellglass.api import load_all
from bellglass.cli.judging import Judging, judging_options


@click.command("check")
@click.argument("records", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="RECORD...")
@judging_options
def command(records: tuple[Path, ...], judging: Judging) -> int:
    """Judge stored records, or folders of them.

    Exit codes: 0 clean, 1 findings, 2 bad input, 3 inconclusive.
    """
    return judging.show(load_all(records))
