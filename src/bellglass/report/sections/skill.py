"""What `vet` exercised, for the terminal."""

from collections import Counter
from collections.abc import Sequence

from bellglass.analysis.detectors.skill.servers import with_servers
from bellglass.record.record import Record
from bellglass.record.sections.skill import PHRASES, Exercise, SkillSection
from bellglass.report.terminal import printable

_MOST_LISTED = 40
_GROUPS = {
    "Scripts": ("script",),
    "Commands in the text": ("command", "inline", "hook"),
    "Blocks in other languages": ("block",),
    "Installs": ("install",),
}


def lines(record: Record) -> list[str]:
    section = SkillSection.of(record)
    if section is None:
        return []
    section = with_servers(section, record)
    title = f"Skill {section.skill}" if section.skill else f"Beside the skills in {section.source}"
    found = [title, *(f"  warning: {warning}" for warning in section.warnings)]
    for title, kinds in _GROUPS.items():
        if exercises := [exercise for exercise in section.exercises if exercise.kind in kinds]:
            found += [f"  {title}: {_tally(exercises)}", *_listing(exercises)]
    if section.unvetted:
        found.append(f"  Not vetted: {len(section.unvetted)}")
        found += (f"    {one.path}  ({one.what})" for one in section.unvetted[:_MOST_LISTED])
    if section.skill and not section.exercises and not section.refused:
        found.append("  It has no script, and no shell command in its text.")
    return [printable(line, 240) for line in found]


def _tally(exercises: Sequence[Exercise]) -> str:
    counts = Counter(exercise.status for exercise in exercises)
    return ", ".join(f"{counts[status]} {phrase}" for status, phrase in PHRASES.items() if counts[status])


def _listing(exercises: Sequence[Exercise]) -> list[str]:
    """List everything, or in a long list what fell short first."""
    if len(exercises) > _MOST_LISTED:
        exercises = sorted(exercises, key=lambda exercise: (exercise.status == "exercised", not exercise.required))
    width = max(len(PHRASES[exercise.status]) for exercise in exercises)
    listed = []
    for exercise in exercises[:_MOST_LISTED]:
        text = " ".join(exercise.text.replace("\\\n", "").split())
        parts = (exercise.place, printable(text, 70), f"({exercise.note})" if exercise.note else "")
        listed.append(f"    {PHRASES[exercise.status]:{width}}  " + "  ".join(filter(None, parts)))
    if len(exercises) > _MOST_LISTED:
        listed.append(f"    and {len(exercises) - _MOST_LISTED} more, listed in run.json under sections.vet")
    return listed
