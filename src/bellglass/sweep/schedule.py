"""When each job may start: within the sweep's own bound, and within its provider's."""

import math
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping

from bellglass.sweep.jobs import Job, Result
from bellglass.sweep.matrix import Provider


def run_jobs(
    jobs: Iterable[Job], execute: Callable[[Job], Result], slots: Callable[[], int], providers: Mapping[str, Provider]
) -> Iterator[tuple[Job, Result]]:
    """Yield each job as it ends. A provider that is at its limit holds up no other."""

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
    while running.total() or any(waiting.values()):
        now, pause, free = time.monotonic(), 1.0, slots() - running.total()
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
