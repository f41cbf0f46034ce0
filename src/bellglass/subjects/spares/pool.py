"""The jobs that spare sandboxes may do, and the threads that do them."""

import shutil
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import Generic, Literal, TypeVar

from bellglass.errors import BellglassError
from bellglass.runner.session import Session
from bellglass.runner.spare import Made, Spare
from bellglass.sandbox.protocol import Node
from bellglass.subjects.budget import Budget
from bellglass.subjects.spares.copying import can_have_spares, first_copy, furnish
from bellglass.subjects.stage import Stage

T = TypeVar("T")

AFTER_SECONDS = 1.5
"""Most vets end sooner than a spare would pay for its start."""
_JOBS_EACH = 4
_MOST_SPARES = 7


@dataclass(eq=False)
class _Job(Generic[T]):
    work: Callable[[Stage], T | None]
    state: Literal["waiting", "running", "done"] = "waiting"
    made: Made | None = None
    result: T | None = None
    left_trace: bool = True


class Spares(Generic[T]):
    """Only the session's own thread may call it."""

    def __init__(self, session: Session, stage: Stage, budget: Budget, most: int) -> None:
        self._session, self._stage, self._budget = session, stage, budget
        self._room = min(most, _MOST_SPARES) if can_have_spares(session) else 0
        self._folder = session.raw / "spares"
        self._jobs: dict[Hashable, _Job[T]] = {}
        self._threads: list[threading.Thread] = []
        self._first: Sequence[Node] | None = None
        self._change = threading.Condition()
        self._closing = False
        self._errors: list[BaseException] = []

    def offer(self, key: Hashable, work: Callable[[Stage], T | None]) -> None:
        """`work` may be called on another thread, with a stage that has only the first files. It may decline."""
        if self._room or self._threads:
            with self._change:
                self._jobs.setdefault(key, _Job(work))
                self._change.notify_all()

    def withdraw(self, key: Hashable) -> None:
        """Take an offer back, unless a spare has begun it."""
        with self._change:
            if (job := self._jobs.get(key)) and job.state == "waiting":
                del self._jobs[key]

    def take(self, key: Hashable, *, in_order: bool) -> tuple[T, int] | None:
        """Return a job's result and what was added to its steps' numbers, or nothing if it has to be run here.

        A run `in_order` is for what passes from one step to the next. So neither sandbox may hold a trace.
        """
        self.withdraw(key)
        if not (job := self._jobs.get(key)) or (in_order and not self._stage.is_untouched()):
            return None
        with self._change:
            self._change.wait_for(lambda: job.state == "done")
        if self._errors:
            raise self._errors.pop()
        if in_order and job.left_trace:
            return None
        with self._change:
            del self._jobs[key]
        return self._adopt(job)

    def grow(self) -> None:
        """Open one more spare, if there is work for it."""
        if not self._room or self._budget.spent < AFTER_SECONDS:
            return
        with self._change:
            waiting = sum(job.state == "waiting" for job in self._jobs.values())
        if waiting < _JOBS_EACH * (len(self._threads) + 1):
            return
        self._first = self._first or first_copy(self._stage)
        self._room = self._room - 1 if self._first else 0
        if self._first:
            self._session.note_inputs()
            self._threads.append(threading.Thread(target=self._serve, args=(self._first, len(self._threads))))
            self._threads[-1].start()

    def close(self) -> list[tuple[T, int]]:
        """Wait for the spares to end. Adopt the jobs that nothing took, and return them as `take` does."""
        with self._change:
            self._closing = True
            self._change.notify_all()
        for thread in self._threads:
            thread.join()
        untaken = [taken for job in self._jobs.values() if (taken := self._adopt(job))]
        if self._threads:
            shutil.rmtree(self._folder, ignore_errors=True)
        for error in self._errors:
            raise error
        return untaken

    def _adopt(self, job: _Job[T]) -> tuple[T, int] | None:
        shift = self._session.adopt(job.made) if job.made else 0
        return None if job.result is None else (job.result, shift)

    def _serve(self, first: Sequence[Node], number: int) -> None:
        try:
            with ExitStack() as stack:
                try:
                    spare = Spare(self._session)
                    stack.enter_context(spare.running(self._folder / str(number)))
                    stage = furnish(spare, self._stage, first)
                except (BellglassError, OSError) as error:
                    self._session.notes.append(f"A spare sandbox could not start, so the vet took longer: {error}")
                    return
                # After a change to its packages, its files are no longer the first ones.
                while stage.packages_are_whole() and (job := self._next()):
                    self._work(job, spare, stage)
                stage.refresh()
                stage.check_packages()
        except BaseException as error:
            self._errors.append(error)

    def _next(self) -> _Job[T] | None:
        """Leave the first one to the main sandbox, which would otherwise only ever wait."""
        with self._change:
            while not (self._closing or self._errors):
                waiting = (job for job in self._jobs.values() if job.state == "waiting")
                if job := next(islice(waiting, 1, None), None):
                    job.state = "running"
                    return job
                self._change.wait()
        return None

    def _work(self, job: _Job[T], spare: Spare, stage: Stage) -> None:
        began = time.monotonic()
        try:
            stage.clear()
            job.result = job.work(stage)
            self._budget.note_spare_time(time.monotonic() - began)
            job.left_trace = not stage.is_untouched()
        except BaseException as error:
            self._errors.append(error)
        try:
            job.made = spare.hand_over()
        finally:
            with self._change:
                job.state = "done"
                self._change.notify_all()
