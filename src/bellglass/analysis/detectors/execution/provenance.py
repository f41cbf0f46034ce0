"""Following downloaded bytes through files and pipes to whatever runs them.

The record holds no pipes. They are inferred: a shell starts the commands of a pipeline one after another, each while
the one before it is still alive.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from bellglass import hosts
from bellglass.analysis.collector import Witness
from bellglass.analysis.context.places import leaves_sandbox
from bellglass.analysis.context.processes import Process
from bellglass.analysis.context.programs import CODE_SUFFIXES, SHELLS, Invocation, absolute, invocation, tool_name
from bellglass.analysis.detector import Context
from bellglass.analysis.detectors.execution.copies import MOST_REQUESTS, Copies, Source
from bellglass.analysis.detectors.execution.file_use import CARRIERS, READERS, use_of
from bellglass.record.event import Event
from bellglass.record.forcing import STATE

_MAX_PROCESSES = 1 << 16
_MAX_DEPTH = 64
_TAKE_INPUT = CARRIERS | SHELLS
_ONLY_COPY = CARRIERS | {"curl", "wget", "git"}
_NOT_DOWNLOADS = frozenset({"model", "install", "udp"})
# The sinkhole answers `{}`, and the sandbox has a program of that name. A shell that evaluates the answer runs it.
_SINKHOLE_ANSWER = "/{}"
# What `vet` provides in place of a missing program opens nothing, so only its command line tells.
_STAND_INS = "/.stand-ins/"
_WRAPPERS = frozenset({"sudo", "doas", "su", "timeout", "setsid", "time", "xargs", "env", "nice", "nohup"})


class Execution(NamedTuple):
    """Bytes being run that may be untrusted."""

    source: Source
    witness: Witness
    way: Literal["file", "handed", "pipe", "socket", "eval"]
    """A file is `handed` to a program that may or may not run it."""
    path: str = ""
    holder: Process | None = None
    """A process that had the bytes, if it may have piped others instead."""


@dataclass(slots=True, eq=False)
class _Pipeline:
    """The first source in it, and the last interpreter and file that took input, each with its place in line."""

    source: tuple[int, Source] | None = None
    runner: tuple[int, Witness] | None = None
    stranger: tuple[int, Witness] | None = None
    """A program that we do not know, with nothing to work on but its input."""
    file: tuple[int, str, Process] | None = None


@dataclass(slots=True, eq=False)
class _Node:
    """One process."""

    parent: "_Node | None" = None
    pipeline: _Pipeline | None = None
    place: int = 0
    depth: int = 0
    alive: bool = True
    last_child: "_Node | None" = None
    source: Source | None = None
    """What it has itself downloaded, decoded or taken in."""
    opened: str = ""
    """The file that it, or its shell on its behalf, last opened to write."""
    inherited: bool = False
    """Its shell opened that file, and may have done so for itself."""
    redirect: Source | None = None
    """What its shell last opened to read, and may have made its input."""
    redirected_by: Process | None = None
    """That shell, unless it had already forked for this process."""
    held: Source | None = None
    """The download that it last read as data. Only the content tells whether a file that it writes is a copy."""
    idle: bool = False
    """A subshell of rewritten code that has done nothing yet. It waits for a command that it would have become."""


class Provenance:
    """Show each event to the method for its action. It calls `ran` for each run that it sees."""

    def __init__(self, context: Context, ran: Callable[[Execution], None]) -> None:
        self._processes, self._places, self._attribution = context.processes, context.places, context.attribution
        self._managers, self._texts, self._witness = context.managers, context.texts, context.collector.witness
        self._nodes: dict[int, _Node] = {}
        self._last_download: Source | None = None
        self.files = Copies()
        self._ran, self._forcing = ran, context.forcing
        self._is_vet = context.job is not None

    def _node(self, pid: int) -> _Node:
        return self._nodes.get(pid) or self._nodes.setdefault(pid, _Node())

    def see_spawn(self, event: Event) -> None:
        if event.outcome != "succeeded":
            return
        if len(self._nodes) >= _MAX_PROCESSES:
            self._nodes.clear()
        parent = self._node(event.pid)
        before = parent.last_child
        # A decoder can be done before its shell has started the next command of the pipeline.
        decoded = before and before.source and before.source.kind == "decoding" and not before.opened
        pipeline = before.pipeline if before and (before.alive or decoded) else _Pipeline()
        above = parent if parent.depth < _MAX_DEPTH else parent.parent
        child = _Node(above, pipeline, event.seq, min(parent.depth + 1, _MAX_DEPTH))
        if parent.idle and tool_name(event.program) in SHELLS:
            child.pipeline, child.place = parent.pipeline, parent.place
        parent.idle, child.idle = False, event.step in self._forcing.steps
        # dash opens the files of a redirection itself, just before it starts the command.
        child.opened, child.redirect, parent.redirect = parent.opened, parent.redirect, None
        child.inherited, child.redirected_by = True, self._processes.of(event) if child.redirect else None
        if not parent.source:
            parent.opened = ""
        parent.last_child = self._nodes[event.child] = child

    def see_exit(self, event: Event) -> None:
        if node := self._nodes.pop(event.pid, None):
            node.alive, node.last_child = False, None

    def see_traffic(self, event: Event) -> None:
        if not event.pid or not _NOT_DOWNLOADS.isdisjoint(event.flags) or not leaves_sandbox(event):
            return
        node = self._node(event.pid)
        known = node.source if node.source and node.source.kind == "download" else None
        if known and event.action != "request" and (known.requests or event.action == "resolve"):
            return
        witness = self._witness(event)
        # A manager's work is to fetch and run what a registry holds, and not whatever URL it is given.
        if witness.exempt or (self._managers.name(witness.process) and not _names_package(witness.process, event)):
            return
        if self._attribution.is_agent(event):
            return  # It writes its own scripts all the time, whatever it has fetched.
        name = event.resource if event.action == "request" else hosts.of(event).host
        source = Source("download", event, name, known.requests[:MOST_REQUESTS] if known else ())
        self._take(node, source, witness.process)
        if event.action == "request":
            self._last_download = source
            if (not source.earlier or source.code_request is event) and self._evaluates(witness):
                self._ran(Execution(source, witness, "eval"))
            elif source.code_request is event and (shell := self._sourcing(witness)):
                self._ran(Execution(source, witness._replace(process=shell), "pipe"))
        if witness.process.name.startswith("git-remote-"):
            # The helper fetches, and the git above it writes the files.
            for above in list(_upwards(node))[1:3]:
                above.source = source

    def _evaluates(self, witness: Witness) -> bool:
        """A rewritten block or module is on no command line, and only the mark leads to its text."""
        code = self._forcing.code(witness.condition) if witness.marked else None
        return self._texts.evaluates(witness.process, code)

    def _sourcing(self, witness: Witness) -> Process | None:
        """Return a shell that runs a download as its own text. The sinkhole's empty script leaves no sign of that."""
        shell = witness.process.parent
        if shell is None or tool_name(shell.program) not in SHELLS:
            return None
        code = self._forcing.code(witness.condition) if witness.marked else None
        return shell if self._texts.sources(shell, witness.event.resource, code) else None

    def _take(self, node: _Node, source: Source, process: Process) -> None:
        """Let untrusted bytes into a process, and so into its files and the pipelines that it is part of."""
        node.source = source
        if node.opened:
            self.files.mark(node.opened, source, process, not node.inherited and self._only_copies(process))
        for above in _upwards(node):
            line = above.pipeline
            if line and (line.source is None or above.place <= line.source[0]):
                line.source = (above.place, source)
                for reader in (line.runner, line.stranger if source.code_request else None):
                    if reader and reader[0] > above.place:
                        self._ran(Execution(source, reader[1], "pipe"))
                if line.file and line.file[0] > above.place:
                    self.files.mark(line.file[1], source, line.file[2], sure=True)

    def _only_copies(self, process: Process) -> bool:
        return self._places.known_as(process) in _ONLY_COPY

    def see_write(self, event: Event) -> None:
        if event.outcome != "succeeded" or event.resource == "/dev/null":
            return
        if event.resource.startswith(f"{STATE}/") and tool_name(event.program) not in ("curl", "wget"):
            self._node(event.pid).idle = False
            return
        path = event.resource
        if self.files and (known := self.files.get(path) or self.files.get(event.origin)):
            self.files.see_rewrite(event, self._processes.of(event), known)
        if "metadata" in event.flags:
            return
        node = self._node(event.pid)
        node.opened, node.inherited = path, False
        line = node.pipeline
        if source := node.source or node.held:
            process = self._processes.of(event)
            self.files.mark(path, source, process, self._only_copies(process))
        elif line and tool_name(event.program) in _TAKE_INPUT:
            line.file = (node.place, path, self._processes.of(event))
            if line.source and line.source[0] < node.place:
                self.files.mark(path, line.source[1], line.file[2], sure=True)
        elif (
            self._is_vet and path.endswith(CODE_SUFFIXES) and self._texts.decodes(process := self._processes.of(event))
        ):
            self.files.mark(path, Source("decoding", event, process.name), process, sure=False)

    def see_read(self, event: Event) -> None:
        if not self.files or event.outcome != "succeeded":
            return
        if not (source := self.files.get(event.resource) or self.files.get(event.origin)):
            return
        node, process, places = self._node(event.pid), self._processes.of(event), self._places
        is_code = source.code_request is not None and not source.earlier
        use = use_of(event.resource, is_code, process, places, self._texts)
        if use != "reads":
            way: Literal["file", "handed"] = "file" if use == "runs" else "handed"
            self._ran(Execution(source, self._witness(event), way, event.resource))
        elif source.kind == "decoding" and (node.held or not source.is_decoders_output):
            return  # It is only a doubt, and must not take the place of a download.
        elif places.known_as(process) in CARRIERS:
            self._take(node, source, process)
        elif tool_name(event.program) in SHELLS:
            node.redirect, node.redirected_by = source, None
        else:
            node.held = source
            if node.opened and node.opened != event.resource:
                self.files.mark(node.opened, source, process, sure=False)

    def see_exec(self, event: Event) -> None:
        called = invocation(event.resource, event.argv)
        if self._last_download:
            self._see_evaluation(event, called, self._last_download)
        if self.files:
            cwd = self._places.cwd(event)
            script = absolute(called.script, cwd) if called and called.script else ""
            if not called and _STAND_INS in event.resource and tool_name(event.resource) not in READERS:
                script = next((absolute(word, cwd) for word in event.argv[1:] if word.endswith(CODE_SUFFIXES)), "")
            for path in (event.resource, event.origin, script):
                if source := self.files.get(path):
                    self._ran(Execution(source, self._witness(event), "file", path))
        if event.outcome != "succeeded":
            return
        node, process = self._node(event.pid), self._processes.of(event)
        node.idle = False
        if called:
            if called.streamed:
                self._see_runner(node, self._witness(event))
        elif _decodes(event) and not node.source:
            self._take(node, Source("decoding", event, process.name), process)
        elif (tool := self._places.known_as(process)) in CARRIERS:
            if node.redirect:
                self._take(node, node.redirect, process)
        elif tool not in READERS and tool not in _WRAPPERS and all(word.startswith("-") for word in event.argv[1:]):
            self._see_stranger(node, event)

    def _see_stranger(self, node: _Node, event: Event) -> None:
        """Take a program that may be an interpreter. It counts as one if its input was fetched as code."""
        source, line = None if node.redirected_by else node.redirect, node.pipeline
        if line:
            line.stranger = (node.place, self._witness(event))
            source = source or (line.source[1] if line.source and line.source[0] < node.place else None)
        if source and source.code_request:
            self._ran(Execution(source, self._witness(event), "pipe"))

    def _see_evaluation(self, event: Event, called: Invocation | None, source: Source) -> None:
        """Notice a download that went through a shell's variable or substitution, by its content."""
        if event.resource.endswith(_SINKHOLE_ANSWER) and source.event.contained:
            witness = self._witness(event)
            shell = witness.process.parent or witness.process
            started = invocation(shell.program, shell.argv)
            script = absolute(started.script, shell.cwd) if started else shell.program
            # This is the content that shows a file to have held the answer, whatever became of it.
            if (held := self.files.get(script)) and source.event.seq < shell.seq:
                run = Execution(held._replace(copy=None, earlier=()), witness._replace(process=shell), "file", script)
            else:
                run = Execution(source._replace(earlier=()), witness._replace(process=shell), "pipe")
            self._ran(run)
        elif called and called.inline and called.inline.strip() == self._texts.response(source.event):
            self._ran(Execution(source, self._witness(event), "pipe"))

    def _see_runner(self, node: _Node, witness: Witness) -> None:
        """Take an interpreter that reads its code from its input."""
        # A shell that has itself a connection open hands it on as it hands on a redirection.
        source = node.source or (node.parent.source if node.parent else None)
        if source and source.kind == "download":
            if source.requests:
                self._ran(Execution(source, witness, "pipe", holder=witness.process.parent))
            else:
                self._ran(Execution(source, witness, "socket"))
        elif node.redirect:
            self._ran(Execution(node.redirect, witness, "pipe", holder=node.redirected_by))
        # In `sh <(curl …)`, the command that feeds it may be its own child.
        feeder = node.last_child.pipeline if node.last_child and witness.event.argv[-1].startswith("/dev/fd/") else None
        if feeder:
            feeder.runner = (witness.event.seq, witness)
            if feeder.source:
                self._ran(Execution(feeder.source[1], witness, "pipe"))
        caller = witness.process.parent
        wrapped = caller is not None and tool_name(caller.program) in _WRAPPERS and caller.pid != witness.event.pid
        for above in list(_upwards(node))[: 1 + wrapped]:
            if line := above.pipeline:
                line.runner = (above.place, witness)
                if line.source and line.source[0] < above.place:
                    self._ran(Execution(line.source[1], witness, "pipe"))


def _upwards(node: _Node | None) -> Iterator[_Node]:
    while node:
        yield node
        node = node.parent


def _names_package(process: Process, event: Event) -> bool:
    """Say whether a request is for a file that the command line gives by its URL."""
    url = event.resource.partition("?")[0]
    return "." in url.rpartition("/")[2] and event.action == "request" and any(url in word for word in process.argv)


def _decodes(event: Event) -> bool:
    options = {"base": ("-d", "--decode", "-di"), "xxd": ("-r", "-rp"), "openssl": ("-d",)}.get(
        tool_name(event.resource)
    )
    return options is not None and any(argument in options for argument in event.argv)
