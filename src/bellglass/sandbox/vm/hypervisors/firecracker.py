"""The Firecracker driver: its HTTP API, its vsock handshake, and its jailer."""

import json
import os
import shlex
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.sandbox.outer.init import STAGE
from bellglass.sandbox.outer.namespaces import Namespaces
from bellglass.sandbox.programs import call, find_program
from bellglass.sandbox.vm.channel import PATIENCE, GuestFault
from bellglass.sandbox.vm.guest.frames import PORT
from bellglass.sandbox.vm.hypervisors.driver import Driver, Guest
from bellglass.sandbox.vm.hypervisors.jail import KVM, Hypervisor, as_real_root, can_open, confined
from bellglass.sandbox.vm.hypervisors.machine import GUEST_MAC, MEMORY, SCRATCH, STATE, TAP, Machine, boot_arguments

_API, _VSOCK, _ID = "api.sock", "vsock.sock", "bellglass"
Request = tuple[str, str, dict[str, object]]
"""A method, a path and a body."""


def _version(program: str) -> str:
    words = call([program, "--version"], "Install Firecracker again").decode(errors="replace").split()
    return words[1].removeprefix("v") if len(words) > 1 else "unknown"


def boot_requests(machine: Machine) -> list[Request]:
    # With an initramfs, no drive may be marked as the root. `reboot=k` is the only way for an x86 guest to end.
    source = {"kernel_image_path": "kernel", "initrd_path": "initramfs"}
    drives: list[dict[str, object]] = [
        {"drive_id": name, "path_on_host": name, "is_root_device": False, "is_read_only": name != SCRATCH}
        for name in machine.drives
    ]
    return [
        ("PUT", "/machine-config", {"vcpu_count": machine.cpus, "mem_size_mib": machine.memory_mb}),
        ("PUT", "/boot-source", {**source, "boot_args": boot_arguments("vsock", "reboot=k")}),
        *(("PUT", f"/drives/{drive['drive_id']}", drive) for drive in drives),
        ("PUT", "/network-interfaces/eth0", {"iface_id": "eth0", "host_dev_name": TAP, "guest_mac": GUEST_MAC}),
        ("PUT", "/vsock", {"guest_cid": 3, "uds_path": _VSOCK}),
        ("PUT", "/actions", {"action_type": "InstanceStart"}),
    ]


# A snapshot names its drives, tap and vsock as they were, and every jail has them under those same names.
_RESTORE: Request = (
    "PUT",
    "/snapshot/load",
    {"snapshot_path": STATE, "mem_backend": {"backend_type": "File", "backend_path": MEMORY}, "resume_vm": True},
)
_SAVE: list[Request] = [
    ("PATCH", "/vm", {"state": "Paused"}),
    ("PUT", "/snapshot/create", {"snapshot_type": "Full", "snapshot_path": STATE, "mem_file_path": MEMORY}),
]


class Firecracker(Driver):
    name = "firecracker"

    def __init__(self, program: str, namespaces: Namespaces, machine: Machine) -> None:
        super().__init__(program, namespaces, machine)
        self._jailer = find_program("jailer") if as_real_root(namespaces) else ""
        self.note = f"Firecracker runs under {'its jailer' if self._jailer else 'bubblewrap: its jailer needs root'}"
        self.version = _version(program)
        if self._jailer and _version(self._jailer) != self.version:
            raise BellglassError("`jailer` and `firecracker` are of different versions", "Take both from one release")
        # A snapshot suits only the Firecracker, host kernel and CPU that made it.
        self.identity += (self.host_boot,)

    @staticmethod
    def locate() -> str:
        program = os.path.realpath(find_program("firecracker"))
        if not can_open(KVM):
            fix = "Join the `kvm` group on a host with KVM, or use `--sandbox qemu`, which can emulate"
            raise BellglassError(f"Firecracker needs KVM, and {KVM} cannot be opened", fix)
        return program

    @staticmethod
    def describe(program: str) -> str:
        if os.geteuid() == 0:
            find_program("jailer")
        return f"Firecracker {_version(program)}"

    def boot(self, saving_to: Path | None = None) -> Guest:
        writable = {name: saving_to / name for name in (STATE, MEMORY)} if saving_to else {}
        return self._launch(replace(self.machine, writable=writable), boot_requests(self.machine), saving_to)

    def restore(self, snapshot: Path) -> Guest:
        readable = {name: snapshot / name for name in (STATE, MEMORY)}
        return self._launch(replace(self.machine, readable=readable), [_RESTORE], snapshot)

    def _launch(self, machine: Machine, requests: list[Request], snapshot: Path | None) -> Guest:
        folder = f"{STAGE}/{os.path.basename(self.program)}/{_ID}/root"
        arguments = ["--api-sock", _API]
        if self._jailer:
            user, group = map(str, self.namespaces.ids)
            jail = ["--id", _ID, "--exec-file", self.program, "--uid", user, "--gid", group, "--chroot-base-dir", STAGE]
            lines = [shlex.join(["exec", self._jailer, *jail, "--", *arguments])]
        else:
            lines = confined(self.namespaces, folder, [self.program, *arguments], kvm=True)
        guest = FirecrackerGuest(Hypervisor(self.namespaces, folder, machine, lines), snapshot)
        with guest.starting():
            guest.start(requests)
        return guest


class FirecrackerGuest(Guest):
    def start(self, requests: list[Request]) -> None:
        self._deadline = time.monotonic() + PATIENCE
        while (jail := self.hypervisor.open_folder(_API)) is None:
            self._wait("Firecracker did not open its API socket")
        self._jail = jail
        self.resources.callback(os.close, jail)
        for request in requests:
            self._request(*request)
        while (line := self._greet()) is None:
            self._wait("the guest's manager did not answer on vsock")
        self.line = self.resources.enter_context(line)

    def _wait(self, failure: str) -> None:
        if self.hypervisor.ended(0.01) or time.monotonic() > self._deadline:
            raise GuestFault(failure)

    def _connect(self, name: str) -> socket.socket:
        while True:
            with ExitStack() as stack:
                opened = stack.enter_context(socket.socket(socket.AF_UNIX))
                opened.settimeout(PATIENCE)
                if not opened.connect_ex(f"/proc/self/fd/{self._jail}/{name}"):
                    stack.pop_all()
                    return opened
            self._wait(f"Firecracker does not listen on {name}")

    def _request(self, method: str, path: str, body: dict[str, object]) -> None:
        import http.client  # Slow to import, and a run under QEMU loads this module too.

        connection = http.client.HTTPConnection("localhost")
        connection.sock = self._connect(_API)
        try:
            headers = {"Content-Type": "application/json", "Accept": "application/json"}
            connection.request(method, path, json.dumps(body).encode(), headers)
            response = connection.getresponse()
            said = response.read(4096).decode(errors="replace")
        except http.client.HTTPException as error:
            raise GuestFault(f"Firecracker gave no answer to {method} {path}: {error!r}") from None
        finally:
            connection.close()
        if response.status >= 300:
            raise GuestFault(f"Firecracker refused {method} {path}: {' '.join(said.split())}")

    def _greet(self) -> socket.socket | None:
        """Firecracker closes the connection while nothing in the guest listens on the port."""
        answer = b""
        with ExitStack() as stack, suppress(ConnectionError):
            line = stack.enter_context(self._connect(_VSOCK))
            line.sendall(b"CONNECT %d\n" % PORT)
            # One byte at a time, as all that follows the line is the guest's.
            while len(answer) < 32 and not answer.endswith(b"\n") and (byte := line.recv(1)):
                answer += byte
            if answer.startswith(b"OK "):
                stack.pop_all()
                return line
        return None

    def save(self) -> None:
        assert self.snapshot
        for request in _SAVE:
            self._request(*request)
        # Firecracker writes out all of the memory, and most of it is zeros.
        call(["fallocate", "--dig-holes", self.snapshot / MEMORY], "Check that the cache's disk can hold sparse files")
