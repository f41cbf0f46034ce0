"""A second sandbox of a run, whose steps join the record when the session adopts them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bellglass.record.event import Event
from bellglass.record.run import FileChange, StepResult
from bellglass.runner.runner import Runner


@dataclass(frozen=True)
class Made:
    """Some steps of a spare, under its own numbers."""

    folder: Path
    first: int
    steps: Sequence[StepResult]
    flows: bytes
    changes: Sequence[FileChange]
    reported: Sequence[Event]
    opened: Counter[tuple[int, str]]


class Spare(Runner):
    """It has the recorder, decoys, variables, mounts and certificate authority of `main`, and none of its files yet."""

    def __init__(self, main: Runner) -> None:
        shared = main.gaps, main.started, main.interrupted
        spec = replace(main.spec, recorder=main.sandbox.recorder)  # A record has one kind of log.
        super().__init__(spec, main.policy, main.decoys, dict(main.env), main.mounts, *shared)
        self._main, self._handed = main, 0

    @contextmanager
    def running(self, folder: Path) -> Iterator[None]:
        """`folder` must last until all of its steps are adopted."""
        (folder / "raw").mkdir(parents=True)
        with ExitStack() as stack:
            self._open(stack, folder, beside=self._main)
            self.watch.ignored += self._main.watch.ignored
            self.watch.roots = self._main.watch.roots
            yield

    def hand_over(self) -> Made:
        """Return all that has happened here since the last call."""
        changes, first, self._handed = self.collect(), self._handed, len(self.steps)
        flows = self.gateway.new_flows()
        made = Made(self.folder, first, self.steps[first:], flows, changes, self.reported, self.opened)
        self.watch.changes, self.reported, self.opened = [], [], Counter()
        return made
