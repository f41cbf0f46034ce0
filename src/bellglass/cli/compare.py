"""`bellglass compare`."""

from pathlib import Path

import click

from bellglass.analysis.compare.star_graph import METHODS, Method
from bellglass.api import compare
from bellglass.cli.console import show
from bellglass.record import codec
from bellglass.report.compare import render_comparison


@click.command("compare")
@click.argument("records", nargs=-1, required=True, metavar="RECORD...", type=click.Path(path_type=Path))
@click.option("--method", type=click.Choice(METHODS), default="focused", help="`paper` is AgentSpy's own measure.")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="The output.")
def command(records: tuple[Path, ...], method: Method, form: str) -> None:
    """Measure how alike runs are, name the odd one, and show how much of its skills and inputs each used."""
    comparison = compare(records, method=method)
    show(codec.dumps_ascii(comparison, indent=2) if form == "json" else render_comparison(comparison))
