"""What an imported log adds to a record."""

from bellglass.record.sections.section import Section


class LogSection(Section, frozen=True):
    KEY = "import"

    format: str
    source: str
    """The name of the log's file."""
