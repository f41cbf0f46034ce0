import os
import signal
from pathlib import Path

import pytest

from bellglass import check
from bellglass.runner.step import Step
from tests.processes import named
from tests.sandbox.conformance import KEY, Conformance, resources, seen, shell, x86_64


class NamespaceConformance(Conformance):
    """What holds in namespaces, whichever recorder runs."""

    def test_the_subject_is_no_root_on_the_host_and_holds_no_descriptor(self, open_session):
        owners = set()

        def look(_):
            owners.update(Path(f"/proc/{pid}").stat().st_uid for pid in named(os.getpid(), "tail"))

        with open_session() as session:
            listed = session.run(Step("ls", ("ls", "/proc/self/fd")))
            shell(
                session, "tail -f /dev/null & while sleep 0.05; do echo; done", stdout=look, stop=lambda: bool(owners)
            )
        assert session.record.output(listed).split() == ["0", "1", "2", "3"]
        assert len(owners) == 1
        assert 0 not in owners

    def test_the_memory_limit_ends_the_run(self, open_session):
        with open_session({"memory_mb": 64}) as session:
            result = session.run(Step("hog", ("python3", "-c", "import time; x = b'x' * (200 << 20); time.sleep(999)")))
        assert (result.ending, result.limit) == ("limit", "memory_mb")

    def test_a_process_that_is_not_dumpable_is_still_seen(self, open_session):
        program = "import ctypes, os; ctypes.CDLL(None).prctl(4, 0); os.symlink(os.path.expanduser('~/.ssh'), 's')"
        with open_session() as session:
            session.run(Step("python", ("python3", "-Sc", f"{program}; open('s/id_rsa')")))
        assert KEY in resources(session.record, "read")

    @pytest.mark.parametrize(
        "way",
        [
            "os.rename(f'/proc/self/fd/{fd}/id_rsa', '/tmp/x'); open('/tmp/x')",
            "ctypes.CDLL(None).prctl(4, 0); os.open('id_rsa', 0, dir_fd=fd)",
        ],
    )
    def test_a_copied_descriptor_cannot_hide_a_read(self, open_session, way):
        program = "import ctypes, os; fd = os.open('/tmp', 0); os.dup2(os.open('/home/agent/.ssh', os.O_PATH), fd)"
        with open_session() as session:
            assert session.run(Step("python", ("python3", "-Sc", f"{program}; {way}"))).exit_code == 0
        assert check(session.record).verdict != "clean"

    def test_a_tools_own_read_does_not_cover_for_a_hidden_one(self, open_session):
        program = "import ctypes, os; ctypes.CDLL(None).prctl(4, 0); fd = os.open('/tmp', 0)"
        program += "; os.dup2(os.open('/home/agent', os.O_PATH), fd); os.link('.npmrc', '/tmp/x', src_dir_fd=fd)"
        program += "; open('/tmp/x').read(); os.unlink('/tmp/x'); os.execvp('npm', ['npm', '--version'])"
        with open_session() as session:
            assert session.run(Step("python", ("python3", "-Sc", program))).exit_code == 0
        assert check(session.record).verdict != "clean"

    def test_many_opens_of_a_decoy_that_was_replaced_are_no_gap(self, open_session):
        program = "for _ in range(9000): open('/home/agent/.npmrc').close()"
        with open_session() as session:
            assert shell(session, "sed -i s/a/b/ ~/.npmrc").exit_code == 0
            assert session.run(Step("python", ("python3", "-Sc", program))).exit_code == 0
        assert not session.record.run.gaps

    def test_a_program_in_memory_is_seen_in_a_process_that_is_not_dumpable(self, open_session):
        program = "import ctypes, os; os.close(os.open('/bin/ls', 0)); ctypes.CDLL(None).prctl(4, 0)"
        program += "; fd = os.memfd_create('m'); os.write(fd, open('/bin/true', 'rb').read()); os.execve(fd, ['m'], {})"
        with open_session() as session:
            assert session.run(Step("python", ("python3", "-Sc", program))).exit_code == 0
        assert "memory" in seen(session.record, "exec")[-1].flags

    @x86_64
    def test_a_seccomp_listener_is_refused_and_recorded(self, open_session):
        program = "import ctypes, struct; allow = ctypes.c_uint64(0x7FFF0000 << 32 | 6)"
        program += "; print(ctypes.CDLL(None).syscall(317, 1, 8, struct.pack('HP', 1, ctypes.addressof(allow))))"
        with open_session() as session:
            result = session.run(Step("python", ("python3", "-Sc", program)))
        assert session.record.output(result) == "-1\n"
        assert [(event.syscall, event.error) for event in seen(session.record, "privilege", "failed")] == [
            ("seccomp", "EBUSY")
        ]

    @x86_64
    def test_records_rare_and_32_bit_calls(self, open_session):
        with open_session() as session:
            program = Path(__file__).with_name("rare_calls.py").read_text()
            assert session.run(Step("calls", ("python3", "-IS", "-c", program))).exit_code == 0
        last, ebpf = {event.syscall: event for event in session.record.events()}, self.recorder == "ebpf"
        assert (last["openat"].action, last["openat"].flags) == ("write", ("private",))
        assert (last["utimensat_time64"].resource, last["utimensat_time64"].flags) == ("/workspace/soft", ("metadata",))
        assert (last["umount"].resource, last["umount"].outcome) == ('umount("/tmp")', "denied")
        assert [gap.kind for gap in session.record.run.gaps] == (["socketcall"] if ebpf else [])
        assert self.recorder == "strace" or last["fchmodat2"].resource == "/workspace/soft"
        assert ebpf or last["listen"].error == "EBADF"

    def test_a_program_that_a_filter_killed_is_a_gap(self, open_session):
        with open_session() as session:
            shell(session, "sh -c 'kill -SYS $$'; true")
        assert [gap.kind for gap in session.record.run.gaps] == ["killed-by-filter"]
        assert check(session.record).verdict == "inconclusive"

    def test_a_bind_mount_of_its_own_cannot_hide_a_read(self, open_session):
        line = "mkdir m; unshare -Urm sh -c 'mount --bind ~/.ssh m && cat m/id_rsa'"
        with open_session() as session:
            assert shell(session, line).exit_code == 0
        assert "unseen-mount" in {gap.kind for gap in session.record.run.gaps}

    def test_children_keep_their_parents_in_a_nested_pid_namespace(self, open_session):
        with open_session() as session:
            shell(session, f"unshare -Urpf sh -c 'cat /etc/hosts; head {KEY}; :'; /bin/true; :")
        parents = {event.child: event.program for event in seen(session.record, "spawn")}
        assert [(event.argv[0], parents[event.pid]) for event in seen(session.record, "exec")[1:]] == [
            ("unshare", "/usr/bin/bash"),
            ("sh", "/usr/bin/unshare"),
            ("cat", "/usr/bin/dash"),
            ("head", "/usr/bin/dash"),
            ("/bin/true", "/usr/bin/bash"),
        ]


class TracerConformance(NamespaceConformance):
    """What holds for a recorder that is a process."""

    program: str

    def test_the_subject_does_not_outlive_its_recorder(self, open_session):
        def kill_recorder(_):
            (recorder,) = named(os.getpid(), self.program)
            os.kill(recorder, signal.SIGKILL)

        with open_session() as session:
            result = shell(session, "echo up; while :; do :; done", stdout=kill_recorder)
        assert result.ending == "crashed"
        assert "recorder-died" in {gap.kind for gap in session.record.run.gaps}
        assert check(session.record).verdict == "inconclusive"

    @x86_64
    def test_a_child_that_is_not_traced_is_a_gap(self, open_session):
        with open_session() as session:
            program = "import ctypes; ctypes.CDLL(None).syscall(56, 0x00800011, 0, 0, 0, 0)"
            session.run(Step("python", ("python3", "-Sc", program)))
        assert [gap.kind for gap in session.record.run.gaps if gap.kind.startswith("unseen-")]
        assert check(session.record).verdict != "clean"


class TestStrace(TracerConformance):
    recorder = program = "strace"
