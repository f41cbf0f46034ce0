"""The ptrace recorder: a small program stops the subject at each call that matters, and writes eBPF's records."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from bellglass.capture.ebpf import layout
from bellglass.descriptors import pidfd_open
from bellglass.record import codec
from bellglass.sandbox.files import Tree
from bellglass.sandbox.kernel.filters import hide
from bellglass.sandbox.kernel.libc import syscall
from bellglass.sandbox.namespace.recorders.fifo import Fifo
from bellglass.sandbox.namespace.recorders.ptrace.settings import settings
from bellglass.sandbox.outer.init import STAGE
from bellglass.sandbox.outer.namespaces import Namespaces

PROGRAM = Path(__file__).with_name("bellglass-ptrace")
_SETTINGS = "ptrace-settings"
_KCMP_FILES = 2


class PtraceRecorder:
    name = "ptrace"
    version = "1"
    seccomp = hide("open_tree_attr")

    def __init__(self, namespaces: Namespaces, tree: Tree) -> None:
        # Copied to outside the subject's root, as the sandbox's user may be unable to read or run what is installed.
        for name, data in ((PROGRAM.name, PROGRAM.read_bytes()), (_SETTINGS, settings())):
            with tree.as_owner(), open(os.open(name, os.O_WRONLY | os.O_CREAT, dir_fd=namespaces.stage), "wb") as file:
                os.fchmod(file.fileno(), 0o500)
                file.write(data)
        self._fifo = Fifo(namespaces, tree)

    def begin(self, output: BinaryIO) -> Sequence[str]:
        self._output = output
        output.write(layout.frame(layout.HEADER, codec.dumps(layout.Header(time.time() - time.monotonic()))))
        return f"{STAGE}/{PROGRAM.name}", f"{STAGE}/{_SETTINGS}", self._fifo.path

    def drain(self) -> None:
        self._output.write(self._fifo.read())

    def end(self) -> None:
        self.drain()

    def close(self) -> None:
        self._fifo.close()


def ptrace_obstacle() -> str:
    """Return why the tracer cannot run here, or nothing. A container's filter may forbid what strace does without."""
    if os.uname().machine != "x86_64":
        return "it is built for x86-64 alone"
    with ExitStack() as stack:
        try:
            syscall("process_vm_readv", os.getpid(), None, 0, None, 0, 0)
            syscall("kcmp", os.getpid(), os.getpid(), _KCMP_FILES, 0, 0)
            stack.callback(os.close, process := pidfd_open(os.getpid()))
            os.close(syscall("pidfd_getfd", process, process, 0))
        except OSError as error:
            return f"this host lets no process look into another ({error.strerror})"
    return ""
