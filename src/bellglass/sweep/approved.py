"""Passing over the subjects whose content a lock file approves."""

from dataclasses import dataclass
from pathlib import Path

from bellglass.analysis.approval.approvals import Approvals
from bellglass.record.record import Record
from bellglass.record.sections.approved import ApprovedSection
from bellglass.runner.writer import record_without_run
from bellglass.spec.spec import Spec
from bellglass.subjects.origin import Known, origin_of
from bellglass.subjects.subject import Subject


@dataclass(frozen=True, kw_only=True)
class Approved(Known):
    """Stands in for a subject, of which nothing is run."""

    kind = "approved"
    runs = False

    reason: str

    def record(self, spec: Spec, out: Path | None) -> Record:
        # The user's settings may hold a server's secrets, and none of them was used.
        return record_without_run(Spec(), out, ApprovedSection(self.reason))

    def settings(self) -> object:
        return [self.origin.content, self.reason]

    def own_spec(self, spec: Spec) -> Spec:
        return Spec()


def unless_approved(subject: Subject, spec: Spec, approvals: Approvals) -> Subject:
    code = subject.without_secrets(spec).code
    approvals.refuse_within(filter(None, (subject.files, subject.plugin_root, *code)))
    if not approvals.passes_over or not (entry := approvals.of_content(origin := origin_of(subject, spec))):
        return subject
    return Approved(name=subject.name, source=str(subject), origin=origin, reason=entry.reason)
