"""`bellglass study`."""

from pathlib import Path
from typing import Any, get_args

import click

from bellglass.api.study import Method, count_runs, render, study
from bellglass.cli.console import PATH, emit, text_or_json_option
from bellglass.cli.judging import fail_on_option, rules_option
from bellglass.cli.progress_bar import progress_bar


@click.command("study")
@click.argument("file", metavar="STUDY.toml", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", help="A new folder, or that of a study to resume.")
@click.option("--dry-run", is_flag=True, help="Check the file and count its runs, and run nothing.")
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Runs at once; by default one a core.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@click.option("--max-tokens", type=click.IntRange(1), metavar="N", help="For all runs, in place of the file's cap.")
@click.option(
    "--method", type=click.Choice(get_args(Method)), default="focused", help="`paper` is AgentSpy's own similarity."
)
@fail_on_option("The least severity that is an alert.")
@rules_option
@text_or_json_option
def command(file: Path, out: Path | None, dry_run: bool, form: str, **options: Any) -> int:
    """Run tasks under each agent, model and condition, and tabulate them. Give the same command again to resume.

    Given a study's folder in place of its file, it makes the tables again from the records alone.
    Exits with 0 if every run counts, and with 3 if any failed or was not made.
    """
    if dry_run:
        return emit(count_runs(file, options["scheduler"], options["max_tokens"]))
    with progress_bar("Studying") as advance:
        result = study(file, out, progress=advance, **options)
    return emit(render(result, out or file, form == "json"))
