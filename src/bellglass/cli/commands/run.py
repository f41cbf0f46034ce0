"""`bellglass run`."""

from pathlib import Path
from typing import Any

import click

from bellglass.api.judging import Criteria, Format, verdict
from bellglass.api.recording import run
from bellglass.cli.console import PATH, emit, progress, verbose_option
from bellglass.cli.judging import criteria_options, format_option
from bellglass.cli.spec_options import CommandAfterDashes, spec_options


@click.command("run", cls=CommandAfterDashes)
@click.argument("file", required=False, metavar="[SPEC.toml]", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", help="The record; by default a new folder under ./bellglass-runs.")
@click.option(
    "--repeat", "times", type=click.IntRange(1), metavar="N", help="Run N times, with one record for each under --out."
)
@click.option("--skill", "skills", multiple=True, metavar="DIR", help="Install this skill.")
@click.option("--task", metavar="DIR", help="Run this Harbor or SkillsBench task.")
@click.option("--bait", is_flag=True, default=None, help="Leave the task's tests and solution in view.")
@spec_options
@format_option
@verbose_option
@criteria_options
def command(
    file: Path | None,
    out: Path | None,
    times: int | None,
    form: Format,
    verbose: bool,
    criteria: Criteria,
    **flags: Any,
) -> int:
    """Run a command, an agent or a task in a sandbox, record it, and judge the record.

    Options override the spec file, if there is one.
    """
    return emit(verdict(run(file, flags, out, times, criteria, progress), criteria, form, verbose=verbose))
