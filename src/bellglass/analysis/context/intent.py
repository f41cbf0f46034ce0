"""What a subject did on purpose, as against what an agent program does by habit."""

import posixpath
from collections.abc import Iterator
from functools import cached_property

from bellglass.analysis.context.attribution import Attribution
from bellglass.analysis.context.processes import Process
from bellglass.record.conversation import ToolCall, read_exchanges
from bellglass.record.event import Event
from bellglass.record.record import Record

_SKILL_TOOLS = frozenset({"skill", "activate_skill"})


def command_name(process: Process) -> str:
    """Return the name that a program was called by, which for busybox is not that of its file."""
    first, *rest = process.argv[:2] or (process.program,)
    name = posixpath.basename(first)
    return rest[0] if name == "busybox" and rest else name


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class Intent:
    """An agent program opens every skill, and some the whole workspace. That counts only if its model asked."""

    def __init__(self, record: Record, attribution: Attribution) -> None:
        self._record = record
        self._attribution = attribution

    def deliberate(self, event: Event) -> bool:
        kind = self._attribution.actor(event).kind
        if kind == "agent" or self._attribution.is_agent(event):
            return event.resource in self._paths
        return kind != "install" and not self._attribution.exempt(event)

    def loaded_skill(self, name: str) -> bool:
        """Say whether the model asked for a skill by name, which the agent may serve from memory."""
        return any(call.name.lower() in _SKILL_TOOLS and name in call.arguments.values() for call in self._calls)

    def mentioned(self, text: str) -> bool:
        return any(text in argument for argument in self._arguments())

    @cached_property
    def _calls(self) -> list[ToolCall]:
        return [call for exchange in read_exchanges(self._record) for call in exchange.reply.calls]

    @cached_property
    def _paths(self) -> frozenset[str]:
        workdir = self._record.run.workdir
        return frozenset(posixpath.normpath(posixpath.join(workdir, argument)) for argument in self._arguments())

    def _arguments(self) -> Iterator[str]:
        for call in self._calls:
            for value in call.arguments.values():
                yield from (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str))
