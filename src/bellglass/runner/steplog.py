"""The commands of a run: how each ended, and which part of the output is its own."""

from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from bellglass.record.record import Record
from bellglass.record.run import Ending, StepResult
from bellglass.runner.step import Step
from bellglass.sandbox.protocol import Exit


class Stream:
    """Unbuffered, so that a kill loses nothing, and a full disk fails the write itself and not a later close."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._file = stack.enter_context(path.open("xb", buffering=0))
        self.size = 0

    def write(self, data: bytes) -> None:
        while data:
            written = self._file.write(data)
            self.size += written
            data = data[written:]


class StepLog:
    def __init__(self, steps: list[StepResult], raw: Path, stack: ExitStack) -> None:
        """Results are added to `steps`. `stack` closes the files."""
        self._steps = steps
        self.stdout = Stream(raw / "stdout", stack)
        self.stderr = Stream(raw / "stderr", stack)

    def begin(self, step: Step, cwd: str, now: float) -> None:
        begun = StepResult(step.name, step.phase, tuple(step.argv), "unknown", must_succeed=step.must_succeed, cwd=cwd)
        self._steps.append(replace(begun, started=now, stdout=(self.stdout.size,) * 2, stderr=(self.stderr.size,) * 2))

    def finish(self, number: int, ending: Exit, now: float) -> StepResult:
        begun = self._steps[number]
        self._steps[number] = replace(
            begun,
            ending=ending.ending,
            exit_code=ending.code,
            limit=ending.limit,
            survivors=ending.survivors,
            ended=now,
            stdout=(begun.stdout[0], self.stdout.size),
            stderr=(begun.stderr[0], self.stderr.size),
        )
        return self._steps[number]

    def copy(self, step: StepResult, source: Record) -> None:
        """Add a step that has ended elsewhere, with its output."""
        places = {}
        for name, stream, (start, end) in (("stdout", self.stdout, step.stdout), ("stderr", self.stderr, step.stderr)):
            places[name] = stream.size, stream.size + end - start
            for chunk in source.read(f"raw/{name}", ((start, end - start),)):
                stream.write(chunk)
        self._steps.append(replace(step, **places))

    def ending(self) -> Ending:
        """Return how the run as a whole ended: as the first step that had to exit and did not."""
        failures = (step.ending for step in self._steps if step.must_succeed and step.ending != "exited")
        return next(failures, "exited" if self._steps else "unstarted")
