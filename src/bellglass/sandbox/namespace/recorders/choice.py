"""Choosing a namespace sandbox's recorder."""

import threading
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING

from bellglass.errors import BellglassError
from bellglass.sandbox.namespace.recorders.recorder import Recorder
from bellglass.sandbox.namespace.tree import Tree
from bellglass.sandbox.outer.namespaces import Namespaces
from bellglass.spec.spec import RecorderName

if TYPE_CHECKING:
    from bellglass.sandbox.namespace.recorders.ebpf.recorder import EbpfRecorder

_MOST_SECRETS = 1000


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
            self._ebpf.watch(namespaces, lambda: _private_files(tree, home))
            if self._wanted == "auto":
                note("Recorded with eBPF, the cheapest recorder that loads here.")
            return self._ebpf
        if self._wanted == "ebpf":
            raise BellglassError(f"The eBPF recorder cannot run: {self._obstacle}", "Use `--recorder strace`")
        if self._wanted == "auto":
            note(f"Recorded with strace, since eBPF cannot run: {self._obstacle}.")
        from bellglass.sandbox.namespace.recorders.strace import StraceRecorder

        return StraceRecorder(namespaces, tree)

    def close(self) -> None:
        self._loading.join()
        if self._ebpf:
            self._ebpf.close()

    def _load(self) -> None:
        if self._wanted in ("auto", "ebpf"):
            from bellglass.sandbox.namespace.recorders.ebpf.obstacle import obstacle

            try:
                self._obstacle = obstacle()
                if not self._obstacle:
                    from bellglass.sandbox.namespace.recorders.ebpf.recorder import EbpfRecorder

                    self._ebpf = EbpfRecorder()
            except OSError as error:
                self._obstacle = str(error)


def _private_files(tree: Tree, home: str) -> dict[int, str]:
    private = (node for node in tree.walk(home) if node.kind == "file" and node.mode == 0o600)
    return {int(node.stamp.partition(":")[0]): node.path for node in islice(private, _MOST_SECRETS)}
