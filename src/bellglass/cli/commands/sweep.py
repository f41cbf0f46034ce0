"""`bellglass sweep`."""

from pathlib import Path

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from bellglass.api.sweep import sweep
from bellglass.cli.console import PATH, emit, progress


@click.command("sweep")
@click.argument("file", metavar="SWEEP.toml", type=PATH)
@click.option("--out", required=True, type=PATH, metavar="DIR", help="A new folder, or that of a sweep to resume.")
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Runs at once; by default one a core.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
def command(file: Path, out: Path, jobs: int | None, scheduler: str | None) -> int:
    """Vet or run a matrix of skills, servers or tasks. Give the same command again to resume.

    Exits with the code of the worst verdict. A run that could not be made counts as inconclusive.
    """
    stderr = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("Sweeping", total=None)

        def advance(done: int, total: int, line: str) -> None:
            bar.update(task, completed=done, total=total)
            if not stderr.is_terminal:
                progress(f"[{done}/{total}] {line}")

        output = sweep(file, out, jobs, scheduler, advance)
    return emit(output)
