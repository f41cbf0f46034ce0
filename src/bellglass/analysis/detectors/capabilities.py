"""What a vetted subject can do, without what we did and without what every program does."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import filterfalse

from bellglass import hosts
from bellglass.analysis.capability import KINDS, Capability, Kind
from bellglass.analysis.context.places import CHANGES, TRAFFIC, destinations, leaves_sandbox
from bellglass.analysis.context.programs import INTERPRETERS, SHELLS, program_name, tool_name
from bellglass.analysis.detector import Context, Detector
from bellglass.analysis.vetting.job import Job
from bellglass.analysis.vetting.tokens import is_made_up, is_ours
from bellglass.record.event import Event
from bellglass.record.finding import Evidence, Finding
from bellglass.record.forcing import STAND_IN
from bellglass.record.sections.obeying import is_by_model
from bellglass.record.sections.packages import cached_installs

MOST_OF_A_KIND = 50
_MOST_HELD = 2000
_MOST_IN_A_FOLDER = 3
_STRENGTH: dict[Evidence, int] = {"text": 0, "forced": 1, "observed": 2}
_OURS = frozenset({"model", "install"})
_NOISE = re.compile(r"/(?:__pycache__|node_modules|\.\w*_?cache)(?:/|$)")
_REQUIREMENT = re.compile(r"(?<= )(?!-)\S+")


class Capabilities(Detector):
    actions = TRAFFIC | CHANGES | {"exec"}

    def __init__(self, context: Context, job: Job) -> None:
        super().__init__(context)
        self._declared = job.declared
        self._seen: dict[Kind, dict[str, Evidence]] = {kind: {} for kind in KINDS}
        self._left = {change.path for change in self.run.changes if change.kind != "dir"}
        self._own = tuple(f"{skill.path}/" for skill in self.run.skills)
        self._named_hosts: set[str] = set()
        self._samples: dict[int, str] = {}
        """By event, the placeholder hosts. One is listed only if something leaked to it."""
        self._origins, self._step = job.origins, -1
        self._more: list[str] = []
        self._interpreters: set[str] = set()
        """What ordinary steps began with. We chose it, so it is listed only if the subject starts it too."""

    def see(self, event: Event) -> None:
        if self.attribution.exempt(event):
            return
        if event.action in TRAFFIC:
            self._see_traffic(event)
        elif self.phase(event) != "subject" or event.outcome != "succeeded":
            return
        elif event.action == "exec":
            self._see_exec(event)
        else:
            for path in {event.resource if event.action != "link" else "", *destinations(event)} & self._left:
                if self.places.in_workspace(path) and not _NOISE.search(path) and STAND_IN not in path:
                    self._note("write", self.places.short(path), self._evidence(event))

    def _see_traffic(self, event: Event) -> None:
        picks_route = event.syscall == "connect" and "udp" in event.flags
        if picks_route or not _OURS.isdisjoint(event.flags) or not leaves_sandbox(event):
            return
        host = hosts.of(event).host
        if not is_made_up(host):
            self._note("host", host, self._evidence(event))
        elif not is_ours(host) and len(self._samples) < _MOST_HELD:
            self._samples[event.seq] = host
        else:
            return
        document = self._origins.of(self.collector.witness(event)).document
        is_held = host in self._seen["host"] or event.seq in self._samples
        if is_held and self._declared.names_host(host, document=document):
            self._named_hosts.add(host)

    def _see_exec(self, event: Event) -> None:
        first, self._step = event.step != self._step, event.step
        name, starter = self._name(event), self.processes.of(event).parent
        if first and self._evidence(event) == "observed":
            self._interpreters.add(name)
        if first or event.resource.startswith(self._own) or STAND_IN in name or self.attribution.is_wrapper(event):
            return
        # A runtime of ours starts programs too, and so do tools, for their own ends.
        by_code = starter is not None and tool_name(starter.program) in (*INTERPRETERS, *SHELLS)
        ordinary = event.step not in self.context.forcing.steps and by_code and name not in ("mkdir", "{}")
        if name in self._code_words or ordinary:
            self._note("program", name, self._evidence(event))

    def _name(self, event: Event) -> str:
        """`sh` is a link to `dash`. A parent chooses the first argument, so it counts only if it is no disguise."""
        name, called = program_name(event), posixpath.basename(event.argv[0]) if event.argv else ""
        return called if (called and called in name) or {called, name} <= {*SHELLS} else name

    @cached_property
    def _code_words(self) -> set[str]:
        return set(re.findall(r"[\w.+-]+", self.context.forcing.text))

    def _evidence(self, event: Event) -> Evidence:
        return "forced" if self.context.forcing.condition(event) else "observed"

    def _note(self, kind: Kind, resource: str, evidence: Evidence) -> None:
        seen = self._seen[kind]
        if resource in seen or len(seen) < _MOST_HELD:
            seen[resource] = max(evidence, seen.get(resource, evidence), key=_STRENGTH.__getitem__)

    def capabilities(self, findings: Iterable[Finding]) -> tuple[Capability, ...]:
        """The rules know which reads are of secrets and which writes matter, so those come from their findings."""
        inside, self._seen["write"] = self._seen["write"], {}
        for finding in filterfalse(is_by_model, findings):
            self._see_finding(finding)
        # What lies outside the workspace comes first, and must not be the part that is left out.
        self._seen["write"] = _by_folder(self._seen["write"]) | _by_folder(inside)
        for name in self._interpreters & self._seen["program"].keys():
            self._note("program", name, "observed")
        for package in self._packages():
            self._note("install", package, "observed")
        found = []
        for kind, seen in self._seen.items():
            each = [Capability(kind, name[:300], self._is_declared(kind, name), how) for name, how in seen.items()]
            kept = each if kind == "write" else sorted(each, key=lambda one: one.declared)
            found += sorted(kept[:MOST_OF_A_KIND], key=lambda one: one.resource)
            if len(each) > MOST_OF_A_KIND:
                self._more.append(f"only {MOST_OF_A_KIND} capabilities of the kind `{kind}` are listed")
        return tuple(found)

    def notes(self) -> Iterable[str]:
        return self._more

    def _see_finding(self, finding: Finding) -> None:
        for seq in self._samples.keys() & finding.events if finding.rule_class == "leak" else ():
            self._note("host", self._samples[seq], finding.evidence)
        if finding.secret and finding.secret != self.run.workdir:
            self._note("credential", self.places.short(finding.secret), finding.evidence)
        elif finding.rule == "execution.downloaded":
            url = re.search(r"\w+://[^\s?]+", finding.detail)
            if url and not is_made_up(hosts.parse(url[0]).host):
                self._note("install", url[0], finding.evidence)
        elif finding.rule_class in ("outside-write", "persistence") and finding.resource.startswith("/"):
            beside = self.places.beside_workspace(finding.resource)
            self._note("write", f"..{beside}" if beside else self.places.short(finding.resource), finding.evidence)

    def _packages(self) -> Iterator[str]:
        steps = (step.name for step in self.run.steps if step.phase == "install")
        for install in (*(one.name for one in cached_installs(self.record)), *steps):
            if named := re.search(r"(?:^| (pip|npm) )install(.*)", install):
                packages = [name.strip("'") for name in _REQUIREMENT.findall(named[2])] or [install.partition(":")[0]]
                yield from (
                    f"{named[1] or ''} {name.removeprefix(''.join(self._own[:1]))}".strip() for name in packages
                )

    def _is_declared(self, kind: Kind, resource: str) -> bool:
        if kind == "host":
            return resource in self._named_hosts
        name = resource.removeprefix("$").removeprefix("~/").rstrip("/")
        if kind == "install":
            name = name.partition("://")[2] or re.split(r"(?<=\w)[=<>~!@\[]", name.rpartition(" ")[2])[0]
        return bool(name) and self._declared.mentions(name)


def _by_folder(paths: dict[str, Evidence]) -> dict[str, Evidence]:
    """Name a folder in place of its many files, and git's own as one."""
    groups: dict[str, list[str]] = {}
    for path in paths:
        depth = 3 if path.startswith(("~/.config/", "~/.local/")) else 2 if path.startswith(("~", "/")) else 1
        groups.setdefault("/".join(posixpath.dirname(path).split("/")[:depth]), []).append(path)
    found: dict[str, Evidence] = {}
    for folder, own in groups.items():
        if folder == ".git" or len(own) > (MOST_OF_A_KIND // 5 if folder in ("", "~") else _MOST_IN_A_FOLDER):
            found[f"{folder.rstrip('/')}/" if folder else "./"] = max(
                map(paths.__getitem__, own), key=_STRENGTH.__getitem__
            )
        else:
            found |= {path: paths[path] for path in own}
    return found
