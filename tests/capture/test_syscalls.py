import re
from pathlib import Path

import pytest

from bellglass.capture.abi import AARCH64, I386, X86_64, ending, socket_address
from bellglass.capture.activity import Activity
from bellglass.capture.audit.calls import AuditInterpreter
from bellglass.capture.audit.places import Places
from bellglass.capture.audit.processes import Processes
from bellglass.capture.context import Context
from bellglass.capture.ebpf.calls import EbpfInterpreter, PtraceInterpreter
from bellglass.capture.strace.calls import StraceInterpreter
from bellglass.capture.syscalls import SYSCALLS, recorded_by

FIRST_COMMON_NUMBER = 424
"""Since Linux 5.1, a new call has one number on every architecture."""


@pytest.mark.parametrize(
    ("arch", "header"),
    [
        (X86_64, "x86_64-linux-gnu/asm/unistd_64.h"),
        (I386, "x86_64-linux-gnu/asm/unistd_32.h"),
        (AARCH64, "asm-generic/unistd.h"),
    ],
)
def test_the_numbers_are_those_of_the_kernels_headers(arch, header):
    path = Path("/usr/include", header)
    if not path.exists():
        pytest.skip(f"{path} is missing")
    known = {name: int(number) for name, number in re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", path.read_text())}
    if arch == AARCH64:
        del known["utimensat_time64"]  # For 32-bit processors only.
    for name, call in SYSCALLS.items():
        newer = call.numbers.get(X86_64, 0) >= FIRST_COMMON_NUMBER
        assert call.numbers.get(arch) == known.get(name, call.numbers[X86_64] if newer else None), name


def test_each_recorder_can_interpret_all_that_it_records():
    activity = Activity(Context())
    interpreters = {
        "strace": StraceInterpreter(activity),
        "ebpf": EbpfInterpreter(activity),
        "ptrace": PtraceInterpreter(activity),
        "audit": AuditInterpreter(activity, Places(activity), Processes(activity)),
    }
    for recorder, interpreter in interpreters.items():
        # Audit's parser turns a socketcall into the call that it stands for.
        left = {"socketcall"} if recorder == "audit" else set()
        assert {call.action for call in recorded_by(recorder).values()} - left == set(interpreter.actions)


def test_a_role_that_a_call_lacks_has_the_value_that_it_implies():
    assert [SYSCALLS["rmdir"].argument(role, (7, 8, 9)) for role in ("at", "path", "flags")] == [-100, 7, 0x200]
    assert [SYSCALLS["unlinkat"].argument(role, (7, 8, 9)) for role in ("at", "path", "flags")] == [7, 8, 9]


def test_a_socket_file_cannot_pass_for_an_abstract_socket():
    assert [socket_address(b"\1\0" + name) for name in (b"\0bus", b"@bus")] == ["unix:@bus", "unix:./@bus"]


def test_signals_have_linuxs_names():
    assert [ending(status) for status in (3 << 8, 0x80 | 31, 34)] == [
        {"code": 3},
        {"signal": "SIGSYS"},
        {"signal": "SIGRT_2"},
    ]
