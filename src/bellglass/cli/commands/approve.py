"""`bellglass approve`."""

from pathlib import Path

import click

from bellglass.api.approving import LOCK, approve
from bellglass.cli.console import PATH, emit


@click.command("approve")
@click.argument("records", nargs=-1, required=True, metavar="RECORD...", type=PATH)
@click.option("--reason", required=True, metavar="TEXT", help="Who reviewed it, and why it may be used.")
@click.option(
    "--out",
    type=PATH,
    default=LOCK,
    show_default=True,
    metavar="FILE",
    help="The lock file. Its other entries are kept.",
)
def command(records: tuple[Path, ...], reason: str, out: Path) -> int:
    """Add the subjects of vets that you have reviewed to a lock file, for `vet --approved` and `guard --approved`.

    This accepts each record's findings and gaps.
    """
    return emit(approve(records, reason, out))
