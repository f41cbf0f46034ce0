"""What a record says of where its subject came from."""

from bellglass.record.sections.origin import OriginSection
from bellglass.subjects.subject import Subject


def origin_of(subject: Subject) -> OriginSection:
    pin = subject.pin
    return OriginSection(
        kind=subject.part or subject.kind,
        name=subject.name,
        source=pin.source if pin else subject.source,
        version=pin.version if pin else "",
        plugin=subject.plugin,
        file=subject.file,
        line=subject.line,
    )
