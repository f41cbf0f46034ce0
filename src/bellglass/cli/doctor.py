"""`bellglass doctor`."""

import click

from bellglass.cli.console import show
from bellglass.report.terminal import printable
from bellglass.setup.doctor import diagnose


@click.command("doctor")
def command() -> int:
    """Show what works on this machine, and how to fix the rest.

    Exits with 2 if the default sandbox does not work. The other parts are optional.
    """
    code = 0
    for result in diagnose():
        mark, colour = ("ok", "green") if result.works else ("BROKEN", "red") if result.required else ("no", "yellow")
        show(f"{click.style(mark.ljust(7), fg=colour)}{result.part:<21}{printable(result.detail)}")
        code = 2 if result.required and not result.works else code
    return code
