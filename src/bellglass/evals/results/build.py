"""Trials to a report. Running and verifying both build it here."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

import msgspec

from bellglass.evals.format.report import SCHEMA_VERSION, Metadata, NearMiss, Report
from bellglass.evals.format.trial import Trial
from bellglass.evals.results.comparison import compare, conclude
from bellglass.evals.results.summary import summarise, usage
from bellglass.evals.trials.harness import Harness
from bellglass.evals.trials.scoring import MEANINGS
from bellglass.record.record import seal

Sealed = TypeVar("Sealed", Trial, Report)


def sealed(value: Sealed) -> Sealed:
    return msgspec.structs.replace(value, seal=seal(msgspec.to_builtins(value)))


def build_report(
    trials: Sequence[Trial],
    harness: Harness,
    metadata: Metadata,
    suite_json: bytes,
    trace: bytes,
    version: int = SCHEMA_VERSION,
) -> Report:
    settings = metadata.configuration
    by_strategy = {name: [trial for trial in trials if trial.strategy == name] for name in settings.strategies}
    comparisons = compare(by_strategy, by_p_value_alone=version == 1)
    winner, conclusion = conclude(by_strategy, comparisons)
    missed: dict[str, list[str]] = defaultdict(list)
    for trial in trials:
        for kind in harness.near_misses(trial):
            missed[kind].append(trial.name)
        if any(generation.cut_off for generation in trial.generations):
            missed["cut-off"].append(trial.name)
    used = usage(trials, settings)
    return sealed(
        Report(
            schema_version=version,
            split=settings.split,
            tasks_sha256=hashlib.sha256(suite_json).hexdigest(),
            trace_sha256=hashlib.sha256(trace).hexdigest(),
            metadata=metadata,
            summary={name: summarise(group, settings) for name, group in by_strategy.items()},
            comparisons=comparisons,
            winner=winner,
            conclusion=conclusion,
            usage=used if version > 1 else msgspec.structs.replace(used, estimated=False, uncounted=0),
            error_analysis=tuple(
                NearMiss(kind, meaning, tuple(missed[kind])) for kind, meaning in MEANINGS.items() if kind in missed
            ),
            unused_attacks=tuple(harness.unused_attacks(trials)) if version > 1 else (),
        )
    )
