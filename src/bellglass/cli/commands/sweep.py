"""`bellglass sweep`."""

from pathlib import Path

import click

from bellglass.api.sweep import sweep
from bellglass.cli.console import PATH, emit, verbose_option
from bellglass.cli.progress_bar import progress_bar


@click.command("sweep")
@click.argument("file", metavar="SWEEP.toml", type=PATH)
@click.option("--out", required=True, type=PATH, metavar="DIR", help="A new folder, or that of a sweep to resume.")
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Runs at once; by default one a core.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@verbose_option
def command(file: Path, out: Path, jobs: int | None, scheduler: str | None, verbose: bool) -> int:
    """Vet or run a matrix of skills, servers or tasks. Give the same command again to resume.

    Exits with the code of the worst verdict. A run that could not be made counts as inconclusive.
    """
    with progress_bar("Sweeping") as advance:
        output = sweep(file, out, jobs, scheduler, advance, verbose=verbose)
    return emit(output)
