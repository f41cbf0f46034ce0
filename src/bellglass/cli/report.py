"""`bellglass report`."""

from pathlib import Path

import click

from bellglass.analysis.judge import judge_all
from bellglass.api import load_all
from bellglass.cli.console import show
from bellglass.cli.judging import Judging, verdict_options
from bellglass.errors import BellglassError
from bellglass.report.html.runs import write_report
from bellglass.report.terminal import printable


@click.command("report")
@click.argument("records", nargs=-1, required=True, metavar="RECORD...", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path, dir_okay=False), metavar="FILE.html")
@verdict_options
def command(records: tuple[Path, ...], out: Path, judging: Judging) -> int:
    """Write records as one HTML page that works offline.

    Exits with 0 once the page is written, whatever its verdict.
    """
    loaded = load_all(records)
    if inside := next((one for one in loaded if out.resolve().is_relative_to(one.path.resolve())), None):
        raise BellglassError(f"{out} would change the record {inside.path}", "Write the report beside it")
    out.parent.mkdir(parents=True, exist_ok=True)
    write_report(judge_all(loaded, judging.criteria), out)
    show(printable(str(out)))
    return 0
