"""`bellglass compare`."""

from pathlib import Path
from typing import get_args

import click

from bellglass.api.reports import Method, compare
from bellglass.cli.console import PATH, emit, text_or_json_option


@click.command("compare")
@click.argument("records", nargs=-1, required=True, metavar="RECORD...", type=PATH)
@click.option(
    "--method", type=click.Choice(get_args(Method)), default="focused", help="`paper` is AgentSpy's own measure."
)
@click.option(
    "--by", multiple=True, metavar="KEY,...", help="Form sets by these alone, such as task, condition, model or skills."
)
@text_or_json_option
def command(records: tuple[Path, ...], method: Method, by: tuple[str, ...], form: str) -> int:
    """Measure how alike runs are, name the odd one, and show how much of its skills and inputs each used.

    Given eval reports, or the folder of an eval of several models, compare those task by task.
    """
    return emit(compare(records, method, form == "json", by))
