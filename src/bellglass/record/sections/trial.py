"""What ties a record to its trial in an eval, so that another cannot be put in its place."""

from bellglass.record.sections.section import Section


class TrialSection(Section, frozen=True):
    KEY = "eval"

    trial: str
    given_sha256: str
    """The hash of the prompt and the document."""
