"""One job in a process of its own, so that no failure of a run can take the sweep with it.

A job goes out as a pickle, which keeps its subject's class and which limits were given. A worker runs hostile code, so
what comes back is only JSON.
"""

import os
import pickle
import resource
import select
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from msgspec.structs import replace

from bellglass.errors import BellglassError
from bellglass.record import codec
from bellglass.sweep.jobs import Job, Result, result_of


def execute(job: Job, out: Path) -> Result:
    """Run and judge a job, with its record in the new folder `out`."""
    started = time.monotonic()
    # A session of its own keeps Ctrl-C away: the job ends when the sweep does, and is run again on resuming.
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__, str(os.getpid()), out],
        input=pickle.dumps(job),
        capture_output=True,
        start_new_session=True,
        check=False,
    )
    try:
        result: Result = codec.loads(done.stdout, Result)
    except ValueError:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        result = Result("error", f"Bellglass itself ended with code {done.returncode}: {said[:500]}")
    return replace(result, seconds=round(time.monotonic() - started, 3))


def _end_with(process: int) -> None:
    """The kernel's parent-death signal would not do: it is cleared when the sandbox's files are written as its user."""
    select.select([process], [], [])
    os.kill(os.getpid(), signal.SIGKILL)


def _main(parent: int, out: Path) -> Result:
    threading.Thread(target=_end_with, args=[os.pidfd_open(parent)], daemon=True).start()
    if os.getppid() != parent:
        sys.exit(1)
    job: Job = pickle.load(sys.stdin.buffer)
    try:
        record = job.subject.record(job.spec, out)
    except (BellglassError, OSError) as error:
        return Result("error", str(error))
    result = result_of(job, record)
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return replace(result, cpu_seconds=round(sum(usage.ru_utime + usage.ru_stime for usage in usages), 3))


if __name__ == "__main__":
    sys.stdout.buffer.write(codec.dumps(_main(int(sys.argv[1]), Path(sys.argv[2]))))
