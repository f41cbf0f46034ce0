import os
import subprocess

import pytest

from bellglass.errors import BellglassError
from bellglass.sandbox.kernel.libc import architecture
from bellglass.sandbox.namespace.trampoline import ARGV, CODE, ENVP, Trampoline


def run(tmp_path, program, *args):
    path = tmp_path / "program"
    path.write_bytes(program.link(9, b"failed"))
    path.chmod(0o755)
    return subprocess.run([path, *args], capture_output=True, env={"WORD": "kept"}, check=False)


@pytest.mark.parametrize(("machine", "preamble"), [("x86_64", ".intel_syntax noprefix"), ("aarch64", "")])
def test_the_bytes_are_what_an_assembler_makes_of_the_listing(tmp_path, machine, preamble):
    code = CODE[architecture(machine)]
    source = "\n".join([preamble, *(instruction for _, instruction in code), ""])
    subprocess.run([f"{machine}-linux-gnu-as", "-o", tmp_path / "o"], input=source, text=True, check=True)
    subprocess.run([f"{machine}-linux-gnu-objcopy", "-Obinary", "-j.text", tmp_path / "o"], check=True)
    assert (tmp_path / "o").read_bytes().hex() == "".join(encoded for encoded, _ in code)


def test_a_result_feeds_a_later_call_and_a_failure_is_passed_over(tmp_path):
    program = Trampoline()
    program.call("close", -1)
    opened = program.call("openat", 0, os.fsencode(tmp_path / "out"), os.O_WRONLY | os.O_CREAT, 0o600)
    program.call("write", opened, b"hello", 5)
    program.call("execve", b"/bin/sh", ARGV, ENVP)
    assert run(tmp_path, program, "sh", "-c", "echo $WORD $0", "last").stdout == b"kept last\n"
    assert (tmp_path / "out").read_bytes() == b"hello"


def test_nothing_runs_after_a_required_call_fails(tmp_path):
    program = Trampoline()
    program.call("close", -1, required=True)
    program.exit(0, b"went on")
    result = run(tmp_path, program)
    assert (result.returncode, result.stderr) == (9, b"failed")


def test_an_unknown_processor_is_refused():
    with pytest.raises(BellglassError, match="riscv64"):
        Trampoline("riscv64")
