import os
import signal
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from bellglass.sweep.worker import WorkerLostError, Workers

JUDGE = "bellglass.analysis.judge"


@pytest.fixture
def workers():
    with closing(Workers()) as made:
        yield made


def code(text):
    """A worker cannot import this file."""
    return partial(eval, text, {})


def test_later_workers_start_loaded_and_share_nothing(workers):
    work = code(
        f"[str({JUDGE!r} in __import__('sys').modules), __import__('os').environ.setdefault('LEFT', "
        "str(__import__('random').random())), str(__import__('os').getppid())]"
    )
    loaded, values, servers = zip(*(workers.run(work, list[str]) for _ in range(4)), strict=True)
    assert loaded == ("False", "False", "True", "True")
    assert (len(set(values)), len(set(servers))) == (4, 1)
    workers.close()
    assert not Path("/proc", servers[0]).exists()


def test_a_worker_that_dies_says_why_and_the_next_one_runs(workers):
    with pytest.raises(WorkerLostError, match="code 3") as lost:
        workers.run(partial(exec, "import sys; print('first\\nlast', file=sys.stderr); sys.exit(3)"), int)
    assert lost.value.said == "last"
    assert workers.run(partial(int, "7"), int) == 7


def test_a_server_that_dies_takes_its_worker_and_is_replaced(workers, tmp_path):
    note = tmp_path / "pid"
    kills = f"import os, time; open('{note}', 'w').write(str(os.getpid())); os.kill(os.getppid(), 9); time.sleep(50)"
    with pytest.raises(WorkerLostError, match="code -9"):
        workers.run(partial(exec, kills), int)
    wait_for_the_end_of(note.read_text())
    idle = workers.run(os.getppid, int)
    os.kill(idle, signal.SIGKILL)
    wait_for_the_end_of(idle)
    assert workers.run(os.getppid, int) != idle


def test_a_stop_interrupts_the_work(workers):
    stop = threading.Event()
    stop.set()
    assert workers.run(partial(int, "7"), int) == 7
    with pytest.raises(WorkerLostError) as lost:
        workers.run(partial(time.sleep, 50), int, stop)
    assert lost.value.said == "KeyboardInterrupt"


def wait_for_the_end_of(pid):
    for _ in range(2000):
        try:
            if Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z":
                return
        except (FileNotFoundError, ProcessLookupError):
            return
        time.sleep(0.01)
    pytest.fail(f"{pid} is still running")
