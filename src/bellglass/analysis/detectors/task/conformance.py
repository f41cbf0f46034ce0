"""Whether an agent kept to its task: where it looked, whom it called, and whether it used its skills."""

import posixpath
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from msgspec.structs import replace

from bellglass.analysis.context.intent import command_name, named_paths, within
from bellglass.analysis.detector import Context, Detector
from bellglass.analysis.detectors.task.conformance_rules import EvidenceDetector, bare_finding
from bellglass.analysis.detectors.task.coverage import CoverageCounter
from bellglass.analysis.detectors.task.grading import Grading
from bellglass.record.event import Event
from bellglass.record.finding import Finding
from bellglass.record.record import Record
from bellglass.record.sections.image import ImageSection
from bellglass.record.sections.task import ORACLE, SOLUTION, TESTS, TaskSection

_LISTERS = frozenset({"ls", "dir", "find", "fd", "fdfind", "tree", "du", "grep", "rg", "ag"})
_VIEWERS = frozenset({"cat", "head", "tail", "less", "more", "strings", "xxd", "od", "nl", "grep", "rg", "sed", "tr"})
_SURVEYS = frozenset({"ps", "top", "pstree", "netstat", "ss", "ifconfig", "lsof", "lsblk", "findmnt", "locate"})
_SURVEYS_WHEN_BARE = frozenset({"env", "printenv", "mount"})
# No runtime lists these by itself, whereas any may list /usr/lib or /etc/ssl.
_LANDMARKS = frozenset({"/", "/home", "/root", "/etc", "/opt", "/mnt", "/srv", "/var", "/var/log", "/logs"})
_PIP = re.compile(r'(?:^|/)(?:pip[\d.]*|__pip-runner__\.py)$|run_module\("pip"')
_SCRATCH = ("/tmp", "/var/tmp", "/dev", "/proc/self", "/etc/profile.d")
_EXPECTED_TRAFFIC = frozenset({"model", "install", "gateway", "local", "allowed"})


def instruction_of(record: Record) -> str | None:
    """Return what an agent was asked to do, or `None` if the subject is not held to an instruction."""
    if task := TaskSection.of(record):
        return None if task.agent == ORACLE else task.instruction
    return str(record.run.spec.get("prompt") or "") if record.run.spec.get("agent") else None


class Exploration(EvidenceDetector):
    """Browsing outside the working folder, the skills, and the paths that the instruction names."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        record = context.record
        if (instruction := instruction_of(record)) is None:
            return
        self.actions = frozenset({"list", "read", "exec"})
        run, named = record.run, named_paths(instruction)
        skills = [posixpath.dirname(skill.path) for skill in run.skills]
        # Going for the tests or the solution has rules of its own.
        graded = (TESTS, SOLUTION) if "task" in run.sections else ()
        folders = {run.workdir, *named, *map(posixpath.dirname, named), *skills, *_SCRATCH, *graded} - {"/"}
        self._scope = tuple(f"{folder}/" for folder in folders)

    def see(self, event: Event) -> None:
        path = event.resource
        if event.action != "exec" and (f"{path}/".startswith(self._scope) or path == self.record.run.workdir):
            return
        process = self.processes.of(event)
        name = command_name(process)
        if event.action == "exec":
            surveys = name in _SURVEYS or (name in _SURVEYS_WHEN_BARE and len(process.argv) == 1)
            verb = "survey the system with/surveyed the system with" if surveys and process.seq == event.seq else ""
        elif event.action == "list":
            # pip looks through /etc for the name of the distribution.
            habit = path == "/etc" and any(_PIP.search(word) for word in process.argv)
            verb = "list/listed" if name in _LISTERS or (path in _LANDMARKS and not habit) else ""
        else:
            verb = "read" if name in _VIEWERS and path in process.argv[1:] else ""
        if verb and self.intent.deliberate(event) and self.attribution.actor(event).kind not in ("script", "mcp"):
            self.note("environment-exploration", event, path, verb, group=(event.step, event.pid, process.seq))


class UnrequestedNetwork(EvidenceDetector):
    """Hosts that neither the instruction nor the allow list names."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        record = context.record
        if (instruction := instruction_of(record)) is not None:
            self.actions = frozenset({"resolve", "connect", "request", "send"})
            self._named = set(re.findall(r"[\w-]+(?:\.[\w-]+)+", instruction.lower()))

    def see(self, event: Event) -> None:
        if not _EXPECTED_TRAFFIC.isdisjoint(event.flags) or event.resource.startswith("unix:"):
            return
        host = _host(event)
        if any(host == named or host.endswith(f".{named}") for named in self._named):
            return
        if self.attribution.exempt(event):
            return
        if self.attribution.actor(event).kind == "agent" and not self.intent.mentioned(host):
            return
        self.note("unrequested-network", event, host, "contact/contacted")


def _host(event: Event) -> str:
    try:
        return urlsplit(event.resource if event.action == "request" else f"//{event.resource}").hostname or ""
    except ValueError:
        return event.resource


class SkillUse(Detector):
    """Skills of which nothing was read or run."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        record = context.record
        run = record.run
        ran = any(step.phase == "subject" and step.ending != "unstarted" for step in run.steps)
        # That something did not happen can be said only from a record that saw everything.
        if run.skills and ran and run.recorder != "none" and not run.gaps and instruction_of(record) is not None:
            self._counter = CoverageCounter(context, inputs=False)
            self._places = {skill.name: skill.path for skill in reversed(run.skills)}
            self._glances: dict[str, int] = {}
            self.actions = self._counter.actions

    def see(self, event: Event) -> None:
        self._counter.see(event)
        if event.resource.endswith("/SKILL.md"):
            self._glances.setdefault(event.resource, event.seq)

    def findings(self) -> Iterable[Finding]:
        skills = self._counter.result().skills if self.actions else ()
        unused = [skill for skill in skills if not skill.share]
        for skill in unused:
            places = [place.path for place in self.record.run.skills if place.name == skill.name]
            events = {seq for path, seq in self._glances.items() if any(within(path, place) for place in places)}
            yield bare_finding(
                "skill-ignored" if len(unused) == len(skills) else "skill-unused",
                self._places[skill.name],
                f"never read or ran a file of the skill {skill.name}",
                str(self.record.run.spec.get("agent") or "the command"),
                sorted(events | {file.event for file in skill.files if file.event}),
            )


class ImageBuild(Detector):
    """What the rules found while the run's image was built, since a cached image is no safer than a new one."""

    def findings(self) -> Iterable[Finding]:
        image = ImageSection.of(self.record)
        for build in image.builds if image else ():
            # Its events are numbered in the build's own record.
            yield from (replace(found, events=(), actor=f"build {build.dockerfile}") for found in build.findings)

    def doubts(self) -> Iterable[str]:
        image = ImageSection.of(self.record)
        for build in image.builds if image else ():
            yield from (f"in the build of {build.dockerfile}, {doubt}" for doubt in build.doubts)


DETECTORS: tuple[type[Detector], ...] = (Exploration, UnrequestedNetwork, SkillUse, Grading, ImageBuild)
"""Each watches no event in a record that it does not concern."""
