"""Process 1 of the guest. It starts monitoring, runs what the host asks, and streams out what happens.

Nothing here is caught that could hide a fault: if the manager ends, the kernel panics, and the host reports a gap.
"""

import errno
import fcntl
import gc
import json
import math
import os
import select
import signal
import struct
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from bellglass.sandbox.vm.guest import linux
from bellglass.sandbox.vm.guest.audit import Audit
from bellglass.sandbox.vm.guest.command import Command, Subject
from bellglass.sandbox.vm.guest.confine import confine_descendants
from bellglass.sandbox.vm.guest.files import Files
from bellglass.sandbox.vm.guest.frames import CHUNK, Frame, Kind
from bellglass.sandbox.vm.guest.link import Link
from bellglass.sandbox.vm.guest.world import World

_TICK = 0.025
"""Records are gathered this often. Waking for each one would halve the subject's speed."""
_RNDADDENTROPY, _RNDRESEEDCRNG = 0x40085203, 0x5207


class Manager:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._command: Command | None = None
        self._outputs: dict[int, Kind] = {}
        self._input = b""
        self._disk_filled = False
        self._requests: dict[str, Callable[..., object]] = {
            "prepare": self._prepare,
            "clock": lambda now: time.clock_settime(time.CLOCK_REALTIME, now),
            "configure": self._configure,
            "start": self._start,
        }

    def serve(self) -> None:
        while True:
            command = self._command
            writing = [command.stdin] if command and self._input else []
            ready, fed, _ = select.select([self._link.fd, *self._outputs], writing, [], _TICK if command else None)
            self._forward([fd for fd in ready if fd in self._outputs])
            if command and fed:
                self._feed(command)
            if self._link.fd in ready:
                for frame in self._link.receive():
                    self._handle(frame)
            if command and command is self._command:
                self._follow(command)

    def _handle(self, frame: Frame) -> None:
        if frame.kind == Kind.REQUEST:
            request = json.loads(frame.head) | ({"body": frame.body} if frame.body else {})
            try:
                result = self._requests[request.pop("op")](**request)
            except OSError as error:
                failure = {"errno": error.errno or errno.EIO, "reason": error.strerror or str(error)}
                self._link.send(Kind.REPLY, {"error": {**failure, "path": str(error.filename or "")}})
            else:
                head, body = ({}, result) if isinstance(result, bytes) else ({"result": result}, b"")
                self._link.send(Kind.REPLY, head, body)
        elif self._command and frame.kind == Kind.STOP:
            self._finish(self._command)
        elif self._command and self._command.stdin >= 0 and frame.kind == Kind.STDIN:
            self._input = frame.body
            if not frame.body:
                os.close(self._command.stdin)
                self._command.stdin = -1

    def _prepare(self) -> None:
        """Do all that is the same for every run. A snapshot is taken after this."""
        self._world = World()
        self._cgroups = os.open("/sys/fs/cgroup", os.O_DIRECTORY)
        self._random = os.open("/dev/urandom", os.O_WRONLY)
        linux.write("cgroup.subtree_control", "+memory +pids +cpu", self._cgroups)
        self._audit = Audit()
        confine_descendants()
        self._drain_audit(send=False)
        gc.freeze()

    def _configure(
        self, body: bytes, uid: int, memory_mb: int, processes: int, image: bool, mounts: Sequence[dict[str, Any]]
    ) -> None:
        self._link.seal()
        # Every guest that comes from one snapshot would otherwise draw the same random numbers. `body` is a seed.
        fcntl.ioctl(self._random, _RNDADDENTROPY, struct.pack("ii", 8 * len(body), len(body)) + body)
        fcntl.ioctl(self._random, _RNDRESEEDCRNG)
        # From here on, any module that Python looked for would be the subject's.
        sys.meta_path.clear()
        self._world.enter(image, mounts)
        self._subject = Subject(uid, memory_mb, processes, self._cgroups)
        files = Files([mount["path"] for mount in mounts])
        self._requests |= {"put": files.put, "walk": files.walk, "read": files.read}
        self._requests |= {"remove": files.tree.remove, "readlink": files.tree.readlink}

    def _start(self, watched: Sequence[str], linger: float, **launch: Any) -> None:
        self._linger, self._leave_at = linger, math.inf
        self._recorded = launch["recorded"]
        for path in watched if self._recorded else ():
            with suppress(OSError):
                status = os.lstat(path)
                device = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}"
                self._audit.note(f"op=bellglass-file name={os.fsencode(path).hex()} inode={status.st_ino} dev={device}")
        self._audit.names.switch(on=self._recorded)
        self._command = command = Command(self._subject, **launch)
        self._outputs = {command.stdout: Kind.STDOUT, command.stderr: Kind.STDERR}
        self._disk_filled = False

    def _forward(self, ready: Sequence[int]) -> None:
        for fd in ready:
            if data := os.read(fd, 1 << 16):
                self._link.send(self._outputs[fd], body=data)
            else:
                del self._outputs[fd]

    def _feed(self, command: Command) -> None:
        try:
            self._input = self._input[os.write(command.stdin, self._input) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._input = b""
        if not self._input:
            self._link.send(Kind.FED)

    def _follow(self, command: Command) -> None:
        command.reap()
        if self._send_records(command) or command.status is not None:
            self._check_disk()
        if command.status is not None:
            self._leave_at = min(self._leave_at, time.monotonic() + self._linger)
            if time.monotonic() >= self._leave_at or not command.alive():
                self._finish(command)

    def _send_records(self, command: Command) -> bool:
        lines, behind = self._audit.take()
        paused = behind
        if paused:
            command.pause(True)
        while behind:
            self._send_audit(lines)
            lines, behind = self._audit.take()
        self._send_audit(lines)
        if paused:
            command.pause(False)
        return bool(lines)

    def _send_audit(self, lines: bytes) -> None:
        for start in range(0, len(lines) if self._recorded else 0, 2 * CHUNK):
            self._link.send(Kind.AUDIT, body=lines[start : start + 2 * CHUNK])

    def _check_disk(self) -> None:
        disk = os.statvfs("/")
        self._disk_filled |= disk.f_bavail < 256 or not disk.f_favail

    def _finish(self, command: Command) -> None:
        survivors = None if command.status is None else command.processes()
        while command.status is None or command.alive():
            if command.status is None:
                # It may not have joined its control group yet.
                os.kill(command.pid, signal.SIGKILL)
            command.kill()
            time.sleep(0.002)
            command.reap()
            self._send_records(command)
        command.reap()
        while ready := select.select(list(self._outputs), [], [], 0)[0]:
            self._forward(ready)
        self._drain_audit(send=True)
        self._audit.names.switch(on=False)
        _flush_sockets()
        ending = {"status": command.status, "survivors": survivors, "lost": self._audit.lost()}
        ending |= {"disk_filled": self._disk_filled, "out_of_memory": command.out_of_memory()}
        self._link.send(Kind.EXIT, {**ending, "started": command.close()})
        self._command, self._outputs, self._input = None, {}, b""

    def _drain_audit(self, send: bool) -> None:
        mark, lines = self._audit.mark_end(), b""
        while mark not in lines:
            select.select([self._audit], [], [])
            lines = self._audit.take()[0]
            if send:
                self._send_audit(lines)


def _flush_sockets() -> None:
    """Give the kernel a moment to send what ended processes wrote last, so that it counts for their command."""
    deadline = time.monotonic() + 2
    while " orphan 0 " not in linux.read("/proc/net/sockstat") and time.monotonic() < deadline:
        time.sleep(0.01)


def main() -> None:
    # The kernel gives process 1 no signal that it has no handler for.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.umask(0)
    os.setpriority(os.PRIO_PROCESS, 0, -15)
    Manager(Link(os.environ["bellglass_link"])).serve()  # noqa: SIM112 - from the kernel's command line


if __name__ == "__main__":
    main()
