"""Running the jobs of a sweep that are not yet done."""

import math
import queue
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from bellglass.agents.registry import find
from bellglass.errors import require_linux
from bellglass.record.record import Record
from bellglass.sweep.cap import NOT_RUN, TokenCap
from bellglass.sweep.cores import cores
from bellglass.sweep.folder import RECORDS, SweepFolder
from bellglass.sweep.freshness import outdated
from bellglass.sweep.jobs import Job, Result, execute_here, plan_jobs
from bellglass.sweep.matrix import Provider, Sweep
from bellglass.sweep.results import Row, remove_tables
from bellglass.sweep.worker import Workers

Progress = Callable[[int, int, str], None]
"""Gets how many runs are done, how many there are, and a line about the last one."""


def check_system(scheduler: str | None) -> None:
    """A Mac can plan runs for a cluster. Planning reads tasks with modules that Windows lacks."""
    if not (scheduler and sys.platform == "darwin"):
        require_linux("Making many runs")


def run_sweep(sweep: Sweep, out: Path, jobs: int | None, scheduler: str | None, progress: Progress) -> list[Row]:
    """Return a row for each cell of the matrix. Running it again with the same `out` goes on where it stopped."""
    check_system(scheduler)
    return run_planned(plan_jobs(sweep, out), sweep.providers, out, jobs, scheduler, progress)


def run_planned(
    planned: Sequence[Job],
    providers: Mapping[str, Provider],
    out: Path,
    jobs: int | None,
    scheduler: str | None,
    progress: Progress,
    *,
    max_tokens: int | None = None,
    retry: Callable[[Job, Record], str] = lambda job, record: "",
) -> list[Row]:
    """`retry` gives a reason to make a run again although nothing has changed."""
    with ExitStack() as stack:
        cluster = None
        if scheduler:
            from bellglass.sweep.cluster import Cluster

            cluster = stack.enter_context(closing(Cluster(scheduler)))
        else:
            _check_agents(planned)
        workers = stack.enter_context(closing(Workers()))
        folder = stack.enter_context(closing(SweepFolder(out)))
        distinct: dict[str, Job] = {}
        for job in planned:
            distinct.setdefault(job.key, job)
        again: set[str] = set()

        def is_current(job: Job, record: Record) -> bool:
            if why := retry(job, record) or outdated(job.subject, job.spec, record, ran_here=not scheduler):
                again.add(job.key)
                progress(0, len(distinct), f"{job.title} runs again: {why}")
            return not why

        def execute(job: Job) -> Result:
            where = cluster.execute if cluster else partial(execute_here, workers)
            return cap.spend(where, job, folder.place_for(job)) if cap else where(job, folder.place_for(job))

        def slots() -> int:
            return jobs or (cluster.threads() if cluster else cores()) or 1

        cap = TokenCap(max_tokens, out / RECORDS) if max_tokens else None
        remove_tables(out)
        folder.begin(distinct.values(), is_current)
        results = {key: folder.result_of(job) for key, job in distinct.items() if folder.record_of(job)}
        progress(len(results), len(distinct), f"{len(results)} of {len(distinct)} runs are already done")
        # What has never run comes first, so that a sweep that is often interrupted still gets to it.
        pending = sorted((job for job in distinct.values() if job.key not in results), key=lambda job: job.key in again)
        for job, result in run_jobs(pending, execute, slots, providers, lambda: bool(cap and cap.is_reached)):
            results[job.key] = folder.enter(job, result)
            progress(len(results), len(distinct), f"{job.title}: {results[job.key].verdict}")
        results = dict.fromkeys(distinct, NOT_RUN) | results
        folder.explain((job, results[key].reason) for key, job in distinct.items() if not folder.record_of(job))
        return [Row(job, folder.record_of(job), results[job.key]) for job in planned]


def run_jobs(
    jobs: Iterable[Job],
    execute: Callable[[Job], Result],
    slots: Callable[[], int],
    providers: Mapping[str, Provider],
    stop: Callable[[], bool] = lambda: False,
) -> Iterator[tuple[Job, Result]]:
    """Start each job within the sweep's bound and its provider's, and yield it as it ends.

    A provider that is at its limit holds up no other. Once `stop` is true, no more jobs start.
    """

    def work(job: Job) -> None:
        try:
            ended.put((job, execute(job)))
        except Exception as error:
            ended.put((job, Result("error", f"{type(error).__name__}: {error}")))

    waiting: dict[str, deque[Job]] = {}
    for job in jobs:
        waiting.setdefault(job.provider, deque()).append(job)
    ended: queue.SimpleQueue[tuple[Job, Result]] = queue.SimpleQueue()
    running: Counter[str] = Counter()
    opens = dict.fromkeys(waiting, 0.0)
    while running.total() or (any(waiting.values()) and not stop()):
        now, pause, free = time.monotonic(), 1.0, 0 if stop() else slots() - running.total()
        for name in sorted(waiting, key=opens.__getitem__):
            limits = providers.get(name, Provider())
            while waiting[name] and free > 0 and running[name] < (limits.concurrent_runs or math.inf):
                if now < opens[name]:
                    pause = min(pause, opens[name] - now)
                    break
                opens[name] = now + 60 / (limits.runs_per_minute or math.inf)
                running[name] += 1
                free -= 1
                threading.Thread(target=work, args=[waiting[name].popleft()], daemon=True).start()
        try:
            job, result = ended.get(timeout=pause)
        except queue.Empty:
            continue
        running[job.provider] -= 1
        yield job, result


def _check_agents(jobs: Sequence[Job]) -> None:
    """A missing CLI or key would fail every run alike."""
    from bellglass.subjects.agent.run import plan_agent  # It needs Linux.

    for (agent, model), job in {(job.spec.agent, job.spec.model): job for job in jobs}.items():
        if agent and model and not model.startswith("script:"):
            plan_agent(replace(job.spec, prompt="check"))
        elif agent and model:
            find(agent)
