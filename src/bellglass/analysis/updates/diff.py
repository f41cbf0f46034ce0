"""Two versions' records, subject by subject."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from bellglass.analysis.approval.traits import Traits, is_covered
from bellglass.analysis.context.sections import sections_of
from bellglass.analysis.criteria import DEFAULT, Criteria
from bellglass.analysis.judge import judge_apart
from bellglass.analysis.judgement import Judgement
from bellglass.analysis.updates.change import KINDS, Change, Diff, Side, SubjectDiff, how
from bellglass.analysis.updates.settings import offer_changes, setting_changes, value_changes
from bellglass.analysis.updates.texts import text_changes
from bellglass.errors import BellglassError
from bellglass.record.finding import Finding, rank
from bellglass.record.record import Record
from bellglass.record.sections.origin import OriginSection

_PAIRINGS: tuple[Callable[[OriginSection], Hashable], ...] = (
    lambda one: (one.plugin, one.kind, one.name, one.content),
    lambda one: (one.plugin, one.kind, one.name, one.file),
    lambda one: (one.plugin, one.kind, one.name, tuple(one.source.split("/")[-2:])),
    lambda one: (one.plugin, one.kind, one.name),
    lambda one: (one.kind, one.name),
)
_FORCED = "when forced"
_AS_CAPABILITY = ("network.host", "credential.own")
"""At `low`, these say no more than the host or the credential that is listed."""


class Vetted(NamedTuple):
    traits: Traits
    judgement: Judgement


def diff(old: Sequence[Record], new: Sequence[Record], criteria: Criteria = DEFAULT) -> Diff:
    subjects, told = [], set()
    pairs = _paired(*([_vetted(record, criteria) for record in side] for side in (old, new)))
    found = [(pair, sorted(_changes(*pair), key=lambda one: KINDS.index(one.kind))) for pair in pairs]
    shown = {(_origin(*pair).plugin, one.name) for pair, own in found for one in own if one.kind in ("text", "code")}
    for (before, after), changes in found:
        origin, kept = _origin(before, after), []
        for change in changes:
            # The parts of a plugin share its files. Each is told once, with its text if any record has that.
            shared = origin.plugin and change.kind in ("text", "code", "file")
            is_shown = change.kind == "file" and not change.detail and (origin.plugin, change.name) in shown
            if not (shared and ((origin.plugin, change) in told or is_shown)):
                kept.append(change)
                told.add((origin.plugin, change))
        sides = _side(before), _side(after)
        state = how(before, after) if kept or not (before and after) else "unchanged"
        if state == "unchanged" and not _is_conclusive(before, after, sides):
            subjects.append(SubjectDiff(origin.plugin, origin.kind, origin.name, "unknown", *sides, ()))
        else:
            subjects.append(SubjectDiff(origin.plugin, origin.kind, origin.name, state, *sides, tuple(kept)))
    states = {one.change for one in subjects} - {"unchanged"}
    return Diff("changed" if states - {"unknown"} else "unknown" if states else "unchanged", tuple(subjects))


def require_vet(record: Record) -> None:
    if sections_of(record).subject:
        return
    if problems := record.verify():
        raise BellglassError(f"{record.path} does not say what it is of: {problems[0]}", "Vet that version again")
    raise BellglassError(f"{record.path} is not the record of a vet", "For records of runs, use `bellglass compare`")


def _vetted(record: Record, criteria: Criteria) -> Vetted:
    require_vet(record)
    traits = Traits(record)
    return Vetted(traits, judge_apart(record, traits.finding, criteria))


def _origin(old: Vetted | None, new: Vetted | None) -> OriginSection:
    return next(one.traits.origin for one in (new, old) if one)


def _paired(old: list[Vetted], new: list[Vetted]) -> list[tuple[Vetted | None, Vetted | None]]:
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    # A plugin with no name of its own goes by its folder's.
    is_one_plugin = all(len({one.traits.origin.plugin for one in side}) == 1 for side in (old, new))
    left, partners = dict(enumerate(old)), {}
    for key in _PAIRINGS if is_one_plugin else _PAIRINGS[:-1]:
        waiting: dict[Hashable, list[int]] = {}
        for at, one in left.items():
            waiting.setdefault(key(one.traits.origin), []).append(at)
        for at, one in enumerate(new):
            if at not in partners and (free := waiting.get(key(one.traits.origin))):
                partners[at] = left.pop(free.pop(0))
    return [*((partners.get(at), one) for at, one in enumerate(new)), *((one, None) for one in left.values())]


def _side(vetted: Vetted | None) -> Side | None:
    if vetted is None:
        return None
    traits, judgement = vetted
    gaps = traits.doubts(judgement)
    unmeasured = judgement.reach.unmeasured if judgement.reach and not traits.origin.files else ()
    gaps += (f"{one.place} is {one.what}, whose content the record does not have" for one in unmeasured)
    return Side(str(traits.record.path), traits.version, traits.origin.content, judgement.verdict, tuple(gaps))


def _is_conclusive(old: Vetted | None, new: Vetted | None, sides: Sequence[Side | None]) -> bool:
    """Gaps leave open what a subject does, but not whether it is the same one."""
    if not (old and new) or old.traits.record.verify() or new.traits.record.verify():
        return False
    return _same_content(old, new) or not any(side.gaps for side in sides if side)


def _same_content(old: Vetted, new: Vetted) -> bool:
    return old.traits.origin.content == new.traits.origin.content != ""


def _changes(old: Vetted | None, new: Vetted | None) -> Iterator[Change]:
    if new is None:
        return
    # Which paths forcing gets to varies with the machine's load. Of the same code, that is no change.
    is_same = old and _same_content(old, new) and old.traits.packages == new.traits.packages
    if old and _same_content(old, new) and not (old.traits.record.run.steps and new.traits.record.run.steps):
        # It is the same subject, and one record merely shows less of it.
        return
    for change in (*_findings(old, new), *_capabilities(old, new)):
        is_chance = change.change != "added" or change.detail.startswith(_FORCED) or change.severity == "low"
        if not (is_same and is_chance):
            yield change
    yield from offer_changes(old.traits if old else None, new.traits)
    yield from text_changes(old.traits if old else None, new.traits)
    if old:
        yield from setting_changes(old.traits, new.traits)
        if old.traits.packages and new.traits.packages:
            yield from value_changes("package", old.traits.packages, new.traits.packages)


def _findings(old: Vetted | None, new: Vetted) -> Iterator[Change]:
    before, after = _named(old) if old else {}, _named(new)
    gone = [one for key, one in before.items() if key not in after]
    for one in (one for key, one in after.items() if key not in before):
        # A text rule's finding is of a whole passage, so an edit beside its sentence changes it.
        alike = (
            was
            for was in gone
            if one.quote and (was.rule, was.process, was.quote) == (one.rule, one.process, one.quote)
        )
        if was := next(alike, None):
            gone.remove(was)
            passages = (each.resource.removeprefix(f"{each.process}: ") for each in (was, one))
            yield Change("finding", "changed", one.rule, next(passages), next(passages), 0, one.severity, _told(one))
        else:
            yield Change("finding", "added", one.rule, "", one.quote, 0, one.severity, _told(one))
    for one in gone if _is_whole(new) else ():
        yield Change("finding", "removed", one.rule, one.quote, "", 0, one.severity, _told(one))


def _named(vetted: Vetted) -> dict[Hashable, Finding]:
    named: dict[Hashable, Finding] = {}
    for one in vetted.judgement.findings:
        if rank(one.severity) > rank("low" if one.rule in _AS_CAPABILITY else "info"):
            named.setdefault(vetted.traits.finding(one), one)
    return named


def _told(finding: Finding) -> str:
    return f"{finding.process.rpartition('/')[2]} {finding.detail or finding.resource}".strip()


def _is_whole(vetted: Vetted) -> bool:
    """What a record with gaps does not show may still be there."""
    return not vetted.judgement.doubts


def _capabilities(old: Vetted | None, new: Vetted) -> Iterator[Change]:
    before = old.traits.capabilities(old.judgement.capabilities) if old else {}
    after = new.traits.capabilities(new.judgement.capabilities)
    for (kind, name), one in after.items():
        if not is_covered(kind, name, [known for own, known in before if own == kind]):
            detail = ", ".join([_FORCED] * (one.evidence == "forced") + ["not declared"] * (not one.declared))
            yield Change(kind, "added", name, detail=detail)
        elif kind in ("host", "credential") and (before[kind, name].evidence, one.evidence) == ("forced", "observed"):
            yield Change(kind, "changed", name, detail="now in an ordinary run; before, only when forced")
    for kind, name in before if _is_whole(new) else ():
        if not is_covered(kind, name, [known for own, known in after if own == kind]):
            yield Change(kind, "removed", name)
