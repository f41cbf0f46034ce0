import ctypes
import errno
import mmap
import os
import resource
import signal
import socket
import stat
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from bellglass.capture.abi import AARCH64, I386, X32, X86_64
from bellglass.capture.syscalls import SYSCALLS
from bellglass.sandbox.kernel import filters, seccomp
from bellglass.sandbox.vm.guest.confine import filter_unaudited_calls
from tests.sandbox.conformance import x86_64


def under(program, action):
    """Return what `action` gives, or its errno, on a thread that has the filter."""

    def filtered():
        seccomp.install(program)
        try:
            return action()
        except OSError as error:
            return error.errno

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(filtered).result()


def call(arch, name, bit=0):
    """Make a call by an architecture's own instruction, with -1 for its first argument, and return the raw result."""
    # push rbx; mov eax, NUMBER; or ebx, -1; or edi, -1; int 0x80 or syscall; pop rbx; ret
    number = struct.pack("<I", SYSCALLS[name].numbers[arch] | bit)
    code = b"\x53\xb8" + number + b"\x83\xcb\xff\x83\xcf\xff" + (b"\xcd\x80" if arch == I386 else b"\x0f\x05")
    page = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(code + b"\x5b\xc3")
    return ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()


@x86_64
@pytest.mark.parametrize(("arch", "bit"), [(X86_64, 0), (X86_64, X32), (I386, 0)])
def test_another_architectures_number_is_no_way_round_a_filter(arch, bit):
    assert under(filters.refuse("dup"), lambda: call(arch, "dup", bit)) == -errno.EPERM
    assert under(filters.refuse("listen"), lambda: call(arch, "dup", bit)) == call(arch, "dup", bit) != -errno.EPERM


@x86_64
@pytest.mark.parametrize("make", [lambda: filters.hide("fchmodat2"), filters.report_shared_memory])
def test_a_program_whose_numbers_are_unknown_is_killed(make, monkeypatch):
    # To a filter for arm64, this machine's programs are as foreign as those for 32-bit ARM.
    with monkeypatch.context() as patch:
        patch.setattr(seccomp, "architecture", lambda: AARCH64)
        program = make()
    assert subprocess.run(["true"], preexec_fn=lambda: load(program), check=False).returncode == -signal.SIGSYS


def load(program):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    seccomp.install(program)


@x86_64
@pytest.mark.parametrize("name", ["fchown", "fchown32"])
def test_a_pretended_chown_covers_32_bit_programs(name):
    assert (call(I386, name), under(filters.pretend_chown(), lambda: call(I386, name))) == (-errno.EBADF, 0)


@x86_64
def test_a_guest_lacks_the_calls_that_audit_cannot_follow():
    def attempts():
        filter_unaudited_calls()
        return {call(arch, name) for arch in (X86_64, I386) for name in ("clone3", "open_tree_attr")}

    assert under(filters.refuse(), attempts) == {-errno.ENOSYS}


@x86_64
def test_a_notifying_filter_closes_the_ways_round_its_listener():
    def attempts():
        return call(X86_64, "dup"), call(I386, "dup"), call(X86_64, "openat2"), call(X86_64, "io_uring_setup")

    program = filters.notifying_filter({})
    assert under(program, attempts) == (-errno.EBADF, -errno.ENOSYS, -errno.ENOSYS, -errno.ENOSYS)
    assert under(program, lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) == errno.EACCES
    assert under(program, lambda: socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).close()) is None
    assert under(program, lambda: socket.socket(socket.AF_INET, socket.SOCK_DGRAM).close()) is None


def test_a_pretended_root_changes_no_owner_and_makes_pipes_but_no_devices(tmp_path):
    def work():
        os.mknod(tmp_path / "device", stat.S_IFCHR | 0o600, os.makedev(1, 3))
        os.mkfifo(tmp_path / "pipe")
        os.chown(tmp_path / "pipe", 12345, 12345)

    assert under(filters.pretend_root(), work) is None
    assert {path.name: path.stat().st_uid for path in tmp_path.iterdir()} == {"pipe": os.geteuid()}
