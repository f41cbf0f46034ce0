"""The QEMU driver: its `microvm` machine, under KVM where that works and software emulation elsewhere."""

import json
import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bellglass.sandbox.outer.namespaces import STAGE, Namespaces
from bellglass.sandbox.protocol import Blueprint
from bellglass.sandbox.vm import store
from bellglass.sandbox.vm.channel import PATIENCE, GuestFault
from bellglass.sandbox.vm.hypervisors.jail import GUEST_MAC, SCRATCH, TAP, Furniture, Hypervisor, confined
from bellglass.sandbox.vm.hypervisors.machine import MEMORY, STATE, Machine, boot_arguments, timer_arguments
from bellglass.sandbox.vm.programs import call, find
from bellglass.sandbox.vm.sandbox import VmSandbox
from bellglass.sandbox.vm.start import explained, last_words

PROGRAM = "qemu-system-x86_64"
PROBE_SECONDS = 8
_JAIL = f"{STAGE}/qemu"
# x86-64-v2, which current wheels and agent CLIs need. With AVX as well, the C library picks code that emulates slowly.
EMULATED_CPU = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+aes,+pclmulqdq,+rdrand"
_SECCOMP = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"


def version(program: str) -> str:
    said = call([program, "--version"], "Install QEMU again").decode(errors="replace")
    return next(iter(said.partition("version ")[2].split()), "unknown")


class QemuSandbox(VmSandbox):
    name = "qemu"

    def __init__(self, blueprint: Blueprint) -> None:
        program = os.path.realpath(find(PROGRAM))
        super().__init__(blueprint, lambda namespaces, machine: Qemu(program, namespaces, machine))


class Qemu:
    def __init__(self, program: str, namespaces: Namespaces, machine: Machine) -> None:
        self._program = program
        self._namespaces = namespaces
        build = os.stat(program)
        # What was learnt holds until the host boots again, or QEMU or the guest changes.
        host = Path("/proc/sys/kernel/random/boot_id").read_text(), os.access("/dev/kvm", os.R_OK | os.W_OK)
        key = store.digest(program, build.st_mtime_ns, host, machine.kernel.stat().st_mtime_ns)
        folder = store.cached(store.shelf("probes") / key, lambda folder: self._probe(machine, folder))
        release, obstacle = json.loads((folder / "probe.json").read_bytes())
        self._kvm = not obstacle
        self.notes = [f"QEMU uses software emulation: {obstacle}" if obstacle else "QEMU uses KVM"]
        self.versions = {"qemu": release}
        self.identity: tuple[object, ...] = (program, build.st_mtime_ns, self._options(machine, self._kvm))

    def _probe(self, machine: Machine, folder: Path) -> None:
        store.forget_unused("probes")
        (folder / "probe.json").write_text(json.dumps((version(self._program), self._kvm_obstacle(machine))))

    def _kvm_obstacle(self, machine: Machine) -> str:
        """/dev/kvm can open and still not run a guest, as under some nested virtualisation. Only a boot tells."""
        if not os.access("/dev/kvm", os.R_OK | os.W_OK):
            return "you may not open /dev/kvm" if os.path.exists("/dev/kvm") else "there is no /dev/kvm"
        small = Machine(machine.kernel, machine.initramfs, machine.root, (), memory_mb=256, cpus=1, disk_mb=1)
        furniture = Furniture(small.files, small.disk_mb, small.memory_mb)
        hypervisor = self._start(furniture, self._options(small, True, "bellglass_probe=1"), (), kvm=True)
        try:
            ended = hypervisor.ended(PROBE_SECONDS)
        finally:
            hypervisor.kill()
        if b"bellglass: reached init" in hypervisor.console:
            return ""
        return f"under KVM, a guest did not boot {f'({last_words(hypervisor)})' if ended else f'in {PROBE_SECONDS} s'}"

    def boot(self, machine: Machine, saving_to: Path | None = None) -> "QemuGuest":
        writable = {MEMORY: saving_to / MEMORY} if saving_to else {}
        return self._launch(machine, Furniture(machine.files, machine.disk_mb, machine.memory_mb, writable), saving_to)

    def restore(self, machine: Machine, snapshot: Path) -> "QemuGuest":
        # QEMU before 8.2 wants to write even to memory that it maps privately, so each guest gets a copy.
        furniture = Furniture(machine.files, machine.disk_mb, machine.memory_mb, copied={MEMORY: snapshot / MEMORY})
        guest = self._launch(machine, furniture, snapshot, "-incoming", "defer")
        with ExitStack() as stack:
            stack.callback(guest.close)
            with explained(guest.hypervisor):
                guest.load()
            stack.pop_all()
        return guest

    def _launch(self, machine: Machine, furniture: Furniture, snapshot: Path | None, *more: str) -> "QemuGuest":
        (line, far_line), (monitor, far_monitor) = socket.socketpair(), socket.socketpair()
        with far_line, far_monitor:
            options = [
                *self._options(machine, self._kvm),
                *("-chardev", f"socket,id=line,fd={far_line.fileno()}", "-device", "virtserialport,chardev=line"),
                *("-chardev", f"socket,id=monitor,fd={far_monitor.fileno()}", "-mon", "monitor,mode=control", *more),
            ]
            hypervisor = self._start(furniture, options, (far_line.fileno(), far_monitor.fileno()), self._kvm)
        return QemuGuest(hypervisor, line, monitor, snapshot)

    def _start(self, furniture: Furniture, options: Sequence[str], fds: Sequence[int], kvm: bool) -> Hypervisor:
        lines = confined(self._namespaces, _JAIL, [self._program, *options], kvm)
        return Hypervisor(self._namespaces, _JAIL, furniture, lines, fds)

    def _options(self, machine: Machine, kvm: bool, *settings: str) -> tuple[str, ...]:
        # The attacks that the mitigations stop need a real CPU.
        emulated = () if kvm else (*timer_arguments(), "mitigations=off")
        return (
            *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-sandbox", _SECCOMP),
            *("-machine", "microvm,memory-backend=ram,x-option-roms=off", "-smp", str(machine.cpus)),
            *(("-accel", "kvm", "-cpu", "host") if kvm else ("-accel", "tcg,tb-size=256", "-cpu", EMULATED_CPU)),
            *("-m", f"{machine.memory_mb}M"),
            *("-object", f"memory-backend-file,id=ram,size={machine.memory_mb}M,mem-path={MEMORY},share=on"),
            *("-kernel", "kernel", "-initrd", "initramfs", "-serial", "stdio"),
            *("-append", boot_arguments("serial", "reboot=t", *emulated, *settings)),
            *_drives(machine),
            *("-netdev", f"tap,id=tap,ifname={TAP},script=no,downscript=no"),
            *(
                "-device",
                f"virtio-net-device,netdev=tap,mac={GUEST_MAC}",
                "-device",
                "virtio-serial-device,max_ports=2",
            ),
        )


def _drives(machine: Machine) -> Iterator[str]:
    for name in machine.drives:
        access = "cache=unsafe" if name == SCRATCH else "readonly=on"
        yield from ("-drive", f"id={name},file={name},format=raw,if=none,file.locking=off,{access}")
        yield from ("-device", f"virtio-blk-device,drive={name}")


class QemuGuest:
    def __init__(
        self, hypervisor: Hypervisor, line: socket.socket, monitor: socket.socket, snapshot: Path | None
    ) -> None:
        self.hypervisor = hypervisor
        self.line = line
        self._monitor = monitor
        self._answers = monitor.makefile("rb")
        self._snapshot = snapshot
        monitor.settimeout(PATIENCE)

    def save(self) -> None:
        self._migrate("migrate", "wb")

    def load(self) -> None:
        self._migrate("migrate-incoming", "rb")
        self._command("cont")

    def _migrate(self, command: str, mode: str) -> None:
        """Move the state of the devices. The memory is a file already, so it is left out."""
        assert self._snapshot
        self._command("qmp_capabilities")
        self._command("stop")
        self._command("migrate-set-capabilities", capabilities=[{"capability": "x-ignore-shared", "state": True}])
        with (self._snapshot / STATE).open(mode) as state:
            self._command("getfd", state.fileno(), fdname=STATE)
        self._command(command, uri=f"fd:{STATE}")
        deadline = time.monotonic() + PATIENCE
        while (status := self._command("query-migrate").get("status")) != "completed":
            if status == "failed" or time.monotonic() > deadline:
                raise GuestFault("QEMU could not move the guest's state")
            time.sleep(0.003)

    def _command(self, name: str, *fds: int, **arguments: object) -> dict[str, Any]:
        socket.send_fds(self._monitor, [json.dumps({"execute": name, "arguments": arguments}).encode()], fds)
        while line := self._answers.readline(1 << 20):
            answer = json.loads(line)
            if "error" in answer:
                raise GuestFault(f"QEMU refused `{name}`: {answer['error']['desc']}")
            if "return" in answer:
                return dict(answer["return"])
        raise GuestFault("QEMU ended")

    def close(self) -> None:
        self.hypervisor.kill()
        for end in (self._answers, self._monitor, self.line):
            end.close()
