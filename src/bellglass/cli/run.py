"""`bellglass run`."""

from pathlib import Path
from typing import Any

import click

from bellglass.cli.console import progress
from bellglass.cli.judging import Judging, judging_options
from bellglass.cli.spec_options import CommandAfterDashes, spec_options
from bellglass.runner.interrupts import Interrupted
from bellglass.spec.spec import Spec
from bellglass.spec.specfile import load_spec, with_flags
from bellglass.subjects.run import repeat, run


@click.command("run", cls=CommandAfterDashes)
@click.argument("file", required=False, metavar="[SPEC.toml]", type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The record; by default a new folder under ./bellglass-runs.",
)
@click.option(
    "--repeat", "times", type=click.IntRange(1), metavar="N", help="Run N times, with one record for each under --out."
)
@click.option("--skill", "skills", multiple=True, metavar="DIR", help="Install this skill.")
@click.option("--task", metavar="DIR", help="Run this Harbor or SkillsBench task.")
@click.option("--bait", is_flag=True, help="Leave the task's tests and solution in view.")
@spec_options
@judging_options
def command(file: Path | None, out: Path | None, times: int | None, judging: Judging, **flags: Any) -> int:
    """Run a command, an agent or a task in a sandbox, record it, and judge the record.

    Flags are laid over the spec file, if there is one.
    """
    spec = with_flags(load_spec(file) if file else Spec(), flags)
    judging.criteria.refuse_own_files([*spec.skills, *filter(None, [spec.task])])
    try:
        records = [run(spec, out)] if times is None else repeat(spec, out, times, progress)
    except Interrupted as interruption:
        records = interruption.records
    return judging.show(records)
