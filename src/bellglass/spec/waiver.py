"""Findings that the user has accepted, for a reason and for a time."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from bellglass.catalogue.rule import Rule, Text
from bellglass.errors import BellglassError
from bellglass.tomlfile import Strict, load_toml


class Waiver(Strict, frozen=True, kw_only=True):
    """Covers the findings of one rule, or of one class, that meet every scope given."""

    rule: Text
    reason: Text
    expires: date
    """The last day on which it holds."""
    resource: Text | None = None
    program: Text | None = None
    skill: Text | None = None
    server: Text | None = None
    plugin: Text | None = None
    secret: Text | None = None
    """Needed, with `resource`, to accept a secret going somewhere."""

    @property
    def scopes(self) -> list[str]:
        return list(filter(None, (self.resource, self.program, self.skill, self.server, self.plugin, self.secret)))


class _WaiverFile(Strict, frozen=True):
    waiver: Annotated[tuple[Waiver, ...], Meta(max_length=5000)] = ()


def load_waivers(path: Path, rules: Iterable[Rule] = ()) -> tuple[Waiver, ...]:
    """Read a file of waivers. It may also serve checks with other rule files, so only a near miss is an error."""
    import difflib
    import unicodedata

    known = {name for rule in rules for name in (rule.id, rule.rule_class)}
    waivers = load_toml(path, _WaiverFile).waiver
    for number, waiver in enumerate(waivers, 1):
        if not waiver.scopes:
            raise BellglassError(
                f"{path}: waiver {number} has no scope",
                "Add `resource`, `program`, `skill`, `server`, `plugin` or `secret`",
            )
        typed = unicodedata.normalize("NFKC", waiver.rule).lower()
        if waiver.rule not in known and (close := difflib.get_close_matches(typed, known, n=1, cutoff=0.85)):
            raise BellglassError(
                f"{path}: waiver {number} is for `{waiver.rule}`, which is no rule", f"Write `{close[0]}`"
            )
        if not waiver.reason.strip():
            raise BellglassError(f"{path}: waiver {number} has a blank reason", "Say why the finding is acceptable")
    return waivers
