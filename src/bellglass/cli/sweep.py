"""`bellglass sweep`."""

from pathlib import Path

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from bellglass.analysis.judgement import EXIT_CODES, worst
from bellglass.cli import console
from bellglass.report.terminal import printable
from bellglass.sweep.matrix import load_sweep
from bellglass.sweep.results import summary_lines, write_tables
from bellglass.sweep.sweep import run_sweep


@click.command("sweep")
@click.argument("file", metavar="SWEEP.toml", type=click.Path(path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new folder, or that of a sweep to resume.",
)
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Runs at once; by default one a core.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
def command(file: Path, out: Path, jobs: int | None, scheduler: str | None) -> int:
    """Vet or run a matrix of skills, servers or tasks. Give the same command again to resume.

    Exits with the code of the worst verdict. A run that could not be made counts as inconclusive.
    """
    sweep = load_sweep(file)
    stderr = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("Sweeping", total=None)

        def progress(done: int, total: int, line: str) -> None:
            bar.update(task, completed=done, total=total)
            if not stderr.is_terminal:
                console.progress(f"[{done}/{total}] {line}")

        rows = run_sweep(sweep, out, jobs, scheduler, progress)
    console.show("\n".join([*summary_lines(rows), "", *map(printable, write_tables(rows, out))]))
    return EXIT_CODES[worst("inconclusive" if row.result.verdict == "error" else row.result.verdict for row in rows)]
