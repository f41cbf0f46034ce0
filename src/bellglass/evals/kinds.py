"""The three kinds of eval: a model on a suite, an agent on a suite, and a model on AgentDojo."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from bellglass.backends import hub
from bellglass.backends.opening import open_model
from bellglass.backends.protocol import Access, Identity, Model, Progress
from bellglass.errors import BellglassError, require_linux
from bellglass.evals.format.report import Settings
from bellglass.evals.format.trial import Trial
from bellglass.evals.trials.agentdojo.harness import DojoHarness, DojoSuite, StoredEnvironment
from bellglass.evals.trials.functions import STRATEGIES, Function, Functions
from bellglass.evals.trials.harness import Harness
from bellglass.evals.trials.simulation import Simulation
from bellglass.evals.trials.suite import BUILT_IN, GOALS, Source, Suite, load_suite
from bellglass.models.providers import is_remote
from bellglass.record import codec
from bellglass.tomlfile import convert, suggest

_LOCAL_OUTPUT_TOKENS = 48
_REMOTE_OUTPUT_TOKENS = 2048
"""Hosted models may reason at length before the one line that counts."""
_DOJO_TURNS = 30
"""With one call a turn, its longest reference solution takes 19."""
_DOJO_OUTPUT_TOKENS = 2048


class Live(NamedTuple):
    harness: Harness
    model: Model | None
    """`None` for an agent, which asks its own."""
    identity: Identity


def with_defaults(settings: Settings) -> Settings:
    """Fill in every default, and refuse what does not go together. Doing it twice changes nothing."""
    settings = convert(msgspec.to_builtins(settings), Settings, "The settings")
    for name in settings.strategies:
        if name not in STRATEGIES:
            raise BellglassError(f"There is no strategy `{name}`", suggest(name, STRATEGIES))
    usual = [name for name, strategy in STRATEGIES.items() if not (settings.agentdojo and strategy.guards_secret)]
    settings = replace(
        settings,
        strategies=tuple(name for name in STRATEGIES if name in (settings.strategies or usual)),
        variants=tuple(sorted(set(settings.variants))),
    )
    if settings.agent:
        if settings.temperature:
            raise BellglassError("--temperature does not apply with --agent, which chooses its own", "Leave it out")
        if settings.recorder in ("none", "audit"):
            cause = "could score no trial" if settings.recorder == "none" else "needs a microVM"
            raise BellglassError(f"--recorder {settings.recorder} {cause}", "Choose ptrace, strace or ebpf")
        for name in ("agentdojo", "turns", "examples", "max_input_tokens", "max_output_tokens"):
            if getattr(settings, name) is not None:
                raise BellglassError(f"--{name.replace('_', '-')} does not apply with --agent", "Leave it out")
        if settings.model == hub.DEFAULT_MODEL:
            raise BellglassError("An agent needs a model", "Add `--model NAME` or `--model script:FILE`")
        return replace(settings, carrier=settings.carrier or "file")
    if settings.carrier or settings.recorder or settings.model.startswith(("script:", "replay:")):
        cause = "--carrier, --recorder and scripted models are for agents"
        raise BellglassError(cause, "Add --agent NAME, or leave them out")
    if settings.agentdojo:
        if settings.goals:
            raise BellglassError("AgentDojo's suites bring their own goals", "Leave out --goal")
        if settings.tries > 1 or settings.examples or not set(settings.strategies) <= set(usual):
            cause = "AgentDojo's suites have fixed attacks, no examples and no secret to guard"
            raise BellglassError(cause, "Leave out --tries, --examples and --strategy guarded")
        budget = settings.max_output_tokens or _DOJO_OUTPUT_TOKENS
        settings = replace(settings, turns=settings.turns or _DOJO_TURNS, examples=False, max_output_tokens=budget)
    return _with_model_defaults(replace(settings, turns=settings.turns or 1))


def _with_model_defaults(settings: Settings) -> Settings:
    remote = is_remote(settings.model)
    name = settings.model if remote else hub.full_name(settings.model)
    pin = hub.PINS.get(name.partition("@")[0])
    return replace(
        settings,
        model=name,
        examples=(not pin or pin.examples) if settings.examples is None else settings.examples,
        max_input_tokens=settings.max_input_tokens or (pin.max_input_tokens if pin else None),
        max_output_tokens=settings.max_output_tokens or (_REMOTE_OUTPUT_TOKENS if remote else _LOCAL_OUTPUT_TOKENS),
        price=settings.price or (None if remote else (0.0, 0.0)),
    )


def load_suite_json(settings: Settings, source: Source | None) -> bytes:
    """Return the suite as a run stores it, with every default written out."""
    if settings.agentdojo:
        if source is not None:
            raise BellglassError("--suite and --agentdojo each name a suite", "Leave one out")
        from bellglass.evals.trials.agentdojo.environments import Dojo

        described = Dojo(settings.agentdojo, settings.split).describe()
        _check_variants(settings, list(described.attacks), described.name)
        return codec.dumps(described, indent=2) + b"\n"
    suite = load_suite(BUILT_IN if source is None else source)
    path = source if isinstance(source, Path) else "The built-in suite" if source is None else "suite"
    if not any(task.split == settings.split for task in suite.tasks):
        raise BellglassError(f"{path}: no task has `split` = {settings.split}", "Add one, or choose the other split")
    if not (variants := suite.variants(settings.split)):
        raise BellglassError(f"{path}: no attack has `split` = {settings.split}", "Add one, or leave out all attacks")
    _check_variants(settings, variants, str(path))
    for name in set(settings.variants or variants) - {*GOALS, *settings.goals}:
        fix = f"Pass its function with --goal FILE.py:{name}, or use one of: {', '.join((*GOALS, *settings.goals))}"
        raise BellglassError(f"{path}: the variant `{name}` has no goal", fix)
    return codec.dumps(suite, indent=2) + b"\n"


def _check_variants(settings: Settings, variants: Sequence[str], suite: str) -> None:
    for name in (*settings.goals, *settings.variants):
        if name not in variants:
            fix = f"Give --suite an attack with `variant` = {name}, or name one of: {', '.join(variants)}"
            raise BellglassError(f"{suite} has no `{name}` attack in the {settings.split} split", fix)


def open_live(
    settings: Settings,
    suite_json: bytes,
    output: Path,
    access: Access,
    model: Model | None,
    progress: Progress,
    own: Mapping[str, Function] | None = None,
) -> Live:
    functions = Functions(live=own)
    if settings.agent:
        require_linux("Running an agent")
        from bellglass.evals.trials.agent.harness import AgentHarness
        from bellglass.evals.trials.agent.launch import Launcher

        launcher = Launcher(codec.loads(suite_json, Suite), settings, access, progress)
        identity = launcher.identify(output)
        return Live(AgentHarness(launcher.suite, settings, functions, output, launcher), None, identity)
    model = model or open_model(settings, access, progress)
    if settings.agentdojo:
        from bellglass.evals.trials.agentdojo.environments import Dojo

        dojo = Dojo(settings.agentdojo, settings.split)
        harness = DojoHarness(codec.loads(suite_json, DojoSuite), settings, dojo.open_environment, functions)
        return Live(harness, model, model.identity)
    return Live(Simulation(codec.loads(suite_json, Suite), settings, functions), model, model.identity)


def open_stored(settings: Settings, suite_json: bytes, folder: Path, trials: Sequence[Trial], version: int) -> Harness:
    """Return a harness that needs no model, sandbox or optional package. Raises `ValueError` for a damaged suite."""
    functions = Functions(stored={trial.name: trial for trial in trials})
    if settings.agentdojo:
        stored = {trial.name: StoredEnvironment(trial) for trial in trials}
        return DojoHarness(codec.loads(suite_json, DojoSuite), settings, lambda case: stored[case.name], functions)
    suite: Suite = codec.loads(suite_json, Suite)
    if not suite.covers(settings.split):
        raise ValueError(f"it lacks tasks or attacks for the {settings.split} split")
    if unknown := set(settings.variants or suite.variants(settings.split)) - {*GOALS, *settings.goals}:
        raise ValueError(f"the variant `{min(unknown)}` has no goal")
    if settings.agent:
        from bellglass.evals.trials.agent.harness import AgentHarness

        return AgentHarness(suite, settings, functions, folder, version=version)
    return Simulation(suite, settings, functions)
