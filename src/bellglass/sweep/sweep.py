"""Running the jobs of a sweep that are not yet done."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

from bellglass.agents.registry import find
from bellglass.record.record import Record
from bellglass.subjects.agent.run import plan_agent
from bellglass.sweep import worker
from bellglass.sweep.freshness import outdated
from bellglass.sweep.jobs import Job, Result, plan_jobs
from bellglass.sweep.ledger import Ledger
from bellglass.sweep.matrix import Sweep
from bellglass.sweep.results import Row, remove_tables
from bellglass.sweep.schedule import run_jobs

Progress = Callable[[int, int, str], None]
"""Gets how many runs are done, how many there are, and a line about the last one."""


def run_sweep(sweep: Sweep, out: Path, jobs: int | None, scheduler: str | None, progress: Progress) -> list[Row]:
    """Return a row for each cell of the matrix. Running it again with the same `out` goes on where it stopped."""
    planned = plan_jobs(sweep, out)
    with ExitStack() as stack:
        execute: Callable[[Job, Path], Result] = worker.execute
        capacity: Callable[[], int] = _cores
        if scheduler:
            from bellglass.sweep.cluster import Cluster

            cluster = stack.enter_context(closing(Cluster(scheduler)))
            execute, capacity = cluster.execute, cluster.threads
        else:
            _check_agents(planned)
        ledger = stack.enter_context(closing(Ledger(out)))
        distinct: dict[str, Job] = {}
        for job in planned:
            distinct.setdefault(job.key, job)
        repeated: set[str] = set()

        def is_current(job: Job, record: Record) -> bool:
            if why := outdated(job, record, ran_here=not scheduler):
                repeated.add(job.key)
                progress(0, len(distinct), f"{job.subject.name} runs again: {why}")
            return not why

        remove_tables(out)
        ledger.begin(distinct.values(), is_current)
        results = {key: ledger.result_of(job) for key, job in distinct.items() if ledger.record_of(job)}
        progress(len(results), len(distinct), f"{len(results)} of {len(distinct)} runs are already done")
        # What has never run comes first, so that a sweep that is often interrupted still gets to it.
        pending = sorted(
            (job for key, job in distinct.items() if key not in results), key=lambda job: job.key in repeated
        )
        ended = run_jobs(
            pending, lambda job: execute(job, ledger.place_for(job)), lambda: jobs or capacity() or 1, sweep.providers
        )
        for job, result in ended:
            results[job.key] = ledger.enter(job, result)
            progress(len(results), len(distinct), f"{job.subject.name}: {results[job.key].verdict}")
        return [Row(job, ledger.record_of(job), results[job.key]) for job in planned]


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def _check_agents(jobs: Sequence[Job]) -> None:
    """A missing CLI or key would fail every run alike."""
    for (agent, model), job in {(job.spec.agent, job.spec.model): job for job in jobs}.items():
        if agent and model and not model.startswith("script:"):
            plan_agent(replace(job.spec, prompt="check"))
        elif agent and model:
            find(agent)
