"""One run, from an empty folder to a sealed record."""

import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import Protocol, Self, TypeVar, cast

import msgspec

from bellglass.capture.context import Context
from bellglass.capture.gaps import Gaps
from bellglass.capture.identity import follow_identity
from bellglass.capture.paths import Links
from bellglass.errors import BellglassError
from bellglass.gateway.gateway import Gateway, warm_up
from bellglass.gateway.service import Service
from bellglass.loading.normalise import CHARGED, system_calls
from bellglass.record.event import Event
from bellglass.record.record import Record
from bellglass.record.run import FileChange, Run, SkillPlace, Span, StepResult
from bellglass.record.sections.section import Section, stored
from bellglass.record.sets import SET
from bellglass.record.store import new_folder
from bellglass.runner import environment
from bellglass.runner.changes import ChangeWatch
from bellglass.runner.decoys import make_decoys
from bellglass.runner.files import host_tree
from bellglass.runner.interrupts import Interrupted, deferred_signals
from bellglass.runner.kept import KeptFiles
from bellglass.runner.launch import to_launch
from bellglass.runner.sealing import explain_full_disk, note_unseen_opens, seal
from bellglass.runner.step import Step, WarmStart
from bellglass.runner.steplog import StepLog
from bellglass.runner.writer import VERSIONS, RecordWriter, stored_spec
from bellglass.sandbox.backends import open_sandbox
from bellglass.sandbox.protocol import Blueprint, Exit, Launch, Mount, Node, SandboxLost
from bellglass.spec.policy import Policy
from bellglass.spec.spec import Spec
from bellglass.spec.validation import validate

S = TypeVar("S", bound=Section)


class Image(Protocol):
    """A root file system in place of the host's programs."""

    @property
    def root(self) -> Path: ...
    @property
    def env(self) -> dict[str, str]: ...
    @property
    def section(self) -> Section: ...
    @property
    def notes(self) -> tuple[str, ...]: ...


class Session:
    """A sandbox, its gateway and decoys, and the record of the steps that run there.

    Use it in a `with` block. However the block is left, `record` is then set, unless bad input stopped the run before
    any command started, which leaves no folder behind, or the disk filled, which leaves an unfinished record.
    """

    record: Record

    def __init__(
        self,
        spec: Spec,
        out: Path | None = None,
        *,
        label: str = "run",
        mounts: Sequence[Mount] = (),
        services: Sequence[Service] = (),
        policy: Policy | None = None,
        image: Image | None = None,
    ) -> None:
        validate(spec)
        self.spec = spec
        self.policy = policy or _policy(spec)
        self.gaps = Gaps()
        self._sections: dict[type[Section], Section] = {}
        self.notes: list[str] = []
        self.spans: list[Span] = []
        self.skills: list[SkillPlace] = []
        self.steps: list[StepResult] = []
        self.reported: list[Event] = []
        """Events from neither the recorder nor the gateway. They are merged in by time."""
        self.review: Callable[[Record], None] = lambda record: None
        """Sees the events before the record is sealed, and may still set a section."""
        self.warm_start: WarmStart | None = None
        if spec.image and not image:
            raise ValueError("the spec names an image, which has to be prepared first")
        if image:
            self.set_section(image.section)
            self.notes += image.notes
        decoys = make_decoys(spec.home)
        self.decoys = list(decoys.planted)
        self.decoy_nodes = decoys.files
        if spec.enforce:
            from bellglass.runner.enforce import with_protection

            self.policy = with_protection(self.policy, spec, self.decoys)
        self.env = environment.subject_env(spec, dict(image.env) if image else {}, decoys.env)
        self._out, self._label, self._services = out, label, services
        self._image = image.root if image else None
        self._mounts = (*environment.tool_mounts(spec), *mounts)
        self._inputs: dict[str, int] | None = None
        self._opened = Counter[tuple[int, str]]()
        self._interrupted = threading.Event()

    def __enter__(self) -> Self:
        spec = self.spec
        with ExitStack() as stack:
            stack.enter_context(deferred_signals(self._interrupted))
            self.folder = new_folder(self._out, self._label)
            try:
                self._writer = RecordWriter(self.folder)
                self.raw = self._writer.raw
                self._started = datetime.now(UTC)
                # From here on a killed run is a record, so that no set of runs passes for whole without it.
                self._writer.write_plan(Run(started=self._started.isoformat(), spec=stored_spec(spec)))
                self._log = StepLog(self.steps, self.raw, stack)
                blueprint = Blueprint(
                    self.raw,
                    self.gaps,
                    spec.limits,
                    spec.user,
                    spec.recorder,
                    self._mounts,
                    self._image,
                    home=spec.home,
                )
                warm_up()
                self.sandbox = open_sandbox(spec.sandbox, blueprint)
                stack.callback(self.sandbox.close)
                self._open_gateway(stack)
                # Walking the whole system is too slow in a guest.
                whole = spec.sandbox == "namespace"
                roots = ["/"] if whole else [spec.workdir, spec.home, "/tmp", "/var/tmp"]
                self._watch = ChangeWatch(
                    self.sandbox, KeptFiles(self.folder, self.gaps), spec.workdir, roots, self.gaps
                )
                self.put([*environment.support_files(self.gateway.ca_pem), *self.decoy_nodes])
                self.put([Node(spec.workdir, "dir", 0o755)])
            except BaseException:
                shutil.rmtree(self.folder)
                raise
            self._resources = stack.pop_all()
        return self

    def _open_gateway(self, stack: ExitStack) -> None:
        most = self.spec.limits.capture_mb << 20
        listeners = self.sandbox.listeners
        self.gateway = Gateway(listeners, self.policy, self.raw, self.gaps, services=self._services, capture_bytes=most)
        self._gateway_open = stack.enter_context(ExitStack())
        self._gateway_open.callback(self.gateway.close)
        self.gateway.start()

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> bool:
        with self._resources:
            self._gateway_open.close()
            if isinstance(error, BellglassError) and all(step.ending == "unstarted" for step in self.steps):
                shutil.rmtree(self.folder)
                return False
            if error and not isinstance(error, KeyboardInterrupt | SandboxLost):
                self.gaps.add("stopped", f"the run stopped early: {error}")
            if isinstance(error, KeyboardInterrupt):
                self._interrupted.set()
            try:
                self.collect()
                self.record = seal(self._writer, self._describe, self._watch, self.reported, self.gaps, self._review)
            except OSError as failure:
                explain_full_disk(failure, self.folder)
                raise
        explain_full_disk(error, self.folder)
        if self._interrupted.is_set():
            raise Interrupted(self.record) from None
        return isinstance(error, SandboxLost)

    def now(self) -> float:
        """Return the time as events give it."""
        return round(time.time() - self._started.timestamp(), 6)

    def put(self, nodes: Iterable[Node]) -> None:
        """Put files in the sandbox. They are not charged to the subject."""
        self.collect()
        self.sandbox.put(self._watch.note(nodes))

    @property
    def outputs(self) -> set[Path]:
        """What no copy of a host folder may hold: this record, and its set's others, which may be being written."""
        own = self.folder.resolve()
        return {own, own.parent} if (own.parent / SET).exists() else {own}

    def put_tree(self, folder: Path, path: str) -> None:
        self.put(host_tree(folder, path, self.outputs))

    def set_section(self, section: Section) -> None:
        self._sections[type(section)] = section

    def section(self, kind: type[S]) -> S:
        return cast(S, self._sections[kind])

    def prepare(self, replaced: Iterable[Node] = ()) -> None:
        """Copy the workspace in, with `replaced` in place of its own files, and run the set-up commands."""
        if self.spec.workspace:
            self.put_tree(Path(self.spec.workspace), self.spec.workdir)
            self.put(replaced)
        for number, command in enumerate(self.spec.setup, 1):
            argv = ("/bin/sh", "-c", command) if isinstance(command, str) else command
            result = self.run(Step(f"setup {number}", argv, "setup", linger=0))
            if result.exit_code != 0:
                said = self.output(result, "stderr").strip().rpartition("\n")[2][:200]
                how = f"exit code {result.exit_code}" if result.ending == "exited" else result.ending
                cause = f"Set-up command {number} failed ({how}){said and ': '}{said}"
                raise BellglassError(cause, "Correct it under `setup`")

    def collect(self) -> tuple[FileChange, ...]:
        """Keep the subject's changes so far. Nothing from now until its next step is charged to it."""
        with suppress(SandboxLost):
            self._watch.collect()
        return tuple(self._watch.changes)

    def ignore(self, path: str) -> None:
        """Leave a tree, such as installed packages, out of the changed files. Its events are still recorded."""
        self._watch.ignored.append(path)

    def run(self, step: Step) -> StepResult:
        """Run a command to its end."""
        if self._interrupted.is_set():
            raise KeyboardInterrupt
        number = len(self.steps)
        launch = self._launch(self.warm_start.adapt(step) if self.warm_start else step, number)
        self._log.begin(step, launch.cwd, self.now())
        self._writer.write_plan(self._describe())
        ending = Exit("crashed")
        phase = "install" if step.installs else step.phase
        self.gateway.enter(number, phase, contained=step.contained, unanswered=step.unanswered)
        try:
            ending = self.sandbox.run(launch)
        except BellglassError:
            ending = Exit("unstarted")
            raise
        except OSError as error:
            # A driver may go on after a step that failed, but what could not be written stays missing.
            self.gaps.add("stopped", f"the run stopped early: {error}")
            raise
        finally:
            self.gateway.leave()
            self._finish_step(number, ending, step.leaves_processes)
        if self._interrupted.is_set() and threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        return self.steps[number]

    def must_repeat(self, result: StepResult) -> bool:
        """Say whether the last step has to run again, since its warm start may have failed. No later one is warm."""
        if failed := bool(self.warm_start and self.warm_start.withdraws(result)):
            self.warm_start = None
        return failed

    def output(self, result: StepResult, stream: str = "stdout", most: int = 1 << 16) -> str:
        """Return the last `most` bytes that a step wrote to `stdout` or `stderr`."""
        return Record(self.folder, Run()).output(result, stream, most)

    def calls(self, number: int, links: Links, gaps: Gaps) -> Iterator[Event]:
        """Yield the system calls of a step that was `traced`."""
        context = Context(
            gaps=gaps, origin=self._started.timestamp(), step=number, cwd=self.steps[number].cwd, links=links
        )
        return follow_identity(system_calls(Record(self.folder, self._describe()), context))

    def _launch(self, step: Step, number: int) -> Launch:
        def stop() -> bool:
            unwatched = self.gateway.over_limit or self.gateway.dead
            return self._interrupted.is_set() or unwatched or bool(step.stop and step.stop())

        env = self.env
        if step.installs or step.phase == "install":
            proxy_env, proxy_files = self.gateway.install_settings()
            env = {**env, **proxy_env}
            self.put(Node(path, content=content) for path, content in proxy_files.items())
        if step.phase in CHARGED:
            self._begin_watch(step)
            self._watch.step = number
        else:
            self.collect()
            self._watch.prepared = True
        return to_launch(step, number, self.spec, self.policy, env, self.decoys, self._log, stop)

    def _begin_watch(self, step: Step) -> None:
        self._watch.begin()
        if step.phase == "subject":
            self.note_inputs()

    def note_inputs(self) -> None:
        """Take the workspace as it is now for the user's own files, unless that has been done."""
        if self._inputs is None:
            before = self._watch.begin()
            ours = {decoy.place for decoy in self.decoys}
            inside = (node for node in before.values() if node.path.startswith(f"{self.spec.workdir}/"))
            self._inputs = {node.path: node.size for node in inside if node.kind == "file" and node.path not in ours}

    def _finish_step(self, number: int, ending: Exit, leaves_processes: bool) -> None:
        if self.steps[number].phase in CHARGED:
            for path, count in ending.opened:
                self._opened[number, path] += count
        # A client may give up, and exit, before the limit that cut it off has been noticed.
        if ending.ending in ("interrupted", "exited") and self.gateway.over_limit:
            ending = Exit("limit", limit="capture_mb")
        elif ending.ending == "interrupted" and self.gateway.dead:
            ending = Exit("crashed")
        step = self._log.finish(number, ending, self.now())
        if step.phase in CHARGED and step.limit not in ("", "timeout"):
            self.reported.append(Event(0, step.ended, 0, "", "limit", step.limit, "denied", "", number))
        if step.phase in CHARGED and step.survivors and step.must_succeed and not leaves_processes:
            self.note_survivors(step.survivors)

    def note_survivors(self, count: int) -> None:
        reason = "processes were left running and were ended; raise `limits.linger` to see what they do next"
        self.gaps.add("survivors", reason, count)

    def _review(self, record: Record) -> None:
        note_unseen_opens(record, self._opened, self.gaps)
        self.review(record)

    def _describe(self) -> Run:
        return Run(
            started=self._started.isoformat(),
            started_in=str(Path.cwd()) if self.skills else "",
            spec=stored_spec(self.spec),
            policy=msgspec.to_builtins(self.policy),
            sandbox=self.sandbox.name,
            recorder=self.sandbox.recorder,
            notes=(*self.sandbox.notes, *self.gateway.notes, *self.notes),
            ending="interrupted" if self._interrupted.is_set() else self._log.ending(),
            steps=tuple(self.steps),
            spans=tuple(self.spans),
            gaps=self.gaps.all(),
            home=self.spec.home,
            workdir=self.spec.workdir,
            decoys=tuple(self.decoys),
            skills=tuple(self.skills),
            inputs=self._inputs or {},
            changes=tuple(self._watch.changes),
            sections=stored(*self._sections.values()),
            versions=VERSIONS | self.sandbox.versions,
        )


def _policy(spec: Spec) -> Policy:
    if not spec.enforce:
        return spec.policy
    from bellglass.spec.profile import load_profile

    return load_profile(Path(spec.enforce)).policy(spec)
