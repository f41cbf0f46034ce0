"""The Firecracker driver: its HTTP API, its vsock handshake, and its jailer."""

import http.client
import json
import os
import shlex
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.sandbox.outer.namespaces import STAGE, Namespaces
from bellglass.sandbox.protocol import Blueprint
from bellglass.sandbox.vm.channel import PATIENCE, GuestFault
from bellglass.sandbox.vm.guest.frames import PORT
from bellglass.sandbox.vm.hypervisors.jail import GUEST_MAC, SCRATCH, TAP, Furniture, Hypervisor, as_real_root, confined
from bellglass.sandbox.vm.hypervisors.machine import MEMORY, STATE, Machine, boot_arguments
from bellglass.sandbox.vm.programs import call, find
from bellglass.sandbox.vm.sandbox import VmSandbox
from bellglass.sandbox.vm.start import explained

KVM = "/dev/kvm"
_API, _VSOCK, _ID = "api.sock", "vsock.sock", "bellglass"
Request = tuple[str, str, dict[str, object]]
"""A method, a path and a body."""


def locate() -> str:
    """Return Firecracker's path, or stop with what keeps it from running here."""
    program = os.path.realpath(find("firecracker"))
    if not os.access(KVM, os.R_OK | os.W_OK):
        fix = "Join the `kvm` group on a host with KVM, or use `--sandbox qemu`, which can emulate"
        raise BellglassError(f"Firecracker needs KVM, and {KVM} cannot be opened", fix)
    return program


def version(program: str) -> str:
    words = call([program, "--version"], "Install Firecracker again").decode(errors="replace").split()
    return words[1].removeprefix("v") if len(words) > 1 else "unknown"


class FirecrackerSandbox(VmSandbox):
    name = "firecracker"

    def __init__(self, blueprint: Blueprint) -> None:
        program = locate()
        super().__init__(blueprint, lambda namespaces, machine: Firecracker(program, namespaces))


def boot_requests(machine: Machine) -> list[Request]:
    # With an initramfs, no drive may be marked as the root. `reboot=k` is the only way for an x86 guest to end.
    source = {
        "kernel_image_path": "kernel",
        "initrd_path": "initramfs",
        "boot_args": boot_arguments("vsock", "reboot=k"),
    }
    drives: list[dict[str, object]] = [
        {"drive_id": name, "path_on_host": name, "is_root_device": False, "is_read_only": name != SCRATCH}
        for name in machine.drives
    ]
    return [
        ("PUT", "/machine-config", {"vcpu_count": machine.cpus, "mem_size_mib": machine.memory_mb}),
        ("PUT", "/boot-source", dict(source)),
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


class Firecracker:
    def __init__(self, program: str, namespaces: Namespaces) -> None:
        self._program = program
        self._namespaces = namespaces
        self._jailer = find("jailer") if as_real_root(namespaces) else ""
        self.notes = [f"Firecracker runs under {'its jailer' if self._jailer else 'bubblewrap: its jailer needs root'}"]
        self.versions = {"firecracker": version(program)}
        if self._jailer and version(self._jailer) != self.versions["firecracker"]:
            raise BellglassError("`jailer` and `firecracker` are of different versions", "Take both from one release")
        # A snapshot suits only the Firecracker, host kernel and CPU that made it.
        host = Path("/proc/sys/kernel/random/boot_id").read_text()
        self.identity: tuple[object, ...] = (program, os.stat(program).st_mtime_ns, host)

    def boot(self, machine: Machine, saving_to: Path | None = None) -> "FirecrackerGuest":
        writable = {name: saving_to / name for name in (STATE, MEMORY)} if saving_to else {}
        return self._launch(
            Furniture(machine.files, machine.disk_mb, machine.memory_mb, writable), boot_requests(machine), saving_to
        )

    def restore(self, machine: Machine, snapshot: Path) -> "FirecrackerGuest":
        files = {**machine.files, STATE: snapshot / STATE, MEMORY: snapshot / MEMORY}
        return self._launch(Furniture(files, machine.disk_mb, machine.memory_mb), [_RESTORE], None)

    def _launch(self, furniture: Furniture, requests: list[Request], saving_to: Path | None) -> "FirecrackerGuest":
        folder = f"{STAGE}/{os.path.basename(self._program)}/{_ID}/root"
        arguments = ["--api-sock", _API]
        if self._jailer:
            user, group = map(str, self._namespaces.ids)
            jail = [
                "--id",
                _ID,
                "--exec-file",
                self._program,
                "--uid",
                user,
                "--gid",
                group,
                "--chroot-base-dir",
                STAGE,
            ]
            lines = [shlex.join(["exec", self._jailer, *jail, "--", *arguments])]
        else:
            lines = confined(self._namespaces, folder, [self._program, *arguments], kvm=True)
        guest = FirecrackerGuest(Hypervisor(self._namespaces, folder, furniture, lines), saving_to)
        with ExitStack() as stack:
            stack.callback(guest.close)
            with explained(guest.hypervisor):
                guest.start(requests)
            stack.pop_all()
        return guest


class FirecrackerGuest:
    line: socket.socket

    def __init__(self, hypervisor: Hypervisor, saving_to: Path | None) -> None:
        self.hypervisor = hypervisor
        self._saving_to = saving_to
        self._deadline = time.monotonic() + PATIENCE
        self._resources = ExitStack()

    def start(self, requests: list[Request]) -> None:
        while (jail := self.hypervisor.open_folder(_API)) is None:
            self._wait("Firecracker did not open its API socket")
        self._jail = jail
        self._resources.callback(os.close, jail)
        for request in requests:
            self._request(*request)
        while (line := self._greet()) is None:
            self._wait("the guest's manager did not answer on vsock")
        self.line = self._resources.enter_context(line)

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
        assert self._saving_to
        for request in _SAVE:
            self._request(*request)
        # Firecracker writes out all of the memory, and most of it is zeros.
        call(
            ["fallocate", "--dig-holes", self._saving_to / MEMORY], "Check that the cache's disk can hold sparse files"
        )

    def close(self) -> None:
        self.hypervisor.kill()
        self._resources.close()
