"""The eBPF recorder: the kernel writes to a ring buffer, and this copies it to the record as it is."""

import mmap
import os
import struct
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

from bellglass.capture.ebpf import layout
from bellglass.record import codec
from bellglass.sandbox.kernel.filters import UNSEEN, refuse
from bellglass.sandbox.namespace.recorders.ebpf.libbpf import Programs
from bellglass.sandbox.outer.namespaces import Namespaces

OBJECT = Path(__file__).with_name("recorder.bpf.o")
_SETTINGS = struct.Struct("<QII")
"""How many records were lost, and the inode and depth of the pid namespace."""
_BUSY = 1 << 31


class EbpfRecorder:
    name = "ebpf"
    version = "1"

    def __init__(self) -> None:
        """Load the programs, which see nothing until `watch`. Raises `OSError`, with the reason, if they cannot run."""
        self.seccomp = refuse(*UNSEEN, "open_tree_attr")
        self._programs = Programs(OBJECT, _SETTINGS.pack(0, 0, 1) + layout.shapes())
        ring, self._size = self._programs.map_fd("ring"), self._programs.map_size("ring")
        self._settings = mmap.mmap(self._programs.map_fd(".data"), mmap.PAGESIZE)
        self._ours = mmap.mmap(ring, mmap.PAGESIZE)
        # The kernel maps the data twice in a row, so that a record that wraps can be read in one piece.
        self._theirs = mmap.mmap(ring, mmap.PAGESIZE + 2 * self._size, prot=mmap.PROT_READ, offset=mmap.PAGESIZE)
        self._read, self._written = memoryview(self._ours).cast("Q"), memoryview(self._theirs).cast("Q")
        self._words = memoryview(self._theirs).cast("I")

    def watch(self, namespaces: Namespaces, secrets: Callable[[], dict[int, str]]) -> None:
        """Record the processes below this pid namespace. `secrets` gives the files to follow by their inode."""
        self._secrets = secrets
        device = os.fstat(namespaces.stage).st_dev
        self._device = os.major(device) << 20 | os.minor(device)
        _SETTINGS.pack_into(self._settings, 0, 0, os.fstat(namespaces.fds["pid"]).st_ino, 1)

    def begin(self, output: BinaryIO) -> Sequence[str]:
        self._output = output
        # What set-up commands left in the ring is not the subject's.
        self._read[0] = self._written[0]
        self._lost_before = self._lost()
        header = layout.Header(time.time() - time.monotonic(), self._device, self._secrets())
        output.write(layout.frame(layout.HEADER, codec.dumps(header)))
        return ()

    def drain(self) -> None:
        read, words = self._read[0], self._words
        start = at = mmap.PAGESIZE + read % self._size
        end = start + self._written[0] - read
        while at < end and (size := words[at >> 2]) < _BUSY:
            at += size + 15 & ~7
        self._output.write(self._theirs[start:at])
        self._read[0] = read + at - start

    def end(self) -> None:
        self.drain()
        trailer = layout.Trailer(self._lost() - self._lost_before)
        self._output.write(layout.frame(layout.TRAILER, codec.dumps(trailer)))

    def close(self) -> None:
        if self._ours.closed:
            return
        for view in (self._read, self._written, self._words):
            view.release()
        for mapping in (self._settings, self._ours, self._theirs):
            mapping.close()
        # Detaching sleeps for RCU grace periods, of 10 ms or more.
        threading.Thread(target=self._programs.close, name="closing").start()

    def _lost(self) -> int:
        return int.from_bytes(self._settings[:8], "little") + self._programs.skipped()
