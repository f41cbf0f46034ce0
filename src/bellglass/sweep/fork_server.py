"""The process behind `Workers`: it forks a worker for each piece of work, so that Bellglass is loaded only once.

It has one thread and never sees a subject, so no run leaves anything for the next.
"""

import gc
import os
import pickle
import select
import signal
import struct
import sys
import threading
from itertools import count

from bellglass.descriptors import memfd_create, pidfd_open
from bellglass.record import codec

REPLY = struct.Struct("<iQQ")
"""The worker's exit code, and the lengths of its output and of its errors, which follow."""
_COLD_STARTS = 2
"""Loading everything costs about as much as this many workers' own loading."""


def serve(caller: int) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    ending = [pidfd_open(caller), pidfd_open(os.getpid())]
    if os.getppid() != caller:
        sys.exit(1)
    gc.set_threshold(100_000, 2)
    for number in count():
        try:
            work: bytes = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        if number == _COLD_STARTS:
            from bellglass.sweep.preload import preload

            preload()
        gc.freeze()  # or a worker would copy every page just to collect garbage
        streams = memfd_create("output"), memfd_create("errors")
        if not (worker := os.fork()):
            _work(work, streams, ending)
            return
        _reply(_wait(worker), streams)


def _work(work: bytes, streams: tuple[int, int], ending: list[int]) -> None:
    for target, source in enumerate((os.open(os.devnull, os.O_RDONLY), *streams)):
        os.dup2(source, target)
        os.close(source)
    threading.Thread(target=_end_with, args=[ending], daemon=True).start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    sys.stdout.buffer.write(codec.dumps(pickle.loads(work)()))


def _end_with(processes: list[int]) -> None:
    """The kernel's parent-death signal would not do: it is cleared when the sandbox's files are written as its user."""
    select.select(processes, [], [])
    os.kill(os.getpid(), signal.SIGKILL)


def _wait(worker: int) -> int:
    """Pass on a request to stop. One that comes between workers waits for the next."""
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(worker, number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)  # Until it is reaped, its id is nobody else's.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    return os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])


def _reply(code: int, streams: tuple[int, int]) -> None:
    written = [os.pread(fd, os.fstat(fd).st_size, 0) for fd in streams]
    for fd in streams:
        os.close(fd)
    sys.stdout.buffer.writelines([REPLY.pack(code, *map(len, written)), *written])
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
