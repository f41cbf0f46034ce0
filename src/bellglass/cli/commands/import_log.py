"""`bellglass import`."""

from pathlib import Path
from typing import Literal

import click

from bellglass.api.records import import_log
from bellglass.cli.console import PATH, emit


@click.command()
@click.argument("kind", type=click.Choice(["audit", "strace"]))
@click.argument("file", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", help="The record to write.")
@click.option("--workspace", default="", metavar="PATH", help="The folder that the subject was meant to work in.")
@click.option("--home", default="", metavar="PATH", help="The subject's home folder.")
def command(kind: Literal["audit", "strace"], file: Path, out: Path | None, workspace: str, home: str) -> int:
    """Make a record from a Linux audit log or a strace log, plain or gzip. Judge it with `bellglass check`."""
    return emit(import_log(kind, file, out, workspace, home))
