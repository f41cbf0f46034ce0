"""Recording with strace, which needs no privilege."""

import subprocess
from collections.abc import Sequence
from typing import BinaryIO

from bellglass.capture.strace.syntax import without_sent_data
from bellglass.capture.syscalls import recorded_by
from bellglass.sandbox.files import Tree
from bellglass.sandbox.kernel.filters import UNSEEN, hide
from bellglass.sandbox.namespace.recorders.fifo import Fifo
from bellglass.sandbox.outer.namespaces import Namespaces
from bellglass.sandbox.programs import find_program

_LONGEST_HELD = 8 << 20
_LONGEST_ARGUMENT = 128 << 10


class StraceRecorder:
    """strace stops the subject at each call that matters, through seccomp. If strace dies, those calls fail."""

    name = "strace"
    # Many straces are older than these calls.
    seccomp = hide("fchmodat2", "open_tree_attr")

    def __init__(self, namespaces: Namespaces, tree: Tree) -> None:
        self._program = find_program("strace")
        self._fifo = Fifo(namespaces, tree)
        banner = subprocess.run([self._program, "-V"], capture_output=True, text=True, check=False).stdout
        self.version = banner.partition("\n")[0].rpartition(" ")[2]

    def begin(self, output: BinaryIO) -> Sequence[str]:
        self._output = output
        self._unended = b""
        return [
            self._program,
            *("-f", "--seccomp-bpf", "-ttt", "-y", "-q", "-s", str(_LONGEST_ARGUMENT), "-o", self._fifo.path),
            # `?` lets strace pass over a name that this machine's architecture lacks.
            *("-e", "trace=" + ",".join(f"?{name}" for name in recorded_by("strace"))),
            # Refused here and not by seccomp, whose refusals strace would never hear of.
            *("-e", f"inject={','.join(UNSEEN)}:error=EPERM"),
            *("-e", "signal=!SIGCHLD,SIGURG,SIGWINCH,SIGCONT"),
            "--",
        ]

    def drain(self) -> None:
        data = self._unended + self._fifo.read()
        end = data.rfind(b"\n") + 1
        lines, self._unended = data[:end], data[end:]
        self._output.write(b"\n".join(map(without_sent_data, lines.split(b"\n"))) if b" send" in lines else lines)
        # Only what has been written counts towards the limit on capture.
        if len(self._unended) > _LONGEST_HELD:
            self._output.write(self._unended)
            self._unended = b""

    def end(self) -> None:
        self.drain()
        self._output.write(self._unended)

    def close(self) -> None:
        self._fifo.close()
