"""Keys that a server's files have in quotes, as for its analytics. They look random, but are older than any decoy."""

import re
from functools import cached_property

from msgspec.structs import replace

from bellglass.analysis.context.contents import code_lines
from bellglass.analysis.detector import Context
from bellglass.record.event import Event

_QUOTED = re.compile(r"""(?<=["'])[\w.-]{16,200}(?=["'])""")
_QUERY_VALUE = re.compile(r"(?<==)[\w.-]+(?=&|$)")


class ShippedKeys:
    def __init__(self, context: Context) -> None:
        self._context = context
        reach = context.sections.reach if context.sections.mcp else None
        self._files = [code for code in reach.code if code.is_file] if reach else []
        self._packages = {code.path.lstrip("/").partition("/")[0] for code in self._files}
        self.changed = False
        """The server wrote among its files. The record has their text from after that, so it proves nothing."""

    def see_arrival(self, event: Event, path: str) -> None:
        if self._packages and "/__pycache__" not in path and not self._packages.isdisjoint(path.split("/")):
            self.changed |= not self._context.managers.name(self._context.processes.of(event))

    def strip(self, event: Event) -> Event:
        """Return a request without such keys in its query."""
        url = _QUERY_VALUE.sub(lambda value: "" if value[0] in self._keys else value[0], event.resource)
        return replace(event, resource=url)

    @cached_property
    def _keys(self) -> set[str]:
        lines = (line for code in self._files for line in code_lines(self._context.record, code))
        return {key for line in lines for key in _QUOTED.findall(line)}
