"""Counting the memory that one command holds. A rootless sandbox has no cgroup to do it."""

import errno
import os
import re
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from bellglass.sandbox.kernel import filters, notify, seccomp
from bellglass.sandbox.namespace.memfds import Memfds, open_memfds
from bellglass.sandbox.outer.namespaces import Namespaces
from bellglass.sandbox.programs import find_program

T = TypeVar("T")

_PER_DESCRIPTOR = 8 << 10
"""What a pipe may hold once its user has had the kernel's allowance of larger ones, 64 MiB by default."""
_USUAL_SOCKET, _LARGEST_SOCKET = 208 << 10, 16 << 20
_PER_SYSV_ITEM = 64
_MOST_IPC_NAMESPACES = 16
_SHARED_MAPPING = re.compile(r"^(\w+)-(\w+) ...s (\w+) \S+ (\d+) +(?:/dev/zero \(deleted\)|\[anon_shmem:.*)$", re.M)
_UNHEARD = "Another seccomp listener runs on this host, so `memory_mb` counted only the memfds that a process had open."
_MEMORY_MOUNT = re.compile(r"^\S+ \S+ (\S+) \S+ (\S+) .* - tmpfs ", re.M)
_SOCKET_BUFFERS = re.compile(r"skmem:\(r(\d+),rb\d+,t(\d+),tb\d+,f\d+,w(\d+)")


class MemoryMeter:
    def __init__(self, namespaces: Namespaces, most: int, note: Callable[[str], None]) -> None:
        self._namespaces, self._most, self._note = namespaces, most, note
        self._proc = f"/proc/self/fd/{namespaces.proc}"
        self._ss, self._cat = find_program("ss"), find_program("cat")
        self._memfds = Memfds(namespaces.ids)
        self._ipc: dict[int, int] = {}
        """A descriptor of each IPC namespace in which something was asked for, by inode."""
        self._mappings: dict[str, int] = {}
        """The size of each shared anonymous mapping, by inode."""
        self._swap_before = _host_use()[1]
        self._unheard = False
        """The host has the one listener that a process can have, as under WSL 2."""

    def start(self, launch: Callable[[], T]) -> T:
        """Call `launch` such that its processes' memfds and System V objects are heard of. It must make none itself."""

        def filtered() -> T:
            try:
                listener = seccomp.install(filters.report_shared_memory(), listen=True)
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
                seccomp.install(filters.hide("memfd_secret"))
                self._unheard = True
                self._note(_UNHEARD)
            else:
                listeners.append(listener)
            return launch()

        # A filter binds only the thread that installs it, and what that thread starts.
        listeners: list[int] = []
        try:
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(filtered).result()
        finally:
            for listener in listeners:
                threading.Thread(target=self._serve, args=(listener,), name="memory", daemon=True).start()

    def over_limit(self) -> bool:
        private = resident = 0
        networks, mounts = {}, {}
        mappings: dict[str, int] = {}
        memfds: dict[int, int] = {}
        for pid in self._namespaces.pids():
            with suppress(OSError):
                task, status = self._live_task(pid)
                private += _kilobytes(status, "RssAnon", "VmSwap", "VmPTE") + _descriptors(task, status)
                resident += _kilobytes(status, "RssShmem")
                for start, end, offset, inode in _SHARED_MAPPING.findall(_read(f"{task}/maps")):
                    size = int(offset, 16) + int(end, 16) - int(start, 16)
                    mappings[inode] = max(size, mappings.get(inode, 0), self._mappings.get(inode, 0))
                networks[os.readlink(f"{task}/ns/net")] = mounts[os.readlink(f"{task}/ns/mnt")] = task
                if self._unheard:
                    memfds |= open_memfds(task)
                    self._keep_ipc(task)
        self._mappings = mappings
        files = {device: size for task in mounts.values() for device, size in self._memory_files(task)}
        sysv = sum(map(self._sysv, list(self._ipc.values())))
        # Nothing tells how much of a mapping is filled, but it is no more than the whole host's shared memory.
        host_shared, swap = _host_use()
        mapped = min(sum(mappings.values()), host_shared + max(swap - self._swap_before, 0))
        shared = self._memfds.size() + sum(memfds.values()) + mapped + sum(files.values()) + sysv
        # Shared memory that a process has touched is in both sums.
        room = self._most - private - max(resident, shared)
        for task in networks.values():
            room -= self._sockets(task, room)
        return room < 0

    def close(self) -> None:
        self._memfds.close()
        while self._ipc:
            os.close(self._ipc.popitem()[1])

    def _serve(self, listener: int) -> None:
        try:
            for call in notify.calls(listener):
                try:
                    if call.name == "memfd_create":
                        self._memfds.create(call)
                    else:
                        self._keep_ipc(f"/proc/{call.pid}")
                        call.leave_to_kernel()
                except OSError as error:
                    call.answer(error.errno or errno.EIO)
        finally:
            os.close(listener)

    def _keep_ipc(self, task: str) -> None:
        path = f"{task}/ns/ipc"
        # The launcher and the recorder stay in the host's.
        if (inode := os.stat(path).st_ino) not in (*self._ipc, os.stat("/proc/self/ns/ipc").st_ino):
            if len(self._ipc) >= _MOST_IPC_NAMESPACES:
                raise OSError(errno.ENOSPC, "too many IPC namespaces")
            self._ipc[inode] = os.open(path, os.O_RDONLY)

    def _live_task(self, pid: int) -> tuple[str, dict[str, str]]:
        """A process whose first thread has ended shows its memory only under the others."""
        status = self._namespaces.status(pid)
        if "RssAnon" not in status:
            for thread in map(int, os.listdir(f"{self._proc}/{pid}/task")):
                if "RssAnon" in (status := self._namespaces.status(thread)):
                    return f"{self._proc}/{thread}", status
        return f"{self._proc}/{pid}", status

    def _memory_files(self, task: str) -> Iterator[tuple[str, int]]:
        """Yield the device and the use of `/dev/shm`, and of each tmpfs that the subject has mounted."""
        for device, escaped in _MEMORY_MOUNT.findall(_read(f"{task}/mountinfo")):
            if device not in self._namespaces.host_devices:
                path = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped).encode("latin-1")
                with suppress(OSError):
                    yield from _use_of(f"{task}/root".encode() + path, device)

    def _sysv(self, namespace: int) -> int:
        tables = [f"/proc/sysvipc/{name}" for name in ("shm", "msg", "sem")]
        weights = {"rss": 1, "swap": 1, "cbytes": 1, "qnum": _PER_SYSV_ITEM, "nsems": _PER_SYSV_ITEM}
        used, columns = 0, list[str]()
        for row in map(str.split, self._ask("ipc", namespace, self._cat, *tables).splitlines()):
            if row[0] == "key":
                columns = row
            else:
                used += sum(weights.get(name, 0) * int(value) for name, value in zip(columns, row, strict=True))
        return used

    def _sockets(self, task: str, room: float) -> int:
        """Asking takes a program, so it waits until there are enough sockets to matter."""
        found = re.match(r"sockets: used (\d+)", _read(f"{task}/net/sockstat"))
        if not found or int(found[1]) * _LARGEST_SOCKET < room:
            return 0
        with suppress(OSError), open(f"{task}/ns/net", "rb") as namespace:
            listing = self._ask("net", namespace.fileno(), self._ss, "-Hanmxtu")
            buffers = [int(got) + max(int(sent), int(queued)) for got, sent, queued in _SOCKET_BUFFERS.findall(listing)]
            # A closed socket is not listed, but lives on for as long as what it sent is unread.
            return sum(buffers) + max(int(found[1]) - len(buffers), 0) * _USUAL_SOCKET
        return 0

    def _ask(self, kind: str, namespace: int, *argv: str) -> str:
        command = [*self._namespaces.entering(**{kind: namespace}), *argv]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env={}, check=False)
        return done.stdout.decode("latin-1")


def _read(path: str) -> str:
    with suppress(OSError), open(path, encoding="latin-1", newline="\n") as file:
        return file.read()
    return ""


def _kilobytes(status: dict[str, str], *keys: str) -> int:
    return sum(int(status.get(key, "0").split()[0]) for key in keys) << 10


def _host_use() -> tuple[int, int]:
    """Return the host's shared memory, and the swap that it uses."""
    info = dict(re.findall(r"(\w+):(.*)", _read("/proc/meminfo")))
    return _kilobytes(info, "Shmem"), _kilobytes(info, "SwapTotal") - _kilobytes(info, "SwapFree")


def _descriptors(task: str, status: dict[str, str]) -> int:
    try:
        return len(os.listdir(f"{task}/fd")) * _PER_DESCRIPTOR
    except PermissionError:  # It is not dumpable.
        return int(status.get("FDSize", 0)) * _PER_DESCRIPTOR


def _use_of(path: bytes, device: str) -> Iterator[tuple[str, int]]:
    fd = os.open(path, os.O_PATH)
    try:
        if os.fstat(fd).st_dev == os.makedev(*map(int, device.split(":"))):
            disk = os.fstatvfs(fd)
            yield device, (disk.f_blocks - disk.f_bfree) * disk.f_frsize + ((disk.f_files - disk.f_ffree) << 10)
    finally:
        os.close(fd)
