"""The names that audit drops, taken from kernel probes.

Audit keeps only the folder of a file that could not be made or removed, and before Linux 6.13 of any name that ends in
a slash. Each name goes out as a record of its own, ahead of its call's, with the address that the call was given.
"""

import itertools
import os
import re
from collections.abc import Mapping
from contextlib import suppress

from bellglass.sandbox.vm.guest import linux

_TRACING = "/sys/kernel/tracing"
_O_CREAT = 0o100
# Kernel functions, and which of their arguments are a `struct filename`: the name's copy, then its user address.
_PROBES = {"do_filp_open": (2,), "do_mkdirat": (2,), "do_unlinkat": (2,), "do_rmdir": (2,), "do_renameat2": (2, 4)}


class Names:
    def __init__(self) -> None:
        """With a kernel that cannot be probed so, there are simply no names to add."""
        self._tracing: int | None = None
        self._pipe: int | None = None
        self._numbers = itertools.count()
        # The kernel prints a name as it is, line breaks and all. A subject cannot imitate a label that it never sees.
        label = f"x{os.urandom(8).hex()}"
        name = rf' {label}a\d=0x(\w+) {label}n\d="(.*?)" {label}e\d=\w+'
        self._event = re.compile(rf"-(\d+) +\[\d+\] \S+ +[\d.]+: {label}\w+: \(\S+\){name}(?:{name})?".encode(), re.S)
        with suppress(OSError):
            linux.mount("tracing", _TRACING, "tracefs")
            self._tracing = os.open(_TRACING, os.O_DIRECTORY)
            self.switch(on=False)
            linux.write("buffer_size_kb", "4096", self._tracing)
            linux.write("kprobe_events", "".join(_probe(label, *probe) for probe in _PROBES.items()), self._tracing)
            linux.write(f"events/kprobes/{label}do_filp_open/filter", f"how & {_O_CREAT}", self._tracing)
            linux.write("events/kprobes/enable", "1", self._tracing)
            self._pipe = os.open("trace_pipe", os.O_RDONLY | os.O_NONBLOCK, dir_fd=self._tracing)

    def switch(self, on: bool) -> None:
        if self._tracing is not None:
            linux.write("tracing_on", str(int(on)), self._tracing)

    def read(self) -> bytes:
        """Return what the probes have said since last time."""
        said = []
        with suppress(BlockingIOError):
            while self._pipe is not None and (more := os.read(self._pipe, 1 << 16)):
                said.append(more)
        return b"".join(said)

    def records(self, said: bytes, processes: Mapping[int, int]) -> bytes:
        """Turn what `read` gave into lines of the log. `processes` has the process of each thread but the first."""
        lines = []
        for thread, address, name, new_address, new_name in self._event.findall(said):
            pid = processes.get(int(thread), int(thread))
            head = b"type=BELLGLASS_NAME msg=audit(0.000:%d): pid=%d" % (next(self._numbers), pid)
            names = b"name=%b new=%b" % (name.hex().encode(), new_name.hex().encode())
            lines.append(b"%b address=%b new_address=%b %b\n" % (head, address, new_address, names))
        return b"".join(lines)


def _probe(label: str, function: str, arguments: tuple[int, ...]) -> str:
    fields = [f"{label}a{n}=+8($arg{n}):x64 {label}n{n}=+0(+0($arg{n})):string {label}e{n}=\\0" for n in arguments]
    flags = " how=+0($arg3):u32" if function == "do_filp_open" else ""
    return f"p:{label}{function} {function} {' '.join(fields)}{flags}\n"
