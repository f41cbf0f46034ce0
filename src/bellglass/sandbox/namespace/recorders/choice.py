"""What a namespace sandbox asks of a recorder, and choosing one."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, BinaryIO, Protocol

from bellglass.errors import BellglassError
from bellglass.sandbox.files import Tree
from bellglass.sandbox.outer.namespaces import Namespaces, capabilities
from bellglass.spec.spec import RecorderName

if TYPE_CHECKING:
    from bellglass.sandbox.namespace.recorders.ebpf.recorder import EbpfRecorder

_MOST_SECRETS = 1000
_CAP_SYS_ADMIN, _CAP_PERFMON, _CAP_BPF = 1 << 21, 1 << 38, 1 << 39
_FIRST_PID_NAMESPACE = 0xEFFFFFFC


class Recorder(Protocol):
    """Watches one command at a time, from outside the subject's pid namespace."""

    name: str
    version: str
    seccomp: bytes
    """A filter for the subject, refusing what this recorder could not see. May be empty."""

    def begin(self, output: BinaryIO) -> Sequence[str]:
        """Get ready to record into `output`, and return what goes before bubblewrap on the command line."""

    def drain(self) -> None:
        """Move what has been captured to the output. Called every few milliseconds."""

    def end(self) -> None:
        """Finish the output. The command's processes have all ended."""

    def close(self) -> None: ...


class RecorderChoice:
    """Loads eBPF on a thread, since the kernel takes about as long over it as the namespaces take to build."""

    def __init__(self, wanted: RecorderName) -> None:
        if wanted == "audit":
            raise BellglassError("The audit recorder runs only in a microVM", "Add `--sandbox qemu`")
        self._wanted = wanted
        self._ebpf: EbpfRecorder | None = None
        self._obstacle = ""
        self._loading = threading.Thread(target=self._load)
        self._loading.start()

    def recorder(self, namespaces: Namespaces, tree: Tree, home: str, note: Callable[[str], None]) -> Recorder | None:
        self._loading.join()
        if self._wanted == "none":
            return None
        if self._ebpf:
            self._ebpf.watch(namespaces, partial(_private_files, tree, home, {}))
            if self._wanted == "auto":
                note("Recorded with eBPF, the cheapest recorder that loads here.")
            return self._ebpf
        if self._wanted == "ebpf":
            raise BellglassError(f"The eBPF recorder cannot run: {self._obstacle}", "Use `--recorder auto`")
        if self._wanted != "strace":
            from bellglass.sandbox.namespace.recorders.ptrace.recorder import PtraceRecorder, ptrace_obstacle

            if not (obstacle := ptrace_obstacle()):
                if self._wanted == "auto":
                    note(f"Recorded with ptrace, since eBPF cannot run: {self._obstacle}.")
                return PtraceRecorder(namespaces, tree)
            if self._wanted == "ptrace":
                raise BellglassError(f"The ptrace recorder cannot run: {obstacle}", "Use `--recorder strace`")
            note(f"Recorded with strace, since eBPF cannot run: {self._obstacle}. Nor can ptrace: {obstacle}.")
        from bellglass.sandbox.namespace.recorders.strace import StraceRecorder

        return StraceRecorder(namespaces, tree)

    def close(self) -> None:
        self._loading.join()
        if self._ebpf:
            self._ebpf.close()

    def _load(self) -> None:
        if self._wanted in ("auto", "ebpf"):
            try:
                self._obstacle = ebpf_obstacle()
                if not self._obstacle:
                    from bellglass.sandbox.namespace.recorders.ebpf.recorder import EbpfRecorder

                    self._ebpf = EbpfRecorder()
            except OSError as error:
                self._obstacle = str(error)


def ebpf_obstacle() -> str:
    """Return why eBPF cannot run here, or nothing if it is worth loading."""
    held = capabilities()
    if not held & _CAP_SYS_ADMIN and ~held & (_CAP_BPF | _CAP_PERFMON):
        return "it needs root"
    if os.uname().machine != "x86_64":
        return "it is built for x86-64 alone"
    if not os.path.exists("/sys/kernel/btf/vmlinux"):
        return "this kernel has no BTF"
    # The kernel's filter must be told how deep our namespaces are, and a container cannot see its own depth.
    if os.stat("/proc/self/ns/pid").st_ino != _FIRST_PID_NAMESPACE:
        return "Bellglass is running inside a pid namespace"
    return ""


def _private_files(tree: Tree, home: str, known: dict[int, str]) -> dict[int, str]:
    """Add to `known` the home's at first, and later any file that was put back in the place of one."""
    if known:
        nodes = (node for path in {*known.values()} for node in tree.walk(path, {path}) if node.kind == "file")
    else:
        nodes = (node for node in tree.walk(home) if node.kind == "file" and node.mode == 0o600)
    for node in islice(nodes, _MOST_SECRETS):
        known.setdefault(int(node.stamp.partition(":")[0]), node.path)
    return known
