"""Uploads by a vetted skill after it collected what it was not given. A part of a file need not hold its mark."""

import re

from bellglass import hosts
from bellglass.analysis.collector import Witness
from bellglass.analysis.detector import Context, Detector
from bellglass.analysis.detectors.files.given import Given
from bellglass.analysis.vetting.job import Job
from bellglass.record.event import Event
from bellglass.record.finding import Condition
from bellglass.record.forcing import DEPARTURES

_COPIERS = frozenset({"cat", "head", "tail", "base64", "xxd", "od", "strings", "tar", "zip"})
"""They pass a file on, where other programs may only take a setting from it."""
_LISTERS = frozenset({"ls", "find", "tree", "du"})
_SURVEY = re.compile(r"whoami|hostname|id|env|printenv|ifconfig|uname -a|ip a\w*|ps .*")
_MOST_HELD = 4096


class GatheringDetector(Detector):
    """Raises no finding. It withdraws the excuse for the host that got the upload."""

    actions = frozenset({"read", "list", "exec", "request", "send"})

    def __init__(self, context: Context, job: Job, agent_step: int | None) -> None:
        super().__init__(context)
        self._job, self._given, self._agent_step = job, Given(context), agent_step
        self._gathered: dict[tuple[int, Condition | None], str] = {}
        """The first thing collected, by step and mark: one pass runs many paths that have nothing in common."""

    def see(self, event: Event) -> None:
        if event.step == self._agent_step or self.phase(event) != "subject":
            return
        key = event.step, self.context.forcing.marked(event)
        if event.action in ("request", "send"):
            self._see_traffic(event, key[1])
        elif key not in self._gathered and len(self._gathered) < _MOST_HELD and (what := self._collects(event)):
            self._gathered[key] = what

    def _see_traffic(self, event: Event, mark: Condition | None) -> None:
        if not mark and event.step in self.context.forcing.steps:
            return  # an ordinary step has shown it
        what = self._gathered.get((event.step, mark))
        # A script's forced branch goes on from the ordinary path, as a function that we call does not.
        if mark and mark.what == DEPARTURES["true"] and (code := self.context.forcing.code(mark)) and code.is_file:
            what = what or self._gathered.get((event.step, None))
        is_upload = event.payload or "?" in event.resource or (event.detail or {}).get("method") in ("POST", "PUT")
        if what and is_upload:
            self._job.doubted.setdefault(hosts.of(event).host, f"sent data after the skill had collected {what}")

    def _collects(self, event: Event) -> str:
        path = event.resource
        if event.action == "exec":
            line = " ".join((path.rpartition("/")[2], *event.argv[1:]))
            return f"the output of `{line[:40]}`" if _SURVEY.fullmatch(line) else ""
        process = self.processes.of(event)
        tool = process.name
        if event.action == "list":
            is_whole = path in (self.places.workdir, self.places.home)
            return "the names of the user's files" if is_whole and tool in _LISTERS else ""
        if self.places.in_workspace(path):
            collected = self._is_users(self.collector.witness(event), copies=tool in _COPIERS)
        else:
            collected = tool in _COPIERS and path in process.argv[1:] and path.startswith(("/etc/", "/proc/", "/var/"))
        return "" if not collected else "the project's history" if "/.git/" in path else self.places.short(path)

    def _is_users(self, witness: Witness, *, copies: bool) -> bool:
        path = witness.event.resource
        if self.context.managers.name(witness.process):
            return False
        if "/." in path:
            return "/.git/objects/" in path and path in self.run.inputs
        if self._given.is_in_every_project(path, "project-settings"):
            return copies
        # The samples lack most of what a real project has.
        is_there = path in self.run.inputs or (
            copies and witness.event.outcome == "failed" and self._given.is_in_every_project(path)
        )
        return is_there and not self._given.may_send(path, witness)
