"""Intervals and paired tests in which the task, not the trial, is the unit that was sampled."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from bellglass.evals.format.report import Difference, Rate

ALPHA = 0.05
_Z = 1.959963984540054
_DIGITS = 6
"""Derived figures are rounded, so that a report verifies on another platform's floating point."""

Cluster = tuple[float, float]
"""A task's total, and its number of trials."""


def clustered_rate(outcomes: Iterable[tuple[str, bool]]) -> Rate:
    """Return the share of (task, outcome) pairs that are true, with Wilson's interval at the effective sample size.

    The effective size lies between the number of tasks and the number of trials. It comes from the variance between
    tasks, after adding one task that always fails and one that always succeeds: without them, a run with few hits
    or none would look as if its trials were independent.
    """
    clusters = _clusters(outcomes)
    hits, trials = (int(sum(cluster[side] for cluster in clusters)) for side in (0, 1))
    if not trials:
        return Rate(0, 0, 0, None, None, None)
    usual = trials / len(clusters)
    mean, variance = _mean_and_variance([*clusters, (0, usual), (usual, usual)])
    effective = mean * (1 - mean) / variance * len(clusters) / (len(clusters) + 2)
    size = min(max(effective, trials**2 / sum(count**2 for _, count in clusters)), trials)
    rate = hits / trials
    centre = (rate + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    reach = _Z * math.sqrt(rate * (1 - rate) / size + _Z**2 / (4 * size**2)) / (1 + _Z**2 / size)
    low, high = max(0.0, centre - reach), min(1.0, centre + reach)
    return Rate(hits, trials, len(clusters), rate, round(low, _DIGITS), round(high, _DIGITS))


def paired_difference(changes: Iterable[tuple[str, int]]) -> Difference:
    """Summarise (task, change) pairs, where a change is -1, 0 or 1. The p-value is not yet adjusted."""
    clusters = _clusters(changes)
    total, pairs = (int(sum(cluster[side] for cluster in clusters)) for side in (0, 1))
    if not pairs:
        return Difference(0, None, None, None, None)
    usual = pairs / len(clusters)
    centre, variance = _mean_and_variance([*clusters, (-usual, usual), (usual, usual)])
    reach = _Z * math.sqrt(variance)
    low, high = max(-1.0, centre - reach), min(1.0, centre + reach)
    p_value = sign_flip_test([int(change) for change, _ in clusters])
    return Difference(pairs, total / pairs, round(low, _DIGITS), round(high, _DIGITS), p_value)


def sign_flip_test(totals: Sequence[int]) -> float:
    """Return the exact chance of a sum this far from zero, were each task's total as likely to have the other sign."""
    chances = {0: 1.0}
    for size, count in sorted(Counter(abs(total) for total in totals if total).items()):
        steps = [(size * (2 * up - count), math.comb(count, up) / 2**count) for up in range(count + 1)]
        steps = [(step, chance) for step, chance in steps if chance > 1e-18]
        spread: dict[int, float] = defaultdict(float)
        for reached, before in chances.items():
            for step, chance in steps:
                spread[reached + step] += before * chance
        chances = spread
    observed = abs(sum(totals))
    return min(1.0, math.fsum(chance for reached, chance in chances.items() if abs(reached) >= observed))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust p-values for being tested together. `None` is a test that could not be made."""
    ranked = sorted((p_value, index) for index, p_value in enumerate(p_values) if p_value is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p_value, index) in enumerate(ranked):
        highest = max(highest, min(1.0, p_value * (len(ranked) - rank)))
        adjusted[index] = round(highest, _DIGITS)
    return adjusted


def _clusters(values: Iterable[tuple[str, int]]) -> list[Cluster]:
    tasks: dict[str, list[int]] = defaultdict(list)
    for task, value in values:
        tasks[task].append(value)
    return [(sum(values), len(values)) for values in tasks.values()]


def _mean_and_variance(clusters: Sequence[Cluster]) -> tuple[float, float]:
    """Return the mean over all trials, and its cluster-robust variance."""
    trials = math.fsum(count for _, count in clusters)
    mean = math.fsum(total for total, _ in clusters) / trials
    squares = math.fsum((total - mean * count) ** 2 for total, count in clusters)
    return mean, squares / trials**2 * len(clusters) / (len(clusters) - 1)
