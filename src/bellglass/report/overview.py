"""The records of several subjects, gathered by plugin and put worst first. Text, JSON and HTML all show this."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bellglass.analysis.context.sections import sections_of
from bellglass.analysis.judgement import VERDICTS, Judgement, Verdict, combined, worst
from bellglass.record.finding import place_of, rank
from bellglass.record.record import Record
from bellglass.record.sections.origin import OriginSection
from bellglass.record.sets import MissingRecord

_MOST_NAMED = 3
_COUNTED = ("plugin", "skill", "server")


@dataclass(frozen=True)
class Part:
    number: int
    """Its place among the records, as they were given."""
    record: Record
    judgement: Judgement
    origin: OriginSection

    @property
    def place(self) -> str:
        """Where it is declared."""
        return place_of(self.origin.file, self.origin.line) or self.origin.source

    @property
    def gist(self) -> str:
        """Say in a few words why it has its verdict. It is not yet safe to print."""
        judgement = self.judgement
        if judgement.verdict == "findings":
            gravest = judgement.findings[0].severity
            grave = (one.rule for one in judgement.findings if rank(one.severity) >= min(rank(gravest), rank("medium")))
            return f"{gravest}: {_few(grave)}"
        if isinstance(self.record, MissingRecord):
            return f"{self.record.path}: {'; '.join(judgement.reasons)}"
        if judgement.verdict != "clean":
            refusals = (reason for reason in judgement.reasons if " was refused: " in reason)
            return next(refusals, judgement.reasons[0] if judgement.reasons else "")
        return _clean_gist([self])

    @property
    def urgency(self) -> tuple[int, int]:
        findings = self.judgement.findings if self.judgement.verdict == "findings" else ()
        return VERDICTS.index(self.judgement.verdict), -max((rank(one.severity) for one in findings), default=0)


@dataclass(frozen=True)
class Group:
    """A plugin, or one subject that is part of none."""

    kind: str
    name: str
    source: str
    parts: tuple[Part, ...]

    @property
    def is_plugin(self) -> bool:
        return bool(self.parts[0].origin.plugin)

    @property
    def verdict(self) -> Verdict:
        return worst(part.judgement.verdict for part in self.parts)

    @property
    def version(self) -> str:
        """A plugin's server may be a package with a version of its own."""
        origins = (part.origin for part in self.parts)
        return next((one.version for one in origins if one.fetched or not one.plugin), "")

    @property
    def gist(self) -> str:
        """Tell a plugin by its worst part, or by all if they are clean. It is not yet safe to print."""
        if self.verdict == "clean":
            return _clean_gist(self.parts)
        alike = sum(part.judgement.verdict == self.verdict for part in self.parts[1:])
        origin = self.parts[0].origin
        part = origin.kind if origin.name == self.name else origin.part
        return f"{part}{f' and {alike} more' * bool(alike)}: {self.parts[0].gist}"

    @property
    def counts(self) -> str:
        return tally(part.judgement.verdict for part in self.parts)


def grouped(results: Sequence[tuple[Record, Judgement]]) -> list[Group]:
    """Return nothing unless a record is of a vet."""
    return gathered(results) if any(sections_of(record).subject for record, _ in results) else []


def gathered(results: Sequence[tuple[Record, Judgement]]) -> list[Group]:
    """A record that is not of a vet is a group of its own."""
    origins = [sections_of(record).subject for record, _ in results]
    # Two plugins may have one name. They are told apart only if no part could then end up outside its own.
    unplaced = {origin.plugin for origin in origins if origin and not origin.plugin_place}
    members: dict[object, list[Part]] = {}
    for number, ((record, judgement), origin) in enumerate(zip(results, origins, strict=True)):
        origin = origin or OriginSection("run", record.path.name, "")
        key = (origin.plugin, origin.plugin not in unplaced and origin.plugin_place) if origin.plugin else number
        members.setdefault(key, []).append(Part(number, record, judgement, origin))
    groups = [_group(sorted(parts, key=lambda part: (part.urgency, _names(part)))) for parts in members.values()]
    return sorted(groups, key=lambda group: (group.parts[0].urgency, group.name, group.source))


def tally(verdicts: Iterable[Verdict]) -> str:
    counts = Counter(verdicts)
    return ", ".join(f"{counts[one]} {'with ' * (one == 'findings')}{one}" for one in VERDICTS if one in counts)


def title(groups: Sequence[Group]) -> str:
    """Say what was vetted: "the plugin kit", or "2 plugins and 1 skill"."""
    if len(groups) == 1:
        return f"the {groups[0].kind} {groups[0].name}"
    if all(one.kind == "run" for one in groups):
        return f"{len(groups)} records"
    counts = Counter(one.kind if one.kind in _COUNTED else "other" for one in groups)
    names = {"other": "subject" if len(counts) == 1 else "other subject"}
    kinds = [kind for kind in (*_COUNTED, "other") if kind in counts]
    *first, last = (f"{counts[kind]} {names.get(kind, kind)}{'s' * (counts[kind] > 1)}" for kind in kinds)
    return f"{', '.join(first)} and {last}" if first else last


def _group(parts: Sequence[Part]) -> Group:
    origin = parts[0].origin
    if not origin.plugin:
        return Group(origin.kind, origin.name or posixpath.basename(origin.source), origin.source, tuple(parts))
    places = sorted({part.origin.plugin_place for part in parts} - {""})
    return Group("plugin", origin.plugin, ", ".join(places) or origin.source, tuple(parts))


def _clean_gist(parts: Sequence[Part]) -> str:
    whole = combined([("", part.judgement) for part in parts])
    reach, is_read = whole.reach, whole.text and not any(part.record.run.steps for part in parts)
    said = (
        [f"{reach.ran:,} of {reach.statements:,} statement{'s' * (reach.statements > 1)} ran"]
        if reach and reach.statements
        else []
    )
    said = said or (["text read"] if is_read else ["ran"])
    counts = ((len(whole.findings), f"mild finding{'s' * (len(whole.findings) > 1)}"), (len(whole.waived), "waived"))
    said += [f"{count} {what}" for count, what in counts if count]
    for kind, label in (("credential", "uses"), ("host", "reaches")):
        if named := _few(one.resource for one in whole.capabilities or () if one.kind == kind):
            said.append(f"{label} {named}")
    return "; ".join(said)


def _names(part: Part) -> tuple[str, str]:
    return part.origin.kind, part.origin.name


def _few(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _MOST_NAMED
    return ", ".join(distinct[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
