from bellglass.analysis.context.processes import MAX_DEPTH, Processes
from tests.records import event


def after(*events):
    processes = Processes()
    for one in events:
        processes.see(one)
    return processes


def test_ancestry_runs_through_forks_and_execs_and_outlives_an_exit():
    processes = after(
        event("exec", "/usr/bin/bash", argv=("bash", "job.sh")),
        event("spawn", "/usr/bin/bash", child=8),
        event("exec", "/bin/missing", "failed", pid=8, argv=("missing",)),
        event("exec", "/usr/bin/cat", pid=8, argv=("cat", "a b")),
        event("exit", "/usr/bin/cat", pid=8),
    )
    assert processes.of(event("request", "x", pid=8)).ancestry() == ("bash job.sh", "cat 'a b'")
    assert processes.live == 1


def test_a_pid_used_again_in_a_later_step_has_no_old_parent():
    processes = after(event("exec", "/bin/a", argv=("a",)), event("exec", "/bin/b", argv=("b",), step=1))
    assert processes.of(event("read", "x", step=1)).ancestry() == ("b",)


def test_an_endless_chain_of_execs_keeps_its_start_and_its_end():
    processes = after(*(event("exec", "/bin/sh", argv=(str(number),)) for number in range(1000)))
    ancestry = processes.of(event("read", "x")).ancestry()
    assert (ancestry[0], ancestry[-1], len(ancestry)) == ("0", "999", MAX_DEPTH + 1)
