"""`bellglass doctor`."""

import click

from bellglass.api.setup import doctor
from bellglass.cli.console import emit


@click.command("doctor")
def command() -> int:
    """Show what works on this machine, and how to fix the rest.

    Exits with 2 if the default sandbox does not work. The other parts are optional.
    """
    return emit(doctor())
