"""`bellglass.eval`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from bellglass.api.evals import run_models
from bellglass.api.library.keywords import Paths, Words, as_options, many
from bellglass.api.output import Progress
from bellglass.evals.extensions import Named
from bellglass.evals.format.report import Carrier
from bellglass.evals.run import Result
from bellglass.loading.load import PathLike
from bellglass.subjects.budget import quiet

Price = tuple[float, float]


def eval(
    output: PathLike,
    *,
    split: Literal["dev", "eval"] | None = None,
    resume: bool = False,
    model: Paths = (),
    base_url: str | None = None,
    suite: PathLike | Mapping[str, Any] | None = None,
    agentdojo: str | None = None,
    agent: PathLike | None = None,
    carrier: Carrier | None = None,
    recorder: Literal["auto", "ptrace", "strace", "ebpf"] | None = None,
    strategies: Words = (),
    defences: Named = (),
    goals: Named = (),
    scorers: Named = (),
    variants: Words = (),
    tasks: int | None = None,
    turns: int | None = None,
    tries: int | None = None,
    temperature: float | None = None,
    repeat: int | None = None,
    seed: int | None = None,
    examples: bool | None = None,
    max_input_tokens: int | None = None,
    max_output_tokens: int | None = None,
    price: Price | Sequence[Price] = (),
    concurrency: int | None = None,
    retries: int | None = None,
    timeout: float | None = None,
    threads: int | None = None,
    progress: Progress = quiet,
) -> list[Result]:
    """Run an eval into the new folder `output`, and return one result for each model. `None` is the default."""
    options = as_options(locals(), ("model", "strategies", "variants", "price"))
    if not all(isinstance(one, Sequence) for one in many(price)):
        options["price"] = (price,)
    options["suite"] = suite if suite is None or isinstance(suite, Mapping) else Path(suite)
    options["output"] = Path(output)
    return run_models(**options)
