"""What a user wants records judged by."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from bellglass.analysis.reach import MIN_REACH
from bellglass.catalogue.rule import Rule
from bellglass.catalogue.rules import all_rules, load_rules
from bellglass.errors import BellglassError
from bellglass.record.finding import Severity
from bellglass.spec.waiver import Waiver, load_waivers
from bellglass.tomlfile import convert

if TYPE_CHECKING:
    from bellglass.analysis.approval.approvals import Approvals
    from bellglass.spec.profile import Profile


@dataclass(frozen=True, kw_only=True)
class Criteria:
    fail_on: Severity = "medium"
    strict: bool = False
    """What was only partly exercised is a doubt."""
    min_reach: float = MIN_REACH
    """The least share of a vetted subject's statements that must have run."""
    rules: Sequence[Rule] = ()
    """The user's, beside the catalogue's."""
    waivers: Sequence[Waiver] = ()
    today: date = date.max
    """Waivers expire, and an analysis reads no clock. With no date given, all have expired."""
    profile: "Profile | None" = None
    approvals: "Approvals | None" = None
    accepted_in: Sequence[Path] = ()
    """The files that the waivers and the profile came from."""

    def refuse_own_files(self, subjects: Iterable[str | Path]) -> None:
        """Stop if the waivers or the profile came with a subject, which would then be its own judge."""
        folders = [Path(subject).resolve() for subject in subjects] if self.accepted_in else []
        for file in self.accepted_in:
            # A link inside the subject is its to aim, wherever it leads now.
            places = (file.resolve(), *(above.resolve() for above in file.absolute().parents if ".." not in file.parts))
            for folder in folders:
                if any(place.is_relative_to(folder) for place in places):
                    raise BellglassError(
                        f"{file} is inside {folder}, and a subject cannot supply its own waivers or profile",
                        "Keep the file outside what is being judged",
                    )


DEFAULT = Criteria()


def load_criteria(
    *,
    fail_on: Severity,
    rules: Sequence[Path],
    waivers: Sequence[Path],
    against: Path | None,
    strict: bool,
    min_reach: float,
    today: date,
    approvals: "Approvals | None" = None,
) -> Criteria:
    """Read the user's files at once, so that a fault in one is found before anything runs."""
    fail_on = convert(fail_on, Severity, "`fail_on`")  # type: ignore[arg-type]
    min_reach = checked_share(convert(min_reach, float, "`min_reach`"), "The minimum reach")
    added = load_rules(rules)
    waived = [waiver for path in waivers for waiver in load_waivers(path, (*all_rules().values(), *added))]
    profile = None
    if against:
        from bellglass.spec.profile import load_profile

        profile = load_profile(against)
    files = [*waivers, *filter(None, [against])]
    return Criteria(
        fail_on=fail_on,
        strict=strict,
        min_reach=min_reach,
        rules=added,
        waivers=waived,
        today=today,
        profile=profile,
        approvals=approvals,
        accepted_in=files,
    )


def checked_share(value: float, name: str) -> float:
    """Refuse a percentage, which no reach could meet."""
    if not 0 <= value <= 1:
        fix = f"For {value:g}%, give {value / 100:g}" if 1 < value <= 100 else f"Give one such as {MIN_REACH}"
        raise BellglassError(f"{name} is {value:g}, which is not a share from 0 to 1", fix)
    return value
