"""`bellglass container`."""

import click

from bellglass.api.setup import container
from bellglass.cli.console import progress


@click.command("container", context_settings={"allow_interspersed_args": False})
@click.option(
    "--engine",
    type=click.Choice(["docker", "podman"]),
    default="docker",
    show_default=True,
    help="The container engine.",
)
@click.option("--env", multiple=True, metavar="NAME", help="Pass on a variable, such as a model's key.")
@click.argument("arguments", metavar="COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(engine: str, env: tuple[str, ...], arguments: tuple[str, ...]) -> int:
    """Run another Bellglass command in a Linux container, to record from macOS or Windows.

    The container sees only the current folder, so give paths relative to it. The first run builds the image.
    """
    return container(engine, arguments, env, progress)
