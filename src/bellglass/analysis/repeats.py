"""Telling what a rewritten step adds from what it only shows again."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from bellglass.record.finding import Severity, rank


class Sighting(NamedTuple):
    """What stays the same of a finding when its code runs again, in other processes and with other temporary names."""

    kind: Hashable
    """The rule, the secret, and whether the user accepts it."""
    severity: Severity
    targets: frozenset[str]
    files: frozenset[str]
    """Those of the subject that were running. Empty if any of them may be behind it."""


class Repeats:
    def __init__(self, shown: Iterable[Sighting]) -> None:
        self._ranks: dict[tuple[Hashable, str, str], int] = {}
        for sighting in shown:
            self.add(sighting)

    def add(self, sighting: Sighting) -> None:
        for key in ((sighting.kind, target, file) for target in sighting.targets for file in (*sighting.files, "")):
            self._ranks[key] = max(self._ranks.get(key, 0), rank(sighting.severity))

    def __contains__(self, sighting: Sighting) -> bool:
        keys = ((sighting.kind, target, file) for target in sighting.targets for file in sighting.files or ("",))
        return any(self._ranks.get(key, -1) >= rank(sighting.severity) for key in keys)
