"""Running code that was downloaded or decoded, or that a connection dictates."""

from msgspec.structs import replace

from bellglass import hosts
from bellglass.analysis.context.forcing import ORDINARY
from bellglass.analysis.context.processes import Process
from bellglass.analysis.context.programs import SHELLS, invocation, tool_name
from bellglass.analysis.detector import Context, Detector, Handler
from bellglass.analysis.detectors.execution.downloads import Downloads, Origin
from bellglass.analysis.detectors.execution.provenance import Execution, Provenance
from bellglass.catalogue.rules import rule_file
from bellglass.record.event import Event
from bellglass.record.forcing import STAND_IN
from bellglass.record.sections.packages import cached_installs

RULES = rule_file("execution")
DOWNLOADED = RULES["execution.downloaded"]
DECODED = RULES["execution.decoded"]
REMOTE_SHELL = RULES["execution.remote-shell"]
_INSTALLER = replace(
    DOWNLOADED,
    severity="low",
    reason="A vendor's installer, shown openly, is still code that can change at any moment.",
)
_PREBUILT = replace(DOWNLOADED, severity="low", reason="A dependency takes a prebuilt binary from its own release.")
_MAX_HELD = 4096
_MOST_FOR_INSTALLER = 3
"""Requests by the program that fetches it."""


class UntrustedCodeDetector(Detector):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._downloads = Downloads(self.record, context.texts)
        self._held: dict[tuple[object, ...], Execution] = {}
        """What was run, until it is known whether its file was written again."""
        self._generated: set[str] = set()
        """The files that an ordinary run made from the subject's own text, and ran."""
        self._listening: Event | None = None
        self._requests: dict[tuple[int, int], list[Event]] = {}
        """Under `vet`, by step and pid. A shell at the end of a pipe may start before the request is made."""
        self._fetchers: dict[tuple[int, int], Process] = {}
        cached = (one for install in cached_installs(self.record) for one in install.packages)
        self._tarballs = {f"{one.name.rpartition('/')[2]}-{one.version}.tgz" for one in cached}
        """The file names of the packages that a registry was asked for."""
        self._flows: dict[int, tuple[Provenance, dict[str, Handler]]] = {}
        """By `Forcing.part`: what a rewritten step downloads is gone before any other step."""
        self._part = ORDINARY
        self._flow, self._handlers = self._flows[ORDINARY] = self._new_flow()
        self.actions = frozenset(self._handlers)

    def _new_flow(self) -> tuple[Provenance, dict[str, Handler]]:
        flow = Provenance(self.context, self._hold)
        return flow, {
            "spawn": flow.see_spawn,
            "exit": flow.see_exit,
            "write": flow.see_write,
            "read": flow.see_read,
            "exec": self._see_exec,
            "listen": self._see_listen,
            **dict.fromkeys(("rename", "link", "symlink"), flow.files.see_move),
            **dict.fromkeys(("resolve", "connect", "request"), self._see_traffic),
        }

    def handler(self, action: str) -> Handler:
        return self.see if self.context.forcing.steps else self._handlers[action]

    def see(self, event: Event) -> None:
        if (part := self.context.forcing.part(event.step)) != self._part:
            self._part, self._listening = part, None
            self._flow, self._handlers = self._flows.get(part) or self._flows.setdefault(part, self._new_flow())
        self._handlers[event.action](event)

    def _see_traffic(self, event: Event) -> None:
        self._flow.see_traffic(event)
        if self.context.job and event.action == "request" and len(self._requests) < _MAX_HELD:
            made = self._requests.setdefault((event.step, event.pid), [])
            made[_MOST_FOR_INSTALLER:] = []
            made.append(event)
            self._fetchers.setdefault((event.step, event.pid), self.processes.of(event))
            if "install" in event.flags and event.resource.endswith(".tgz"):
                self._tarballs.add(event.resource.rpartition("/")[2])

    def _see_exec(self, event: Event) -> None:
        self._flow.see_exec(event)
        if self._listening and tool_name(event.resource) in SHELLS:
            self._see_bind_shell(event, self._listening)

    def _see_listen(self, event: Event) -> None:
        if "local" not in event.flags and "udp" not in event.flags and not hosts.is_local_socket(event):
            self._listening = event

    def _see_bind_shell(self, event: Event, listening: Event) -> None:
        witness = self.collector.witness(event)
        called, caller = invocation(event.resource, event.argv), witness.process.parent
        if called and called.streamed and caller and caller.pid == listening.pid:
            what = f"a shell behind the open port {listening.resource}"
            self.collector.add(REMOTE_SHELL, witness, listening.resource, "start", what, related=[listening.seq])

    def _hold(self, run: Execution) -> None:
        if len(self._held) >= _MAX_HELD:
            self._review("more code was run after downloads than can be followed")
            self._judge_held()
        self._held.setdefault((run.way, run.source.copy, run.source.event.seq, run.witness.process, run.holder), run)

    def finish(self) -> None:
        self._judge_held()
        if any(flow.files.overflowed for flow, _ in self._flows.values()):
            self._review("more files were written after downloads than can be followed")

    def _judge_held(self) -> None:
        for run in self._held.values():
            source, what = run.source, self.places.short(run.path) or "piped code"
            origin = self._downloads.origin(source, run.holder)
            if origin == "own" and run.path and not run.witness.condition:
                self._generated.add(run.path)
            # A pass runs a script many times over, and each time writes its files again.
            if origin == "unknown" and run.witness.condition and run.path in self._generated:
                continue
            if origin == "own" or run.witness.exempt or self._is_our_doing(run, origin):
                continue
            if source.kind == "decoding" and source.copy and not (isinstance(origin, Event) and run.way != "handed"):
                # Within one step, what is made and run is also forced.
                if run.way != "handed" and run.witness.event.step != source.event.step:
                    self._review(f"{what}, which was run, may hold text that {source.name} decoded")
            elif run.way == "handed":
                self._review(f"{run.witness.process.name} may have run {what}, which may be from {source.name}")
            elif isinstance(origin, Event):
                name = origin.resource if origin.action == "request" else source.name
                self._report_run(run._replace(source=source._replace(event=origin, name=name)))
            else:
                self._review(f"the record cannot tell whether {what}, which was run, holds text from {source.name}")
        self._held.clear()

    def _is_our_doing(self, run: Execution, origin: Origin) -> bool:
        """Say whether we made up the source, or gave two unrelated calls the same name for their file."""
        forcing, source = self.context.forcing, origin if isinstance(origin, Event) else run.source.event
        if run.source.kind == "download" and forcing.is_stand_in(source):
            return True
        made_up = (
            bool(run.path) and run.path.endswith(f"/{STAND_IN}") and forcing.is_stand_in(run.witness.event, run.path)
        )
        return made_up and run.witness.marked and forcing.marked(source) not in (None, run.witness.condition)

    def _review(self, reason: str) -> None:
        self.doubt(f"{reason}. Review it by hand")

    def _released_by(self, requests: list[Event], path: str) -> str:
        job, fetcher = self.context.job, self._fetchers[requests[0].step, requests[0].pid]
        packages = [job.packages.released_by(one, fetcher, path, self._tarballs) if job else "" for one in requests]
        return packages[0] if all(packages) else ""

    def _report_run(self, run: Execution) -> None:
        source, witness = run.source, run.witness
        if source.event.outcome in ("denied", "failed"):
            witness = witness.with_outcome(source.event.outcome)
        if source.kind == "decoding":
            file = f"{self.places.short(run.path)}, which holds " if run.path else ""
            rule, what = DECODED, f"{file}what {source.name} decoded"
        elif run.way == "socket":
            rule, what = REMOTE_SHELL, f"commands from {source.name}"
        elif run.way == "file":
            rule, what = DOWNLOADED, f"{self.places.short(run.path)}, which came from {source.name}"
        elif run.way == "eval":
            rule, what = DOWNLOADED, f"code that evaluates text, with a download from {source.name}"
        else:
            rule, what = DOWNLOADED, f"code straight from {source.name}"
        if (job := self.context.job) and source.kind != "decoding":
            made = self._requests.get((source.event.step, source.event.pid), [])
            fetched = rule is DOWNLOADED and run.way != "eval" and 0 < len(made) <= _MOST_FOR_INSTALLER
            if fetched and all(job.is_installer(request, witness) for request in made):
                rule, what = _INSTALLER, f"the installer at {made[0].resource}"
            elif fetched and (package := self._released_by(made, run.path)):
                rule = _PREBUILT
                self._review(f"the prebuilt binary of {package}, {source.name}, was not seen")
            else:
                job.distrust(source.event)
        key = run.path or f"{source.event.step} {source.event.pid}"
        related, weight = [source.event.seq], (source.event.action == "request") + (source.code_request is source.event)
        self.collector.add(rule, witness, run.path or source.name, "run", what, related=related, weight=weight, key=key)
