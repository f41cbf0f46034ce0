"""The options of every command that ends in a verdict."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from bellglass.api.judging import Format, Severity, load_criteria

format_option = click.option(
    "--format", "form", type=click.Choice(get_args(Format)), default="text", show_default=True, help="The output."
)


def criteria_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add the options that decide a verdict, and pass them on as one argument `criteria`, with their files read."""
    file = click.Path(path_type=Path)

    @click.option(
        "--fail-on",
        type=click.Choice(get_args(Severity), case_sensitive=False),
        default="medium",
        show_default=True,
        help="The least severity that fails.",
    )
    @click.option("--rules", type=file, multiple=True, metavar="FILE", help="Add the rules in a TOML file.")
    @click.option("--waivers", type=file, multiple=True, metavar="FILE", help="Accept the findings that a file waives.")
    @click.option("--against", type=file, metavar="PROFILE", help="Report whatever goes beyond a profile.")
    @click.option("--strict", is_flag=True, help="Call a partly exercised subject inconclusive.")
    @functools.wraps(command)
    def with_criteria(**options: Any) -> int:
        chosen = {name: options.pop(name) for name in ("fail_on", "rules", "waivers", "against", "strict")}
        return command(criteria=load_criteria(**chosen), **options)

    return with_criteria
