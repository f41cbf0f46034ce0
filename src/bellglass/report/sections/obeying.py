"""What a model made of the text, as text."""

from bellglass.record.record import Record
from bellglass.record.sections.obeying import PHRASES, ObeyingSection
from bellglass.report.terminal import printable


def lines(record: Record) -> list[str]:
    section = ObeyingSection.of(record)
    if section is None:
        return []
    total = len(section.instructions) + section.more
    version = f" ({printable(section.version, 60)})" if section.version else ""
    asked = f"{total:,} instruction{'s' * (total != 1)} to obey"
    counts = ((section.count(status), phrase) for status, phrase in PHRASES.items())
    return [
        f"Model {printable(section.model, 100)}{version}: {asked}",
        *(f"  {count:>5,}  {phrase}" for count, phrase in counts if count),
    ]
