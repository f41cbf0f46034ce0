"""What `vet` exercised, for the terminal."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from bellglass.analysis.detectors.skill.forced import ForcedCode
from bellglass.analysis.detectors.skill.servers import with_servers
from bellglass.record.record import Record
from bellglass.record.sections.reach import ReachSection
from bellglass.record.sections.skill import PHRASES, Exercise, SkillSection
from bellglass.record.sections.text import TextSection
from bellglass.report.terminal import printable

_MOST_LISTED = 40
_MOST_BESIDE_REACH = 6
_REACHED = "reached in full"
_READ = "read"
_GROUPS = {
    "Scripts": ("script",),
    "Started by the agent": ("hook",),
    "Commands in the text": ("command", "inline"),
    "Blocks in other languages": ("block",),
    "Installs": ("install",),
}


class _Row(NamedTuple):
    exercise: Exercise
    phrase: str
    note: str

    @property
    def is_whole(self) -> bool:
        return self.phrase in (PHRASES["exercised"], _REACHED)


def lines(record: Record) -> list[str]:
    section = SkillSection.of(record)
    if section is None:
        return []
    section = with_servers(section, record)
    reach = ReachSection.of(record)
    forced = ForcedCode(reach)
    is_read = TextSection.KEY in record.run.sections
    kind = section.part.replace("-", " ").capitalize() or "Skill"
    named = kind if section.skill == section.part else f"{kind} {section.skill}"
    title = named if section.skill else f"Beside the skills in {section.source}"
    found = [title, *(f"  warning: {warning}" for warning in section.warnings)]
    for title, kinds in _GROUPS.items():
        if rows := [_row(exercise, forced, is_read) for exercise in section.exercises if exercise.kind in kinds]:
            found += [f"  {title}: {_tally(rows)}", *_listing(rows, briefly=reach is not None or section.only_read)]
    if section.unvetted:
        found.append(f"  Not vetted: {len(section.unvetted)}")
        found += (f"    {one.path}  ({one.what})" for one in section.unvetted[:_MOST_LISTED])
    if section.skill and not section.exercises and not section.refused and not (reach and reach.code):
        found.append("  It has no script, and no shell command in its text.")
    return [printable(line, 240) for line in found]


def _row(exercise: Exercise, forced: ForcedCode, is_read: bool) -> _Row:
    """How our sample inputs fared is of no concern once all of the code has run."""
    if forced.makes_up_for(exercise, 1):
        lacks_program = (exercise.kind, exercise.status) == ("hook", "unstarted")
        return _Row(exercise, _REACHED, exercise.note if lacks_program else "")
    if is_read and exercise.status == "skipped" and exercise.kind in ("block", "command"):
        return _Row(exercise, _READ, exercise.note)
    reach = forced.reach(exercise)
    ran = f"{reach.ran:,} of {reach.statements:,} statements ran" if reach and reach.statements > 1 else ""
    return _Row(exercise, PHRASES[exercise.status], "; ".join(filter(None, (ran, exercise.note))))


def _tally(rows: Sequence[_Row]) -> str:
    counts = Counter(row.phrase for row in rows)
    phrases = dict.fromkeys((PHRASES["exercised"], _REACHED, _READ, *PHRASES.values()))
    return ", ".join(f"{counts[phrase]} {phrase}" for phrase in phrases if counts[phrase])


def _listing(rows: Sequence[_Row], *, briefly: bool) -> list[str]:
    """List everything, or in a long list what fell short first. Reach tells the rest, so beside it only that."""
    most = _MOST_BESIDE_REACH if briefly else _MOST_LISTED
    if len(rows) > most:
        rows = [row for row in rows if not (briefly and row.is_whole)]
        rows = sorted(rows, key=lambda row: (row.is_whole, not row.exercise.required, row.exercise.status == "skipped"))
    width = max((len(row.phrase) for row in rows[:most]), default=0)
    listed = []
    for exercise, phrase, note in rows[:most]:
        text = " ".join(exercise.text.replace("\\\n", "").split())
        parts = (exercise.place, printable(text, 70), f"({note})" if note else "")
        listed.append(f"    {phrase:{width}}  " + "  ".join(filter(None, parts)))
    if len(rows) > most:
        listed.append(f"    and {len(rows) - most} more, listed in run.json under sections.vet")
    return listed
