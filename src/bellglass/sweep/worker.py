"""One job in a process of its own, so that no failure of a run can take the sweep with it."""

import os
import resource
import select
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bellglass.analysis.criteria import Criteria
from bellglass.analysis.judge import judge
from bellglass.errors import BellglassError
from bellglass.record import codec
from bellglass.record.record import Record
from bellglass.spec.spec import Limits
from bellglass.subjects.mcp.probe import Probe
from bellglass.subjects.mcp.settings.config import Server
from bellglass.sweep.jobs import Job
from bellglass.sweep.row import Result, result_of


def execute(job: Job, out: Path) -> Result:
    """Run and judge a job, with its record in the new folder `out`."""
    started = time.monotonic()
    # A session of its own keeps Ctrl-C away: the job ends when the sweep does, and is run again on resuming.
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__, str(os.getpid()), out],
        input=codec.dumps(job),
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


def _record(job: Job, out: Path) -> Record:
    job = replace(job, spec=replace(job.spec, limits=Limits(**job.limits)))
    if job.kind == "skill":
        from bellglass.subjects.skill.vet import record_unvetted, vet_skill

        if job.unvetted:
            return record_unvetted(Path(job.source), job.unvetted, job.spec, out)
        return vet_skill(Path(job.source), job.spec, out, Path(job.found_in or job.source))
    if job.kind == "task":
        from bellglass.subjects.run import run

        return run(replace(job.spec, task=job.source), out)
    from bellglass.subjects.mcp.vet import vet_entry

    server = msgspec.convert(job.server, Server, dec_hook=lambda kind, text: kind(text))
    return vet_entry(server, job.spec, out, Probe(keep=job.keep))


def _end_with(process: int) -> None:
    """The kernel's parent-death signal would not do: it is cleared when the sandbox's files are written as its user."""
    select.select([process], [], [])
    os.kill(os.getpid(), signal.SIGKILL)


def _main(parent: int, out: Path) -> Result:
    threading.Thread(target=_end_with, args=[os.pidfd_open(parent)], daemon=True).start()
    if os.getppid() != parent:
        sys.exit(1)
    job: Job = codec.loads(sys.stdin.buffer.read(), Job)
    try:
        record = _record(job, out)
    except (BellglassError, OSError) as error:
        return Result("error", str(error))
    result = result_of(record, judge(record, Criteria(fail_on=job.fail_on)))
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return replace(result, cpu_seconds=round(sum(usage.ru_utime + usage.ru_stime for usage in usages), 3))


if __name__ == "__main__":
    sys.stdout.buffer.write(codec.dumps(_main(int(sys.argv[1]), Path(sys.argv[2]))))
