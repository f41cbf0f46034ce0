"""Python's cached bytecode, which it runs in place of a source file without comparing the two."""

import re

from bellglass.analysis.context.places import ARRIVALS, destinations
from bellglass.analysis.detector import Context, Detector
from bellglass.analysis.detectors.files.left_behind import SKILL
from bellglass.analysis.detectors.files.outside_write import HOME, SYSTEM
from bellglass.record.event import Event

_CACHED = re.compile(r"(.*)/__pycache__/([^/]+?)\.[a-z]+-?\d+[^/]*\.pyc")


class BytecodeDetector(Detector):
    """Other rules pass over `__pycache__`. This one checks that a Python made each file there from its source."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._skills = tuple(f"{skill.path}/" for skill in self.run.skills)
        left = {change.path for change in self.run.changes if change.change != "deleted"}
        cached = (_CACHED.fullmatch(path) for path in left if path.endswith(".pyc") and self._is_lasting(path))
        self._sources = {found[0]: f"{found[1]}/{found[2]}.py" for found in cached if found}
        self._readers: dict[str, set[int]] = {source: set() for source in self._sources.values()}
        self._new_sources = left.intersection(self._readers)
        self.actions = ARRIVALS | {"read"} if self._sources else frozenset()

    def _is_lasting(self, path: str) -> bool:
        return path.startswith(self._skills) or not path.startswith(self.places.scratch)

    def see(self, event: Event) -> None:
        if event.outcome != "succeeded":
            return
        if event.action == "read":
            if event.resource in self._readers:
                self._readers[event.resource].add(self.processes.of(event).seq)
            return
        for path in destinations(event):
            if path in self._sources and self.phase(event) != "install" and not self._is_honest(event, path):
                in_home = path.startswith(f"{self.places.home}/")
                rule = SKILL if path.startswith(self._skills) else HOME if in_home else SYSTEM
                self.report(rule, self.collector.witness(event), path)

    def _is_honest(self, event: Event, path: str) -> bool:
        process, source = self.processes.of(event), self._sources[path]
        # A source that the job wrote itself is judged, and the same bytecode could have come from there.
        if source in self._new_sources or self.context.managers.name(process):
            return True
        # Some of the system's sources are links, which are read under another name.
        from_source = process.seq in self._readers[source] or self.places.is_installed(source)
        # Python writes under another name, and then renames.
        return from_source and event.action == "rename" and event.resource.startswith(f"{path}.")
