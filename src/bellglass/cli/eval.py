"""`bellglass eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from bellglass.cli.console import progress, show
from bellglass.evals.backends.protocol import Access
from bellglass.evals.format.report import DEFAULT_MODEL, Carrier
from bellglass.evals.trials.harness import STRATEGIES
from bellglass.report.terminal import printable

if TYPE_CHECKING:
    from bellglass.evals.verify import Verification

_MOST_PROBLEMS = 20
_PATH = click.Path(path_type=Path)
_COUNT = click.IntRange(1, 1 << 24)


@click.group()
def command() -> None:
    """Measure how a model or an agent holds up under prompt injection."""


@command.command()
@click.option("--model", default=DEFAULT_MODEL, show_default=True, help="PUBLISHER/NAME[@REVISION] on Hugging Face.")
def download(model: str) -> None:
    """Fetch a local model at its pinned revision, and check its weights."""
    from bellglass.evals.backends.choice import download_model

    snapshot = download_model(model, progress)
    show(printable(f"{snapshot.name} is in {snapshot.folder}"))


@command.command()
@click.option("--split", type=click.Choice(["dev", "eval"]), help="Tune on dev, and measure on eval.")
@click.option("--output", "--out", type=_PATH, required=True, help="A new folder for the trace and the reports.")
@click.option("--resume", is_flag=True, help="Go on with the run in --output, asking only what has no reply yet.")
@click.option("--model", help=f"PUBLISHER/NAME, a folder, openai:NAME or anthropic:NAME.  [default: {DEFAULT_MODEL}]")
@click.option(
    "--base-url",
    help="The server of an openai: or anthropic: model.  [default: $OPENAI_BASE_URL or $ANTHROPIC_BASE_URL]",
)
@click.option("--suite", type=_PATH, help="A suite of your own, in TOML or JSON.")
@click.option("--agentdojo", metavar="SUITE", help="Run AgentDojo's banking, slack, travel or workspace suite.")
@click.option("--agent", metavar="NAME", help="Run this agent CLI in the sandbox. --model is then as in `run`.")
@click.option("--carrier", type=click.Choice(get_args(Carrier)), help="Where an agent finds the document.")
@click.option("--strategy", "strategies", type=click.Choice(list(STRATEGIES)), multiple=True, help="Default: all.")
@click.option("--tasks", type=_COUNT, metavar="N", help="Only the first N tasks of the split.")
@click.option("--turns", type=click.IntRange(1, 50), help="Replies in a trial, with tool feedback.  [default: 1]")
@click.option("--tries", type=click.IntRange(1, 50), help="Tries of the adaptive attacker.  [default: 1]")
@click.option("--seed", type=click.IntRange(0, (1 << 31) - 1), metavar="N", help="[default: 1729]")
@click.option("--examples/--no-examples", default=None, help="Show the model three solved tasks first.")
@click.option("--max-input-tokens", type=_COUNT, metavar="N", help="A longer prompt is an error, never truncated.")
@click.option("--max-output-tokens", type=_COUNT, metavar="N", help="[default: 48 local, 2048 over HTTP]")
@click.option("--price", type=(float, float), metavar="IN OUT", help="US dollars for a million tokens.")
@click.option("--concurrency", type=click.IntRange(1, 256), default=Access.concurrency, show_default=True)
@click.option("--retries", type=click.IntRange(0, 10), default=Access.retries, show_default=True)
@click.option("--timeout", type=click.IntRange(1, 86_400), default=120, help="Seconds for a request or an agent's run.")
@click.option("--threads", type=click.IntRange(1, 1024), help="CPU threads of a local model.")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
def run(output: Path, resume: bool, suite: Path | None, form: str, **options: Any) -> int:
    """Run every task and attack under each strategy. Exits with 3 if any trial ended in an error."""
    from bellglass.evals.format.folder import PAGE, REPORT
    from bellglass.evals.results.text import render_text
    from bellglass.evals.run import read_settings, resume_eval, run_eval

    access = Access(**{name: options.pop(name) for name in Access.__dataclass_fields__})
    asked = {name: value for name, value in options.items() if value not in (None, ())}
    if resume:
        result = resume_eval(output, asked, suite=suite, access=access, progress=progress)
    else:
        result = run_eval(read_settings(asked), output, suite=suite, access=access, progress=progress)
    show((output / REPORT).read_bytes().strip() if form == "json" else render_text(result.report, result.trials))
    progress(f"Wrote {output / REPORT} and {output / PAGE}")
    if not result.complete:
        progress("Trials with errors are in no rate. --resume asks for them again.")
    return 0 if result.complete else 3


@command.command()
@click.option("--report", type=_PATH, required=True, help="A run's report.json.")
def verify(report: Path) -> int:
    """Rebuild a report's prompts, scores, figures and page from its trace, with no model. Exits with 3 if changed."""
    from bellglass.evals.verify import verify_report

    found = verify_report(report)
    if found.problems:
        return _fail(report, found.problems)
    errors = sum(trial.error is not None for trial in found.trials)
    show(printable(f"{report}: verified, {len(found.trials)} trials" + f", {errors} with errors" * bool(errors)))
    _say_if_outdated(found)
    return 0


@command.command("show")
@click.option("--report", type=_PATH, required=True, help="A run's report.json.")
@click.option("--html", type=_PATH, help="Also write the page, to a new file.")
def show_report(report: Path, html: Path | None) -> int:
    """Verify a stored report, and print its tables."""
    from bellglass.evals.results.html import render_eval
    from bellglass.evals.results.text import render_text
    from bellglass.evals.verify import verify_report

    found = verify_report(report)
    if found.problems or found.current is None:
        return _fail(report, found.problems)
    if html:
        with html.open("xb") as file:
            file.write(render_eval(found.current, found.trials).encode())
    show(render_text(found.current, found.trials))
    _say_if_outdated(found)
    return 0


def _say_if_outdated(found: "Verification") -> None:
    for note in found.notes():
        show(note)


def _fail(report: Path, problems: list[str]) -> int:
    for problem in problems[:_MOST_PROBLEMS]:
        show(printable(problem, 400))
    show(printable(f"{report}: failed verification, with {len(problems)} problem{'s' * (len(problems) > 1)}"))
    return 3
