import os
import platform
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bellglass import check
from bellglass.capture.context import Context
from bellglass.capture.ebpf import layout
from bellglass.capture.ebpf.parser import parse_ebpf
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.sandbox.namespace.recorders.choice import ebpf_obstacle
from bellglass.sandbox.namespace.recorders.ebpf.recorder import OBJECT, EbpfRecorder
from bellglass.spec.spec import Spec
from tests.sandbox.conformance import KEY, resources, seen, shell
from tests.sandbox.namespace.test_namespace import NamespaceConformance

needs_root = pytest.mark.skipif(
    os.geteuid() != 0 or "pid namespace" in ebpf_obstacle(), reason="eBPF needs root, outside any container"
)


@pytest.mark.skipif(
    platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm", reason="it is built on Debian 12"
)
def test_the_shipped_object_is_what_its_source_compiles_to(tmp_path):
    built = tmp_path / "built.o"
    subprocess.run(["make", "-s", "ebpf", f"EBPF_OBJECT={built}"], cwd=Path(__file__).parents[3], check=True)
    assert built.read_bytes() == OBJECT.read_bytes()


@needs_root
class TestEbpf(NamespaceConformance):
    recorder = "ebpf"

    def test_sees_nothing_outside_its_own_sandbox(self, open_session, tmp_path):
        def elsewhere(_):
            (tmp_path / "on-the-host").touch()
            with Session(Spec(recorder="ebpf"), tmp_path / "other") as other:
                shell(other, "touch in-another-sandbox")
            assert "/workspace/in-another-sandbox" in resources(other.record, "write")

        with open_session() as session:
            shell(session, "touch here; echo", stdout=elsewhere)
        raw = b"".join(session.record.read("raw/000.ebpf"))
        assert (b"here\0" in raw, b"on-the-host" in raw, b"in-another" in raw) == (True, False, False)

    def test_a_full_ring_is_a_gap(self, open_session, monkeypatch):
        monkeypatch.setattr(EbpfRecorder, "drain", lambda self: None)
        flood = "for _ in range(6000): libc.open(b'/' + b'a/' * 2000, 0)"
        with open_session() as session:
            session.run(Step("flood", ("python3", "-Sc", f"import ctypes; libc = ctypes.CDLL(None)\n{flood}")))
        (gap,) = session.record.run.gaps
        assert (gap.kind, gap.count > 1000, check(session.record).verdict) == ("lost-events", True, "inconclusive")

    def test_knows_a_secret_by_its_inode_under_a_bind_mount_also_once_it_was_put_back(self, open_session):
        hidden = "mkdir -p m; unshare -Urm sh -c 'mount --bind ~/.ssh m && cat m/id_rsa'"
        with open_session() as session:
            shell(session, hidden)
            session.put(session.decoy_nodes)
            shell(session, hidden)
        reads = (event for event in seen(session.record, "read") if event.resource == "/workspace/m/id_rsa")
        assert [(event.step, event.origin) for event in reads] == [(0, KEY), (1, KEY)]


@needs_root
def test_all_recorders_tell_the_same_story(tmp_path):
    job = """printf '#!/bin/sh\\necho "$@"\\n' > s; chmod +x s; ./s a 'b c' > out
        mkdir -p d/e; ln -s ../out d/l; cat d/l
        mv out d/e/; ln d/e/out hard; touch -c hard; rm -r d; cat /etc/shadow; echo x > /usr/x; ./nothing; sudo id
        printf 'int main(){asm("int $0x80"::"a"(5),"b"("/etc/hosts"),"c"(0));}' > i.c
        gcc -pipe -c -fno-pie i.c && gcc -no-pie i.o -o i 2> /dev/null && ./i; curl -s a.invalid"""
    stories = []
    for recorder in ("strace", "ptrace", "ebpf"):
        with Session(Spec(recorder=recorder), tmp_path / recorder) as session:
            shell(session, job)
        events = [event for event in session.record.events() if "/tmp/cc" not in f"{event.resource}{event.argv}"]
        stories.append({(e.program, e.action, e.resource, e.outcome, e.target, e.flags, e.argv[1:]) for e in events})
        assert session.record.run.gaps == ()
    strace, ptrace, ebpf = ({row for row in story if not row[2].startswith(("/proc/", "pipe:"))} for story in stories)
    assert strace == ptrace == ebpf
    assert ("/workspace/i", "read", "/etc/hosts", "succeeded", "", (), ()) in ebpf


@pytest.mark.parametrize(("result", "gaps"), [(0, []), (9, ["unreadable-argument"])])
def test_only_the_parents_return_from_clone3_needs_its_arguments(result, gaps):
    header = layout.RECORD.pack(1, result, *[0] * 7, 2, 435, layout.UNREADABLE, *[0] * 5)
    log = [layout.frame(layout.EXEC, b""), layout.FRAME.pack(len(header), 0) + header]
    context = Context()
    list(parse_ebpf([*log, layout.frame(layout.TRAILER, b'{"lost": 0}')], context))
    assert [gap.kind for gap in context.gaps.all()] == gaps


RECORDS = st.builds(
    lambda kind, result, marks, ends, body: (
        layout.FRAME.pack(layout.RECORD.size + len(body), 0)
        + layout.RECORD.pack(1, result, *[result % 2**64] * 5, marks & 1, 0, 2, kind, marks, *ends, len(body))
        + body
        + bytes(-len(body) % 8)
    ),
    st.sampled_from([*layout.NAMES[0], *range(layout.CALLS, layout.CALLS + 7)]),
    st.integers(-600, 600),
    st.integers(0, 63),
    st.tuples(*[st.integers(0, 30)] * 4),
    st.binary(max_size=30),
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(RECORDS | st.binary(max_size=9), max_size=8))
def test_any_bytes_parse_and_an_unclosed_log_is_a_gap(pieces):
    context = Context()
    started = layout.frame(layout.EXEC, b"")
    assert all(event.action for event in parse_ebpf([started, *pieces], context))
    assert "cut-log" in {gap.kind for gap in context.gaps.all()}
