"""Judging many records on all cores, in such a way that one that cannot be judged stops no other."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from bellglass.analysis.criteria import Criteria
from bellglass.analysis.judge import Judged, judge_each
from bellglass.analysis.judgement import Judgement
from bellglass.errors import BellglassError, internal_error
from bellglass.record.record import Record
from bellglass.sweep.cores import cores
from bellglass.sweep.worker import WorkerLostError, Workers

RECORDS_A_WORKER = 30
"""Fewer take less time to judge than a worker takes to start."""


def judge_shared(records: Sequence[Record], criteria: Criteria, jobs: int | None = None) -> list[Judged]:
    shares = min(jobs or cores(), cores(), len(records) // RECORDS_A_WORKER)
    if shares < 2:
        return _judge_all_that_can_be(records, criteria)
    works = [partial(_judge_all_that_can_be, records[at::shares], criteria) for at in range(shares)]
    stop = threading.Event()

    def apart(work: partial[list[Judged]]) -> list[Judged] | None:
        try:
            return workers.run(work, list[Judged], stop)
        except WorkerLostError:  # Its share is judged here, where an error of the user's is shown as one.
            return None

    with closing(Workers()) as workers, ThreadPoolExecutor(shares) as pool:
        try:
            others = pool.map(apart, works[1:])
            done = [works[0](), *(found or work() for found, work in zip(others, works[1:], strict=True))]
        finally:
            stop.set()
    return [done[at % shares][at // shares] for at in range(len(records))]


def _judge_all_that_can_be(records: Sequence[Record], criteria: Criteria) -> list[Judged]:
    judged = []
    for record in records:
        try:
            judged += judge_each([record], criteria)
        except BellglassError:
            raise
        except Exception as error:
            reason = f"it could not be judged: {internal_error(error)}. Check it by itself, and report that"
            judged.append((Judgement(verdict="inconclusive", reasons=(reason,), findings=()), frozenset[int]()))
    return judged
