"""Counting what a capture could not tell."""

from collections import Counter

from bellglass.record.run import Gap


class Gaps:
    """Collects gaps, one per kind, so that a flood of them takes no more room than one."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._reasons: dict[str, str] = {}

    def add(self, kind: str, reason: str, count: int = 1) -> None:
        self._counts[kind] += count
        self._reasons.setdefault(kind, reason)

    def all(self) -> tuple[Gap, ...]:
        """Another thread may add one meanwhile."""
        return tuple(Gap(kind, reason, self._counts[kind]) for kind, reason in self._reasons.copy().items())
