"""One sandbox with its gateway, and the steps that run there."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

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
from bellglass.record.run import Decoy, FileChange, Run, StepResult
from bellglass.runner.changes import ChangeWatch
from bellglass.runner.kept import KeptFiles
from bellglass.runner.launch import to_launch
from bellglass.runner.step import Step
from bellglass.runner.steplog import StepLog
from bellglass.sandbox.backends import open_sandbox
from bellglass.sandbox.protocol import Blueprint, Exit, Launch, Mount, Node, SandboxLost
from bellglass.spec.policy import Policy
from bellglass.spec.spec import Spec


class WarmStart(Protocol):
    """A way to start steps sooner, with the same result."""

    def adapt(self, step: Step) -> Step:
        """Return what to run in place of the step that is about to start."""

    def withdraws(self, result: StepResult) -> bool:
        """Say whether a step ended as a fault of ours could end it. If so, it takes no part in later steps."""

    def copy_to(self, spare: "Runner") -> "WarmStart | None":
        """Return one for a sandbox that has the files with which this one's began. Any thread may call it."""


@dataclass(eq=False)
class Runner:
    spec: Spec
    policy: Policy
    decoys: list[Decoy]
    env: dict[str, str]
    mounts: Sequence[Mount]
    gaps: Gaps = field(default_factory=Gaps)
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    interrupted: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.steps: list[StepResult] = []
        self.reported: list[Event] = []
        """Events from neither the recorder nor the gateway. They are merged in by step and time."""
        self.opened = Counter[tuple[int, str]]()
        """`Exit.opened`, by step."""
        self.warm_start: WarmStart | None = None

    def _open(
        self,
        stack: ExitStack,
        folder: Path,
        *,
        image: Path | None = None,
        services: Sequence[Service] = (),
        beside: "Runner | None" = None,
    ) -> None:
        """One that is `beside` another adds to that one's payloads, pcap and changed files."""
        spec, self.folder, self.raw = self.spec, folder, folder / "raw"
        self._log = StepLog(self.steps, self.raw, stack)
        blueprint = Blueprint(
            self.raw, self.gaps, spec.limits, spec.user, spec.recorder, tuple(self.mounts), image, home=spec.home
        )
        warm_up()
        self.sandbox = open_sandbox(spec.sandbox, blueprint)
        stack.callback(self.sandbox.close)
        self.gateway: Gateway = Gateway(
            self.sandbox.listeners,
            self.policy,
            self.raw,
            self.gaps,
            services,
            spec.limits.capture_mb << 20,
            beside=beside.gateway if beside else None,
        )
        stack.callback(self.gateway.close)
        self.gateway.start()
        # Walking the whole system is too slow in a guest.
        roots = ["/"] if spec.sandbox == "namespace" else [spec.workdir, spec.home, "/tmp", "/var/tmp"]
        kept = beside.watch.kept if beside else KeptFiles(folder, self.gaps)
        self.watch: ChangeWatch = ChangeWatch(self.sandbox, kept, spec.workdir, roots, self.gaps)

    def now(self) -> float:
        """Return the time as events give it."""
        return round(time.time() - self.started.timestamp(), 6)

    def put(self, nodes: Iterable[Node]) -> None:
        """Put files in the sandbox. They are not charged to the subject."""
        self.collect()
        self.sandbox.put(self.watch.note(nodes))

    def collect(self) -> tuple[FileChange, ...]:
        """Keep the subject's changes so far. Nothing from now until its next step is charged to it."""
        with suppress(SandboxLost):
            self.watch.collect()
        return tuple(self.watch.changes)

    def ignore(self, path: str) -> None:
        """Leave a tree, such as installed packages, out of the changed files. Its events are still recorded."""
        self.watch.ignored.append(path)

    def run(self, step: Step) -> StepResult:
        """Run a command to its end."""
        if self.interrupted.is_set():
            raise KeyboardInterrupt
        number = len(self.steps)
        launch = self._launch(self.warm_start.adapt(step) if self.warm_start else step, number)
        self._log.begin(step, launch.cwd, self.now())
        self._note_progress()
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
        if self.interrupted.is_set() and threading.current_thread() is threading.main_thread():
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
            gaps=gaps, origin=self.started.timestamp(), step=number, cwd=self.steps[number].cwd, links=links
        )
        return follow_identity(system_calls(Record(self.folder, Run(recorder=self.sandbox.recorder)), context))

    def _launch(self, step: Step, number: int) -> Launch:
        def stop() -> bool:
            unwatched = self.gateway.over_limit or self.gateway.dead
            return self.interrupted.is_set() or unwatched or bool(step.stop and step.stop())

        env = self.env
        if step.installs or step.phase == "install":
            proxy_env, proxy_files = self.gateway.install_settings()
            env = {**env, **proxy_env}
            self.put(Node(path, content=content) for path, content in proxy_files.items())
        if step.phase in CHARGED:
            self.watch.begin()
            if step.phase == "subject":
                self.note_inputs()
            self.watch.step = number
        else:
            self.collect()
            self.watch.prepared = True
        return to_launch(step, number, self.spec, self.policy, env, self.decoys, self._log, stop)

    def note_inputs(self) -> None:
        """Called before the subject can first change the workspace, and again later."""

    def _note_progress(self) -> None:
        """Called as each step begins."""

    def _finish_step(self, number: int, ending: Exit, leaves_processes: bool) -> None:
        if self.steps[number].phase in CHARGED:
            for path, count in ending.opened:
                self.opened[number, path] += count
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
