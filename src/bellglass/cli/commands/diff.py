"""`bellglass diff`."""

from pathlib import Path
from typing import Any

import click

from bellglass.api.output import TextOrJson
from bellglass.api.updates import diff
from bellglass.cli.console import PATH, emit, progress, text_or_json_option, verbose_option
from bellglass.cli.spec_options import CommandAfterDashes, seconds_option, spec_options


@click.command("diff", cls=CommandAfterDashes)
@click.argument("old")
@click.argument("new")
@text_or_json_option
@verbose_option
@click.option("--out", type=PATH, metavar="DIR", help="For the records of sources; by default under ./bellglass-runs.")
@click.option("--text-only", is_flag=True, help="Read skills' text and run nothing.")
@click.option("--force/--no-force", default=True, help="Also run the code that an ordinary run leaves out.")
@seconds_option("--budget", "Seconds for each skill or server, apart from installs: 120 by default.")
@spec_options
def command(old: str, new: str, form: TextOrJson, verbose: bool, out: Path | None, **flags: Any) -> int:
    """Show what the NEW version does or says that the OLD one did not.

    Each is the record of a vet, a folder of records, or a source, which is vetted first with these options.
    Exit codes: 0 no change, 1 changed, 3 no change seen in records that have gaps.
    """
    return emit(diff(old, new, flags, out, form, progress, verbose=verbose))
