"""What every command shares: paths come in, results go to stdout, and progress to stderr."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import get_args

import click

from bellglass.api.output import Output, TextOrJson, printable

PATH = click.Path(path_type=Path)
home_option = click.option(
    "--home",
    type=PATH,
    metavar="DIR",
    help="Look in this home, and ignore this machine's variables and managed settings.",
)
verbose_option = click.option(
    "--verbose", "-v", is_flag=True, help="Print every finding and detail, and not only what fits on one screen."
)
project_option = click.option(
    "--project", type=PATH, metavar="DIR", help="The project whose settings count too. By default, the current folder."
)


def format_option_of(formats: object) -> Callable[[Callable[..., int]], Callable[..., int]]:
    """`formats` is the `Literal` of those that a command can print."""
    choice = click.Choice(get_args(formats), case_sensitive=False)
    return click.option("--format", "form", type=choice, default="text", show_default=True, help="The output format.")


text_or_json_option = format_option_of(TextOrJson)


def progress(message: str) -> None:
    click.echo(printable(message), err=True)


def emit(outputs: Output | Iterable[Output]) -> int:
    """Print each output as it comes, and return the highest exit code."""
    code = 0
    for output in [outputs] if isinstance(outputs, Output) else outputs:
        if output.text:
            # Styles are dropped unless stdout is a terminal and `NO_COLOR` is unset.
            click.echo(output.text, color=False if os.environ.get("NO_COLOR") else None)
        for note in output.notes:
            progress(note)
        code = max(code, output.exit_code)
    return code
