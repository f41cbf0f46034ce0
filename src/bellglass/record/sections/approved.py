"""What stands in a record in place of a run, for content that a lock file approves."""

from bellglass.record.sections.section import Section


class ApprovedSection(Section, frozen=True):
    """It vouches for nothing by itself: only the lock file that the record is judged by does."""

    KEY = "approved"

    reason: str
