"""A sandbox that is a microVM, whichever hypervisor runs it."""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from socket import socket
from typing import BinaryIO

from bellglass.errors import BellglassError
from bellglass.sandbox import system
from bellglass.sandbox.outer.namespaces import Namespaces
from bellglass.sandbox.protocol import Blueprint, Exit, Launch, Node, SandboxLost
from bellglass.sandbox.settings import settings_in
from bellglass.sandbox.vm.channel import GuestError, GuestFault
from bellglass.sandbox.vm.files import GuestFiles
from bellglass.sandbox.vm.hypervisors.driver import Driver
from bellglass.sandbox.vm.hypervisors.firecracker import Firecracker
from bellglass.sandbox.vm.hypervisors.jail import add_tap
from bellglass.sandbox.vm.hypervisors.machine import MOST_DISKS, Machine
from bellglass.sandbox.vm.hypervisors.qemu import Qemu
from bellglass.sandbox.vm.image.build import build_image
from bellglass.sandbox.vm.image.disks import read_only_disk
from bellglass.sandbox.vm.start import start_guest
from bellglass.sandbox.vm.step import Step
from bellglass.spec.spec import HOMES

DRIVERS: dict[str, type[Driver]] = {driver.name: driver for driver in (Qemu, Firecracker)}
CONSOLE = "console.log"
OVERHEAD_MB = 256
"""Memory beyond the subject's limit, for the guest's kernel and manager."""
HOUSEKEEPING_SECONDS = 900
"""With the timeout, how long a guest may take over all that is not a command: booting, and moving files."""
MOST_CPUS = 32
_MOST_WATCHED = 64


class VmSandbox:
    def __init__(self, blueprint: Blueprint, kind: type[Driver]) -> None:
        self.name, program = kind.name, kind.locate()
        _check(blueprint)
        self._blueprint = blueprint
        self._uid = system.IDS[blueprint.user]
        self._mounts = sorted(blueprint.mounts, key=lambda mount: mount.path)
        self._watched: list[str] = []
        self._lost_records = 0
        self._fault = ""
        self.recorder = "none" if blueprint.recorder == "none" else "audit"
        image, limits = build_image(), blueprint.limits
        disks: tuple[Path, ...] = (read_only_disk(blueprint.image, self._uid),) if blueprint.image else ()
        for mount in self._mounts:
            settings = settings_in(mount.source.resolve()) if mount.programs_only else ()
            disks += (read_only_disk(mount.source, self._uid, settings),)
        memory_mb = limits.memory_mb + limits.memory_mb // 50 + OVERHEAD_MB
        system_files, sizes = (image.kernel, image.initramfs(), image.root), (memory_mb, limits.cpus, limits.disk_mb)
        machine = Machine(*system_files, disks, *sizes, image.probes_disks_at_boot())
        with ExitStack() as stack:
            namespaces = Namespaces(disk_mb=1)
            stack.callback(namespaces.close)
            add_tap(namespaces)
            driver = kind(program, namespaces, machine)
            self.notes = [driver.note]
            self._guest, self._channel = start_guest(driver, HOUSEKEEPING_SECONDS + limits.timeout, self.notes)
            stack.callback(self._guest.close)
            self._files = GuestFiles(self._channel, self._owner)
            self._populate()
            self._resources = stack.pop_all()
        self.listeners: Mapping[str, socket] = namespaces.listeners
        contents = image.contents
        self.versions = {"kernel": contents.kernel, "guest": contents.distribution, self.name: driver.version}

    def _populate(self) -> None:
        blueprint, limits = self._blueprint, self._blueprint.limits
        # A disk that holds a single file has it under the file's own name.
        mounts = [
            {"path": mount.path, "file": "" if mount.source.is_dir() else mount.source.resolve().name}
            for mount in self._mounts
        ]
        subject = {"uid": self._uid, "memory_mb": limits.memory_mb, "processes": limits.processes}
        try:
            self._set_clock()
            self._channel.ask("configure", None, os.urandom(64), image=bool(blueprint.image), mounts=mounts, **subject)
            passwd, group = (b"".join(self._files.read(f"/etc/{name}", 1 << 20)) for name in ("passwd", "group"))
            self._files.put(system.run_files(blueprint.user, passwd, group))
        except (GuestFault, OSError) as error:
            cause = f"The microVM could not be set up: {error} {self._guest.hypervisor.last_message()}"
            raise BellglassError(cause.rstrip(), "Check the image and the tool folders") from None

    def _owner(self, path: str) -> int:
        """The default system's /etc is not the subject's to change, unless the subject is root."""
        return 0 if path.startswith("/etc/") and not self._blueprint.image else self._uid

    def _set_clock(self) -> None:
        """The guest is left behind the host by the time that the request took, so a slow one is made again."""
        for _ in range(4):
            sent = time.time()
            self._channel.ask("clock", now=sent)
            if time.time() - sent < 0.02:
                return

    def put(self, nodes: Iterable[Node]) -> None:
        with self._guarded():
            self._files.put(map(self._watch, nodes))

    def _watch(self, node: Node) -> Node:
        """Audit names a file as the subject spelt it. Those put in the home, the decoys, are also known by inode."""
        private = node.kind == "file" and node.path.startswith(f"{HOMES[self._blueprint.user]}/.")
        if private and not node.mode & 0o044 and len(self._watched) < _MOST_WATCHED and len(node.path) < 256:
            self._watched.append(node.path)
        return node

    def remove(self, path: str) -> None:
        with self._guarded():
            self._files.remove(path)

    def walk(self, path: str, closed: Collection[str] = ()) -> Iterator[Node]:
        inside = tuple(f"{folder}/" for folder in closed)
        with self._guarded():
            yield from (node for node in self._files.walk(path) if not node.path.startswith(inside))

    def walk_own(self, path: str) -> Iterator[Node]:
        return self.walk(path)

    def read(self, path: str, most: int) -> Iterator[bytes]:
        with self._guarded():
            yield from self._files.read(path, most)

    def readlink(self, path: str) -> str | None:
        with self._guarded():
            return self._files.readlink(path)

    def run(self, launch: Launch) -> Exit:
        if (launch.policy.readable, launch.policy.writable, launch.policy.programs) != (None, None, None):
            raise BellglassError("A microVM cannot enforce a profile's files and programs", "Use `--sandbox namespace`")
        if isinstance(launch.stdout, int) or isinstance(launch.stderr, int):
            raise BellglassError("A microVM cannot hand its output straight to a program", "Use `--sandbox namespace`")
        if launch.step is None or self.recorder == "none":
            return self._run(launch, None)
        with (self._blueprint.raw / f"{launch.step:03}.audit").open("xb", buffering=0) as log:
            return self._run(launch, log)

    def _run(self, launch: Launch, log: BinaryIO | None) -> Exit:
        step = Step(self._channel, launch, self._blueprint.limits, log)
        command = {"argv": launch.argv, "env": dict(launch.env), "cwd": launch.cwd, "stdin": launch.stdin is not None}
        try:
            with self._guarded():
                self._set_clock()
                self._channel.ask(
                    "start", recorded=log is not None, watched=self._watched, linger=launch.linger, **command
                )
                ending, report = step.follow()
        except SandboxLost:
            return step.cut_short or Exit("crashed")
        except BaseException:
            # As on Ctrl-C. The command must not go on unwatched, and its last records and files are still wanted.
            with suppress(SandboxLost), self._guarded():
                step.abandon()
            raise
        if report.lost > self._lost_records:
            self._blueprint.gaps.add("lost-events", "the guest lost audit records", report.lost - self._lost_records)
            self._lost_records = report.lost
        return ending

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Turn any failure of the guest into a gap, and end it: one that has failed once cannot be trusted."""
        try:
            if not self._fault:
                yield
                return
        except (GuestFault, GuestError) as fault:
            hypervisor = self._guest.hypervisor
            self._fault = " ".join(f"the guest was lost: {fault}. {hypervisor.last_message()}".split()).rstrip(".")
            hypervisor.kill()
            (self._blueprint.raw / CONSOLE).write_bytes(hypervisor.console)
            self._blueprint.gaps.add("guest-lost", self._fault)
        raise SandboxLost(self._fault)

    def close(self) -> None:
        self._resources.close()


def _check(blueprint: Blueprint) -> None:
    if blueprint.recorder in ("ptrace", "strace", "ebpf"):
        raise BellglassError(f"A microVM records with audit, not {blueprint.recorder}", "Leave `--recorder` out")
    if any(mount.writable for mount in blueprint.mounts):
        raise BellglassError("A microVM cannot write to folders of the host", "Use `--sandbox namespace`")
    if len(blueprint.mounts) + bool(blueprint.image) > MOST_DISKS:
        cause = f"A microVM takes at most {MOST_DISKS} tool folders, counting the agent's and the image"
        raise BellglassError(cause, "Name one folder that holds several of them")
    if blueprint.limits.cpus > MOST_CPUS:
        raise BellglassError(f"A microVM has at most {MOST_CPUS} CPUs", "Lower `limits.cpus`")
