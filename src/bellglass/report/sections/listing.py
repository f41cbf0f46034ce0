"""The sections of a record that have something to tell, in the order in which they are shown."""

from collections.abc import Container, Iterator
from importlib import import_module

from bellglass.record.record import Record

# Each key has a module with a function `lines`, imported only for a record that has the section.
_MODULES = {
    "image": "sections.image",
    "vet": "sections.skill",
    "mcp": "sections.mcp",
    "obeying": "sections.obeying",
    "agent": "trajectory",
    "task": "sections.task",
}


def section_lines(record: Record, skip: Container[str] = ()) -> Iterator[list[str]]:
    """Yield what each section has to tell about a record, but for those whose key is in `skip`."""
    for key, module in _MODULES.items():
        if key in record.run.sections and key not in skip:
            yield import_module(f"bellglass.report.{module}").lines(record)
