"""The part of `run.json` that one kind of subject adds."""

from typing import ClassVar, Self

import msgspec

from bellglass.errors import BellglassError
from bellglass.record.record import RUN, Record


class Section(msgspec.Struct, frozen=True):
    KEY: ClassVar[str]
    """Its name under `sections`, which is part of the record's format."""

    @classmethod
    def of(cls, record: Record) -> Self | None:
        """Return this section of a record, if the record has one."""
        if cls.KEY not in record.run.sections:
            return None
        try:
            return msgspec.convert(record.run.sections[cls.KEY], cls)
        except msgspec.ValidationError as error:
            cause = f"{record.path / RUN} is damaged in `{cls.KEY}`: {error}"
            raise BellglassError(cause, "Record the run again") from None


def stored(*sections: Section) -> dict[str, object]:
    """Return sections as `Run.sections` holds them."""
    return {section.KEY: msgspec.to_builtins(section) for section in sections}
