"""`bellglass import`."""

from pathlib import Path

import click

from bellglass.cli.console import progress, show
from bellglass.report.terminal import printable
from bellglass.subjects.log.importing import LogKind, import_log


@click.command()
@click.argument("kind", type=click.Choice(["audit", "strace"]))
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="The record to write.")
@click.option("--workspace", default="", metavar="PATH", help="The folder that the subject was meant to work in.")
@click.option("--home", default="", metavar="PATH", help="The subject's home folder.")
def command(kind: LogKind, file: Path, out: Path | None, workspace: str, home: str) -> None:
    """Make a record from a Linux audit log or a strace log, plain or gzip. Judge it with `bellglass check`."""
    record = import_log(kind, file, out, workdir=workspace, home=home)
    for note in record.run.notes:
        progress(note)
    for gap in record.run.gaps:
        progress(f"gap: {gap.reason}{f' ({gap.count} times)' if gap.count > 1 else ''}")
    show(printable(f"{record.path}: {record.run.events} events"))
