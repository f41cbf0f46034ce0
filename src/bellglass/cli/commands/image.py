"""`bellglass image`."""

import click

from bellglass.api.setup import build_guest_image
from bellglass.cli.console import emit


@click.group()
def command() -> None:
    """Manage the image that microVM guests boot."""


@command.command()
@click.option("--package", "packages", multiple=True, metavar="NAME", help="Add a Debian package.")
@click.option("--force", is_flag=True, help="Build it again, with current packages and none that were added earlier.")
def build(packages: tuple[str, ...], force: bool) -> int:
    """Build and cache the kernel, initramfs and root file system, unless they are cached already."""
    return emit(build_guest_image(packages, force))
