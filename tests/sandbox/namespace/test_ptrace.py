import errno
import os
import platform
import subprocess
from pathlib import Path

import pytest

from bellglass.errors import BellglassError
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.sandbox.namespace.recorders import choice
from bellglass.sandbox.namespace.recorders.ptrace import recorder
from bellglass.spec.spec import Spec
from tests.sandbox.conformance import KEY, resources, seen, shell, x86_64
from tests.sandbox.namespace.test_namespace import TracerConformance

pytestmark = x86_64


@pytest.mark.skipif(
    platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm", reason="it is built on Debian 12"
)
def test_the_shipped_program_is_what_its_source_compiles_to(tmp_path):
    built = tmp_path / "built"
    subprocess.run(["make", "-s", "ptrace", f"PTRACE_PROGRAM={built}"], cwd=Path(__file__).parents[3], check=True)
    assert built.read_bytes() == recorder.PROGRAM.read_bytes()


class TestPtrace(TracerConformance):
    recorder = "ptrace"
    program = "bellglass-ptrac"  # The kernel keeps 15 letters of a name.

    @pytest.fixture
    def awkward(self, open_session):
        def run(*names):
            program = Path(__file__).with_name("awkward_processes.py").read_text()
            with open_session() as session:
                steps = [session.run(Step(name, ("python3", "-IS", "-c", program, name))) for name in names]
            record = session.record
            assert [(step.exit_code, record.output(step, "stderr")) for step in steps] == [(0, "")] * len(names)
            assert record.run.gaps == ()
            return record

        return run

    def test_a_process_keeps_its_cores_and_can_be_stopped(self, awkward):
        awkward("cores", "stopping")

    def test_a_rewritten_argument_cannot_hide_what_was_opened(self, awkward):
        record = awkward("rewritten_name")
        assert [event.resource for event in seen(record, "read")].count(KEY) == int(record.output(record.run.steps[0]))

    def test_a_process_killed_at_work_is_no_gap_and_its_last_call_is_kept(self, awkward):
        record = awkward("killed_at_work")
        assert "/workspace/pipe" in resources(record, "write", "unknown")
        born = {event.child for event in seen(record, "spawn")} | {seen(record, "exec")[0].pid}
        assert {event.pid for event in record.events()} <= born

    def test_follows_a_thread_of_a_process_that_is_not_dumpable(self, awkward):
        record = awkward("hidden_thread")
        assert resources(record, "mkdir") == {"/workspace/by-descriptor"}
        assert resources(record, "chmod") == {"/workspace/gone", "/workspace/kept (deleted)"}
        sends = [(event.resource, "udp" in event.flags) for event in seen(record, "connect")]
        assert sends == [(f"127.0.0.1:{port}", True) for port in (7, 8, 9)]
        first, last = seen(record, "exec")
        assert (last.pid, last.resource, last.argv) == (first.pid, "/usr/bin/true", ("from-a-thread",))

    def test_names_a_script_whatever_runs_it(self, open_session):
        line = r"""echo 'void _start(void) { asm("int $0x80" :: "a"(252), "b"(0)); }' > i.c
            gcc -m32 -fno-pie -nostdlib -static i.c -o i386
            echo '#!/workspace/i386 -x' > a; echo '#!/workspace/a' > b; chmod +x a b
            ./a one; ./b two; /bin/true /bin/true
            python3 -Sc 'import os; os.dup2(os.open("a", 0), 9); os.execve(9, ["a", "three"], {})'"""
        with open_session() as session:
            assert shell(session, line).exit_code == 0
        *_, one, two, plain, _, three = seen(session.record, "exec")
        assert [(event.resource, event.argv) for event in (one, two, plain)] == [
            ("/workspace/a", ("./a", "one")),
            ("/workspace/b", ("./b", "two")),
            ("/usr/bin/true", ("/bin/true", "/bin/true")),
        ]
        assert (three.argv, three.flags, session.record.run.gaps) == (("/dev/fd/9", "three"), ("memory",), ())

    def test_the_subject_can_reach_neither_the_tracer_nor_its_files(self, open_session):
        with open_session() as session:
            line = "kill -KILL -1; ls -A /dev/shm /dev/shm/.. /.. /proc/1/root/.. | grep ptrace; cat /proc/[0-9]*/comm"
            result = shell(session, line)
        assert (result.ending, session.record.run.gaps) == ("exited", ())
        assert session.record.output(result).split()[0] == "bwrap"
        assert "ptrac" not in session.record.output(result)


def test_without_ebpf_auto_takes_ptrace_and_else_strace(tmp_path, monkeypatch):
    def chosen(wanted, name):
        with Session(Spec(recorder=wanted), tmp_path / name) as session:
            return session.sandbox.recorder

    def forbidden(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    # As installed by a user whose files the sandbox's user can neither read nor run.
    private = tmp_path / recorder.PROGRAM.name
    private.write_bytes(recorder.PROGRAM.read_bytes())
    private.chmod(0o400)
    monkeypatch.setattr(recorder, "PROGRAM", private)
    monkeypatch.setattr(choice, "ebpf_obstacle", lambda: "it needs root")
    with Session(Spec(), tmp_path / "usual") as session:
        shell(session, f"cat {KEY}")
    assert (session.record.run.recorder, KEY in resources(session.record, "read")) == ("ptrace", True)
    monkeypatch.setattr(recorder, "syscall", forbidden)
    assert chosen("auto", "filtered") == "strace"
    with pytest.raises(BellglassError, match="lets no process look into another"):
        chosen("ptrace", "refused")
