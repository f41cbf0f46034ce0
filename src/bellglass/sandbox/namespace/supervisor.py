"""Following one command in a namespace sandbox: its output, its limits and its end."""

import json
import math
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from bellglass.descriptors import pidfd_open
from bellglass.sandbox.namespace.memory import MemoryMeter
from bellglass.sandbox.outer.namespaces import Namespaces
from bellglass.sandbox.protocol import Exit, Launch, Sink
from bellglass.spec.spec import Limits

_TICK_MS = 20
_PORTS_SECONDS = 0.25
_CHUNK = 1 << 16
_WIND_DOWN = 10.0
_IDLE_SHARE = 0.03
_LAST_BYTES = 16 << 20
"""What the recorder may write beyond `capture_mb` as it winds down. One call can print gigabytes."""


class Supervisor:
    """`launcher` runs bubblewrap, under the recorder if there is one, and bubblewrap reports to the file `status`."""

    def __init__(
        self,
        namespaces: Namespaces,
        limits: Limits,
        launcher: subprocess.Popen[bytes],
        status: int,
        drain: Callable[[], int],
        memory: MemoryMeter,
        sinks: dict[int, Sink],
    ) -> None:
        """`drain` empties the recorder and returns how many bytes it has written."""
        self._namespaces = namespaces
        self._limits = limits
        self._launcher = launcher
        self._status = status
        self._drain = drain
        self._memory = memory
        self._room = limits.output_mb << 20
        self._next_count = time.monotonic() + 0.05
        self._next_ports = time.monotonic() + _PORTS_SECONDS
        self._sinks = sinks
        self._poll = select.poll()
        for fd in sinks:
            self._poll.register(fd, select.POLLIN)
        self._disk_filled = False
        self._cpu, self._worked, self._next_look = 0.0, time.monotonic(), 0.0

    def follow(self, launch: Launch) -> Exit:
        """Wait for the command to end, or end it. Whatever happens, no process is left."""
        try:
            ending = self._wait(launch)
            if launch.listening:
                self._tell_ports(launch.listening)
            # Ending the subject's process 1 ends its whole namespace, and the recorder sees each process go.
            if self._launcher.poll() is None and (init := self._reported("child-pid")):
                self._namespaces.signal(init, signal.SIGKILL)
                deadline = time.monotonic() + _WIND_DOWN
                while self._launcher.poll() is None and time.monotonic() < deadline:
                    self._pump(1)
                    if self._drain() > (self._limits.capture_mb << 20) + _LAST_BYTES:
                        break
        finally:
            self._namespaces.end_processes(self._launcher)
        while self._sinks and self._pump(_TICK_MS):
            pass
        self._check_disk()
        if ending.ending != "exited":
            return ending
        if self._room < 0:
            return Exit("limit", limit="output_mb")
        if self._launcher.returncode != ending.code:
            return Exit("unstarted" if ending.code is None and self._launcher.returncode == 1 else "crashed")
        return replace(ending, limit="disk_mb" if self._disk_filled else "")

    def _wait(self, launch: Launch) -> Exit:
        deadline = time.monotonic() + launch.timeout
        leave = math.inf
        announced, serve, idle = False, launch.serve, launch.idle
        ended = pidfd_open(self._launcher.pid)
        self._poll.register(ended, select.POLLIN)
        try:
            while True:
                running = self._launcher.returncode is None
                if ended in self._pump(_TICK_MS if running else 2):
                    self._poll.unregister(ended)
                    self._launcher.wait()
                if not announced and self._reported("child-pid"):
                    announced = True
                    launch.started(self._signal_command)
                now, code, returned = time.monotonic(), self._reported("exit-code"), self._launcher.returncode
                if returned is not None and (returned != code or not self._namespaces.pids()):
                    return Exit("exited", code)
                if code is not None:
                    leave = min(leave, now + launch.linger)
                if now >= leave and (survivors := len(self._subjects())):
                    return Exit("exited", code, survivors=survivors)
                if limit := self._limit_passed():
                    return Exit("limit", limit=limit)
                if launch.stop():
                    return Exit("interrupted")
                if serve is not None and code is None and self._listens(now):
                    deadline, serve, idle = min(deadline, now + serve), None, None
                if idle is not None and code is None and self._is_idle(now, idle):
                    return Exit("timeout")
                if now >= deadline:
                    return Exit("timeout", limit="timeout")
        finally:
            with suppress(KeyError):
                self._poll.unregister(ended)
            os.close(ended)

    def _tell_ports(self, tell: Callable[[int, bytes], None]) -> None:
        for pid in self._subjects():
            for port in self._namespaces.ports(pid):
                environment = b""
                with suppress(OSError), open(f"/proc/self/fd/{self._namespaces.proc}/{pid}/environ", "rb") as file:
                    environment = file.read()
                tell(port, environment)

    def _listens(self, now: float) -> bool:
        if now < self._next_ports:
            return False
        self._next_ports = now + _PORTS_SECONDS
        return any(map(self._namespaces.ports, self._subjects()))

    def _is_idle(self, now: float, seconds: float) -> bool:
        if now < self._next_look:
            return False
        self._next_look, cpu = now + seconds / 20, self._namespaces.cpu_seconds()
        if abs(cpu - self._cpu) > _IDLE_SHARE * seconds:  # it falls when a process ends that nobody waits for
            self._cpu, self._worked = cpu, now
        return now - self._worked >= seconds

    def _reported(self, key: str) -> int | None:
        """Return a number from bubblewrap's status lines. There is no `exit-code` unless the command started."""
        for line in os.pread(self._status, 4096, 0).splitlines():
            with suppress(ValueError, KeyError):
                return int(json.loads(line)[key])
        return None

    def _subjects(self) -> dict[int, int]:
        """Return the live processes of the subject, each with its pid as the subject sees it."""
        found = {}
        for pid in self._namespaces.pids():
            status = self._namespaces.status(pid)
            numbers = status.get("NSpid", "").split()
            if len(numbers) > 1 and numbers[1] != "1" and ("Z" not in status["State"] or int(status["Threads"]) > 1):
                found[pid] = int(numbers[1])
        return found

    def _signal_command(self, number: int) -> None:
        for pid, inner in self._subjects().items():
            if inner == 2:
                self._namespaces.signal(pid, number)

    def _pump(self, milliseconds: int) -> list[int]:
        ready = [fd for fd, _ in self._poll.poll(milliseconds)]
        for fd in filter(self._sinks.__contains__, ready):
            if data := os.read(fd, _CHUNK):
                if self._room > 0:
                    self._sinks[fd](data[: self._room])
                self._room -= len(data)
            else:
                self._poll.unregister(fd)
                del self._sinks[fd]
        return ready

    def _limit_passed(self) -> str:
        if self._drain() > self._limits.capture_mb << 20:
            return "capture_mb"
        if self._room < 0:
            return "output_mb"
        started = time.monotonic()
        if started < self._next_count:
            return ""
        self._check_disk()
        over = self._memory.over_limit()
        # Counting many processes takes time, so the pause grows with it.
        self._next_count = started + 0.1 + min(20 * (time.monotonic() - started), 0.9)
        return "memory_mb" if over else ""

    def _check_disk(self) -> None:
        for name in ("stage", "shm"):
            disk = os.fstatvfs(self._namespaces.fds[name])
            self._disk_filled |= not (disk.f_bavail and disk.f_favail)
