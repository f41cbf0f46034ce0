"""`bellglass demo`."""

from pathlib import Path

import click

from bellglass.cli.console import progress, show
from bellglass.report.html.runs import write_report
from bellglass.setup.demo import run_demo
from bellglass.setup.demo_text import render_demo


@click.command("demo")
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="A new folder for the records and report.")
def command(out: Path | None) -> int:
    """Run a skill twice, the second time with a line that steals SSH keys. Needs no API key and no internet.

    Exits with 0 if the first run is clean and the theft is caught, and otherwise with 3.
    """
    demo = run_demo(out, progress)
    report = demo.folder / "report.html"
    write_report([(trial.record, trial.judgement) for trial in (demo.clean, demo.injected)], report)
    show(render_demo(demo, report))
    return 3 if demo.shortfalls else 0
