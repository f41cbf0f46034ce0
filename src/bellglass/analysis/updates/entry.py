"""A record to the lock file's entry for it."""

from bellglass.analysis.approval.approvals import Approvals
from bellglass.analysis.approval.traits import Traits
from bellglass.analysis.capability import KINDS
from bellglass.analysis.judge import judge_apart
from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.record.sections.approved import ApprovedSection
from bellglass.spec.lock import Approval

_UNFINISHED = ("interrupted", "crashed", "unknown")


def entry_for(record: Record, approvals: Approvals, reason: str) -> tuple[Approval, str]:
    """Return the entry, and why its subject has no fixed content, if it has none."""
    traits = Traits(record)
    _refuse_incomplete(traits)
    origin = traits.origin
    if ApprovedSection.of(record):
        if known := approvals.of_content(origin):
            return known, ""
        raise BellglassError(f"{record.path} was passed over, and shows nothing", "Vet it without --approved")
    judgement = judge_apart(record, traits.finding)
    capabilities = traits.capabilities(judgement.capabilities)
    lists = {kind: tuple(sorted(name for own, name in capabilities if own == kind)) for kind in KINDS}
    source, file, plugin, kind, name, runs = approvals.identity(origin)
    entry = Approval(
        source=source,
        file=file,
        plugin=plugin,
        kind=kind,
        name=name,
        runs=runs,
        version=traits.version,
        reason=reason,
        verdict=judgement.verdict,
        content=origin.content,
        code=traits.code,
        program=origin.program,
        release=traits.release if "," not in traits.release else "",
        hosts=lists["host"],
        credentials=lists["credential"],
        programs=lists["program"],
        installs=lists["install"],
        writes=lists["write"],
        gaps=tuple(sorted(set(map(traits.gap, traits.doubts(judgement))))),
        findings=tuple(sorted({traits.finding(one) for one in judgement.findings if one.severity != "info"})),
        tools=dict(sorted(traits.tools.items())),
        offers=dict(sorted(traits.offers.items())),
        descriptions=dict(sorted(traits.descriptions.items())),
    )
    return entry, origin.unfixed


def _refuse_incomplete(traits: Traits) -> None:
    record, skill = traits.record, traits.sections.skill
    run = record.run
    problems = [
        *record.verify(),
        *(gap.reason for gap in run.gaps if gap.kind == "fault"),
        *(["its run did not finish"] if run.ending in _UNFINISHED else []),
        *([skill.refused] if skill and skill.refused else []),
    ]
    if problems:
        raise BellglassError(f"{record.path} cannot be approved: {problems[0]}", "Vet it again")
    if not traits.sections.subject:
        raise BellglassError(f"{record.path} is not the record of a vet", "For a run, use `bellglass profile`")
    if not (traits.origin.content or traits.origin.unfixed):
        raise BellglassError(f"{record.path} has no content hash: an earlier Bellglass made it", "Vet it again")
