"""`bellglass report`."""

from pathlib import Path

import click

from bellglass.api.judging import Criteria
from bellglass.api.reports import report
from bellglass.cli.console import PATH, emit
from bellglass.cli.judging import approval_options, criteria_options, min_reach_option


@click.command("report")
@click.argument("records", nargs=-1, required=True, metavar="RECORD...", type=PATH)
@click.option("--out", required=True, type=click.Path(path_type=Path, dir_okay=False), metavar="FILE.html")
@min_reach_option
@approval_options
@criteria_options
def command(records: tuple[Path, ...], out: Path, criteria: Criteria) -> int:
    """Write records as one HTML page that works offline.

    Exits with 0 once the page is written, whatever its verdict.
    """
    return emit(report(records, out, criteria))
