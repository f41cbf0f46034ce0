"""The options of every command that ends in a verdict."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from bellglass.api.judging import MIN_REACH, Format, Reports, Severity, load_criteria
from bellglass.cli.console import PATH, format_option_of

format_option = format_option_of(Format)
rules_option = click.option("--rules", type=PATH, multiple=True, metavar="FILE", help="Add the rules in a TOML file.")
min_reach_option = click.option(
    "--min-reach",
    type=float,
    default=MIN_REACH,
    show_default=True,
    metavar="SHARE",
    help="The least share, from 0 to 1, of a skill's or server's statements that must run for `clean`.",
)
"""For the commands that can judge a vet. `criteria_options` takes its value."""


def fail_on_option(meaning: str) -> Callable[[Callable[..., int]], Callable[..., int]]:
    choice = click.Choice(get_args(Severity), case_sensitive=False)
    return click.option("--fail-on", type=choice, default="medium", show_default=True, help=meaning)


def approval_options(command: Callable[..., int]) -> Callable[..., int]:
    """For the commands that can judge a vet. `criteria_options` takes their values."""
    file = click.Path(path_type=Path)
    passing = "A lock file from `approve`. What it approves passes, and only what is new fails."
    command = click.option("--approved-at", metavar="REF", help="Read the lock file from this git commit.")(command)
    return click.option("--approved", type=file, metavar="FILE", help=passing)(command)


def report_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add the options that write the verdict to files too, and pass them on as one argument `reports`."""
    file = click.Path(path_type=Path, dir_okay=False)

    @click.option("--sarif", type=file, metavar="FILE", help="Also write the verdict as SARIF.")
    @click.option("--html", type=file, metavar="FILE", help="Also write the page that `report` does.")
    @functools.wraps(command)
    def with_reports(sarif: Path | None, html: Path | None, **options: Any) -> int:
        reports = Reports(sarif, html)
        reports.check()
        return command(reports=reports, **options)

    return with_reports


def criteria_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add the options that decide a verdict, and pass them on as one argument `criteria`, with their files read."""
    file = click.Path(path_type=Path)

    @fail_on_option("The least severity that fails.")
    @rules_option
    @click.option("--waivers", type=file, multiple=True, metavar="FILE", help="Accept the findings that a file waives.")
    @click.option("--against", type=file, metavar="PROFILE", help="Report whatever goes beyond a profile.")
    @click.option("--strict", is_flag=True, help="Call a partly exercised subject inconclusive.")
    @functools.wraps(command)
    def with_criteria(**options: Any) -> int:
        names = ("fail_on", "rules", "waivers", "against", "strict", "min_reach", "approved", "approved_at")
        chosen = {name: options.pop(name) for name in names if name in options}
        return command(criteria=load_criteria(**chosen), **options)

    return with_criteria
