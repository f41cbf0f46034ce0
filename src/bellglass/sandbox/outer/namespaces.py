"""The user, mount, network and pid namespaces that hold everything of one run."""

import marshal
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bellglass.descriptors import memfd_create, pidfd_open, pidfd_send_signal
from bellglass.sandbox.outer import init, steering
from bellglass.sandbox.outer.routing import ROUTES, ROUTES6
from bellglass.sandbox.programs import find_program
from bellglass.sandbox.protocol import Mount
from bellglass.sandbox.refusals import explain_failure

# Debian reserves 65000 to 65533 and gives them to no one; `nobody` is shared with daemons.
_UNPRIVILEGED = 65500
_INIT_PATIENCE_MS = 10_000
_LISTENING = "0A"
_CAP_SYS_PTRACE = 1 << 19


def host_ids() -> tuple[int, int]:
    """Return the host user and group that a sandbox runs as: the caller's own, unless that is root."""
    if os.geteuid() == 0:
        for line in Path("/proc/self/uid_map").read_text().splitlines():
            first, _, count = map(int, line.split())
            if first <= _UNPRIVILEGED < first + count:
                return _UNPRIVILEGED, _UNPRIVILEGED
    return os.geteuid(), os.getegid()


def can_work_side_by_side() -> bool:
    """Say whether one thread may start a command while another writes as a sandbox's user.

    That user is another only for root. Meanwhile the process is not dumpable, and nsenter needs CAP_SYS_PTRACE.
    """
    return host_ids()[0] == os.geteuid() or bool(capabilities() & _CAP_SYS_PTRACE)


def capabilities() -> int:
    return int(Path("/proc/self/status").read_text(errors="replace").partition("CapEff:")[2].split()[0], 16)


def open_files_limit() -> str:
    """Return the `prlimit` option that keeps a subject's limit below init's.

    A process can pass no descriptor while its user has more in messages than its own limit. So with an equal limit, a
    subject could stop init from passing sockets to the gateway.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = max(hard - hard // 4, min(hard, 1024))
    return f"--nofile={min(soft, most)}:{most}"


class Namespaces:
    """Namespaces with no route out and a tmpfs of their own. Nothing in them outlives `close`, or this process."""

    enter: list[str]
    """An argv prefix that runs a host program in the namespaces, as their root."""
    stage: int
    """A descriptor of the tmpfs at `STAGE`."""
    proc: int
    """A descriptor of the namespaces' own `/proc`."""
    fds: dict[str, int]
    """Those two, the tmpfs `shm`, and a descriptor of each namespace: `user`, `mnt`, `net` and `pid`."""
    host_devices: set[str]
    """The file systems that the host has mounted, and the one at `STAGE`, as `MAJOR:MINOR`."""
    listeners: dict[str, socket.socket]
    """Those of `wiring.wire`, and `init`, which takes the requests of `wiring.answer`."""

    def __init__(
        self,
        disk_mb: int,
        mounts: Sequence[Mount] = (),
        image: Path | None = None,
        ids: tuple[int, int] | None = None,
        hidden: Iterable[str] = (),
    ) -> None:
        """What the mounts have at the paths in `hidden` appears empty, unless another mount lies on top."""
        self._nsenter = find_program("nsenter")
        find_program("ip")
        self.ids = ids or host_ids()
        self.listeners = {}
        self.fds = {}
        self._channel, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            self._init = subprocess.Popen(
                [sys.executable, "-I", "-S", init.__file__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env={"PATH": os.environ.get("PATH", os.defpath)},
                start_new_session=True,
            )
        self._switching = self.ids[0] != os.geteuid()
        try:
            # A stable sort, so that a mount comes after a cover at the same path.
            binds = [("", path, False) for path in hidden]
            binds += [(str(one.source.absolute()), one.path, one.writable) for one in mounts if one.layers is None]
            layered = [(one.path, [*map(str, (one.source, *one.layers))]) for one in mounts if one.layers is not None]
            binds.sort(key=lambda bind: bind[1])
            self._receive((disk_mb, str(image.absolute()) if image else "", binds, layered))
        except BaseException:
            self.close()
            raise
        self.stage, self.proc = self.fds["stage"], self.fds["proc"]
        self.enter = self.entering(mount=self.fds["mnt"], net=self.fds["net"], pid=self.fds["pid"])

    def entering(self, **namespaces: int) -> list[str]:
        """Return an argv prefix that runs a host program in some namespaces, given as descriptors, as their root."""
        fds = {"user": self.fds["user"], **namespaces}
        options = [f"--{option}=/proc/{os.getpid()}/fd/{fd}" for option, fd in fds.items()]
        return [self._nsenter, *options, *([] if self._switching else ["--preserve-credentials"]), "--"]

    def _receive(self, files: tuple[Any, ...]) -> None:
        message, switching = b"", self._switching
        network = (ROUTES, ROUTES6), steering.programs()
        if self._channel.recv(16):
            folder = Path("/proc", str(self._init.pid))
            try:
                if not switching:
                    (folder / "setgroups").write_text("deny")
                (folder / "uid_map").write_text(f"0 {self.ids[0]} 1")
                (folder / "gid_map").write_text(f"0 {self.ids[1]} 1")
            except OSError as error:
                raise explain_failure(f"cannot map the user namespace: {error.strerror}") from None
            # In a file, as there may be more mounts than one message holds.
            with open(memfd_create("plan"), "w+b") as plan:
                marshal.dump((*files, switching, *network), plan)
                plan.seek(0)
                socket.send_fds(self._channel, [b"plan"], [plan.fileno()])
            message, fds, _, _ = socket.recv_fds(self._channel, 1 << 16, 64)
        if not message:
            raise explain_failure(self._init.communicate()[1].decode(errors="replace"))
        for fd in fds:
            os.set_inheritable(fd, False)
        names, listeners, self.host_devices = marshal.loads(message)
        self.fds = dict(zip(names, fds, strict=False))
        self.listeners = {name: socket.socket(fileno=fd) for name, fd in zip(listeners, fds[len(names) :], strict=True)}
        self.listeners["init"] = self._channel

    def steer(self, device: str) -> None:
        """Hand what arrives on a new device to the gateway, which must not have started yet."""
        self._channel.send(f"device {device}".encode())
        if (said := self._channel.recv(1024)) != b"done":
            raise explain_failure(said.decode(errors="replace"))

    def pids(self) -> list[int]:
        """Return the live processes, apart from init, as numbered within the namespaces."""
        return [int(name) for name in os.listdir(f"/proc/self/fd/{self.proc}") if name.isdigit() and name != "1"]

    def status(self, pid: int) -> dict[str, str]:
        """Return the fields of `/proc/PID/status`, or nothing for a process that has gone."""
        with suppress(OSError), open(f"/proc/self/fd/{self.proc}/{pid}/status", encoding="latin-1") as file:
            return {name: value for name, _, value in (line.partition(":") for line in file)}
        return {}

    def cpu_seconds(self) -> float:
        """Return the CPU time of the live processes, with that of the children that they have waited for."""
        ticks = 0
        for pid in self.pids():
            with suppress(OSError), open(f"/proc/self/fd/{self.proc}/{pid}/stat", "rb") as file:
                ticks += sum(map(int, file.read().rpartition(b")")[2].split()[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def listening(self, pid: int) -> Iterator[tuple[str, int, str]]:
        """Yield the table, port and descriptor's link of each listening TCP socket in a process's network."""
        for table in ("tcp6", "tcp"):
            with suppress(OSError), open(f"/proc/self/fd/{self.proc}/{pid}/net/{table}") as lines:
                rows = (row for row in map(str.split, lines) if row[3] == _LISTENING)
                yield from ((table, int(row[1].rpartition(":")[2], 16), f"socket:[{row[9]}]") for row in rows)

    def ports(self, pid: int) -> list[int]:
        """Return the TCP ports on which a process listens."""
        with suppress(OSError):  # it has ended, or closed a file meanwhile
            held = {os.readlink(link) for link in Path(f"/proc/self/fd/{self.proc}/{pid}/fd").iterdir()}
            # To list one namespace's sockets, the kernel goes through the whole host's table.
            if any(link.startswith("socket:") for link in held):
                return [port for _, port, link in self.listening(pid) if link in held]
        return []

    def signal(self, pid: int, number: int) -> None:
        """Signal a process by its number within the namespaces, which can never name a host process."""
        with suppress(FileNotFoundError, ProcessLookupError):
            fd = os.open(str(pid), os.O_RDONLY, dir_fd=self.proc)
            try:
                pidfd_send_signal(fd, number)
            finally:
                os.close(fd)

    def end_processes(self, nsenter: subprocess.Popen[bytes]) -> None:
        """Kill every process but init, and wait until all are gone, and with them the `nsenter` that started them."""
        while True:
            self._kill_all()
            # nsenter may not have forked yet.
            with suppress(subprocess.TimeoutExpired):
                nsenter.wait(0.05)
                return
            # If its child was ever stopped, nsenter stopped itself too.
            nsenter.send_signal(signal.SIGCONT)

    def _kill_all(self) -> None:
        while pids := self.pids():
            for pid in pids:
                self.signal(pid, signal.SIGKILL)
            time.sleep(0.001)
            if len(pids) == 1 and self._is_abandoned(pids[0]):
                return

    def _is_abandoned(self, pid: int) -> bool:
        """If nsenter is killed, its child falls to the host's process 1, which in a container may never reap it."""
        status = self.status(pid)
        return "Z" in status.get("State", "") and int(status["PPid"]) == 0

    def close(self) -> None:
        self._channel.close()
        for listener in self.listeners.values():
            if listener.family == socket.AF_PACKET and listener.fileno() >= 0:
                # Closing one sleeps for an RCU grace period, of 10 ms or more.
                threading.Thread(target=os.close, args=(listener.detach(),), name="closing").start()
            listener.close()
        while self.fds:
            os.close(self.fds.popitem()[1])
        if self._init.poll() is None:
            # The kernel holds init back until an abandoned process has been reaped.
            ended, waiting = pidfd_open(self._init.pid), select.poll()
            waiting.register(ended, select.POLLIN)
            waiting.poll(_INIT_PATIENCE_MS)
            os.close(ended)
            self._init.poll()
        if self._init.stderr:
            self._init.stderr.close()
