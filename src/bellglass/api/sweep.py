"""The `sweep` command."""

from collections.abc import Callable
from pathlib import Path

from bellglass.analysis.judgement import EXIT_CODES, worst
from bellglass.api.output import Output, printable
from bellglass.sweep.matrix import load_sweep
from bellglass.sweep.results import summary_lines, write_tables
from bellglass.sweep.sweep import run_sweep


def sweep(
    file: Path,
    out: Path,
    jobs: int | None,
    scheduler: str | None,
    progress: Callable[[int, int, str], None],
    *,
    verbose: bool = False,
) -> Output:
    """`progress` hears how many runs are done, of how many, and what the last one gave."""
    rows = run_sweep(load_sweep(file), out, jobs, scheduler, progress)
    verdict = worst("inconclusive" if row.result.verdict == "error" else row.result.verdict for row in rows)
    return Output(
        "\n".join([*summary_lines(rows, verbose=verbose), "", *map(printable, write_tables(rows, out))]),
        EXIT_CODES[verdict],
    )
