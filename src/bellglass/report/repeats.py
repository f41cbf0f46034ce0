"""Findings of one rule and severity, gathered so that a flood of one cannot hide another."""

from collections import Counter
from collections.abc import Iterable

from bellglass.record.finding import Finding, rank

_OUTCOMES = ("succeeded", "unknown", "denied", "failed")


def by_rule(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Return the worst group first. Each is led by an effect, if it has one, and not by an attempt."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in sorted(findings, key=lambda one: -rank(one.severity)):
        groups.setdefault((finding.rule, finding.severity), []).append(finding)
    return [sorted(group, key=lambda one: _OUTCOMES.index(one.outcome)) for group in groups.values()]


def waived_sentence(waived: Iterable[Finding], most: int = 5) -> str:
    """Count what was waived, and name the worst of it."""
    counts = Counter({f"{group[0].severity} {group[0].rule}": len(group) for group in by_rule(waived)})
    named = ", ".join(f"{count} {name}" for name, count in list(counts.items())[:most])
    were = "finding was" if counts.total() == 1 else "findings were"
    return f"{counts.total():,} {were} waived: {named}{', and others' * (len(counts) > most)}."
