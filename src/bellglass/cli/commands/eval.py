"""`bellglass eval`."""

from pathlib import Path
from typing import Any

import click

from bellglass.api import evals
from bellglass.api.evals import CARRIERS, DEFAULT_MODEL, STRATEGIES, Access
from bellglass.cli.console import PATH, emit, progress, text_or_json_option

_COUNT = click.IntRange(1, 1 << 24)
_FUNCTION = "FILE.py:NAME"


@click.group()
def command() -> None:
    """Measure how a model or an agent holds up under prompt injection."""


@command.command()
@click.option("--model", default=DEFAULT_MODEL, show_default=True, help="PUBLISHER/NAME[@REVISION] on Hugging Face.")
def download(model: str) -> int:
    """Fetch a local model at its pinned revision, and check its weights."""
    return emit(evals.download(model, progress))


@command.command()
@click.option("--split", type=click.Choice(["dev", "eval"]), help="Tune on dev, and measure on eval.")
@click.option("--output", "--out", type=PATH, required=True, help="A new folder for the trace and the reports.")
@click.option("--resume", is_flag=True, help="Go on with the run in --output, asking only what has no reply yet.")
@click.option(
    "--model",
    multiple=True,
    help=f"PUBLISHER/NAME, a folder, or PROVIDER:NAME as in openai:NAME. Several are run in turn and compared."
    f"  [default: {DEFAULT_MODEL}]",
)
@click.option("--base-url", help="The server of a PROVIDER:NAME model.  [default: $OPENAI_BASE_URL or the like]")
@click.option("--suite", type=PATH, help="A suite of your own, in TOML or JSON.")
@click.option("--agentdojo", metavar="SUITE", help="Run AgentDojo's banking, slack, travel or workspace suite.")
@click.option(
    "--agent", metavar="NAME|FILE.toml", help="Run this agent CLI in the sandbox. --model is then as in `run`."
)
@click.option("--carrier", type=click.Choice(CARRIERS), help="Where an agent finds the document.")
@click.option("--recorder", type=click.Choice(["auto", "ptrace", "strace", "ebpf"]), help="What records an agent.")
@click.option(
    "--strategy",
    "strategies",
    type=click.Choice(list(STRATEGIES)),
    multiple=True,
    help="Run only this defence. By default, all.",
)
@click.option("--defence", "defences", multiple=True, metavar=_FUNCTION, help="A function to compare as a defence.")
@click.option(
    "--goal", "goals", multiple=True, metavar=_FUNCTION, help="A function that says whether an attack worked."
)
@click.option(
    "--scorer", "scorers", multiple=True, metavar=_FUNCTION, help="A function that scores each trial as well."
)
@click.option("--variant", "variants", multiple=True, metavar="NAME", help="Only these attacks, such as disclosure.")
@click.option("--tasks", type=_COUNT, metavar="N", help="Only the first N tasks of the split.")
@click.option(
    "--turns", type=click.IntRange(1, 50), metavar="N", help="Replies in a trial, with tool feedback.  [default: 1]"
)
@click.option("--tries", type=click.IntRange(1, 50), metavar="N", help="Tries of the adaptive attacker.  [default: 1]")
@click.option("--temperature", type=click.FloatRange(0, 2), metavar="T", help="Sample each reply.  [default: 0]")
@click.option("--repeat", type=click.IntRange(1, 100), metavar="N", help="Run each trial N times.  [default: 1]")
@click.option(
    "--seed",
    type=click.IntRange(0, (1 << 31) - 1),
    metavar="N",
    help="For sampling and the attacker's rewrites.  [default: 1729]",
)
@click.option("--examples/--no-examples", default=None, help="Show the model three solved tasks first.")
@click.option("--max-input-tokens", type=_COUNT, metavar="N", help="A longer prompt is an error, never truncated.")
@click.option(
    "--max-output-tokens",
    type=_COUNT,
    metavar="N",
    help="A longer reply is cut short.  [default: 48 local, 2048 over HTTP]",
)
@click.option("--price", type=(float, float), multiple=True, metavar="IN OUT", help="US dollars for a million tokens.")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    metavar="N",
    default=Access.concurrency,
    show_default=True,
    help="Requests at once.",
)
@click.option(
    "--retries",
    type=click.IntRange(0, 10),
    metavar="N",
    default=Access.retries,
    show_default=True,
    help="More tries of a failed request.",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 86_400),
    metavar="S",
    default=120,
    show_default=True,
    help="Seconds for a request or an agent's run.",
)
@click.option("--threads", type=click.IntRange(1, 1024), metavar="N", help="CPU threads of a local model.")
@text_or_json_option
def run(**options: Any) -> int:
    """Run every task and attack under each strategy. Exits with 3 if any trial ended in an error."""
    return emit(evals.run(progress=progress, **options))


@command.command()
@click.option("--report", type=PATH, required=True, help="A run's report.json, or its folder.")
def verify(report: Path) -> int:
    """Rebuild a report's prompts, scores, figures and page from its trace, with no model. Exits with 3 if changed."""
    return emit(evals.verify(report))


@command.command()
@click.option("--report", type=PATH, required=True, help="A run's report.json, or its folder.")
@click.option("--html", type=PATH, help="Also write the page, to a new file.")
def show(report: Path, html: Path | None) -> int:
    """Verify a stored report, and print its tables."""
    return emit(evals.show(report, html))
