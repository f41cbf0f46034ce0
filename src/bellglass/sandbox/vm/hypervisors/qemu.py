"""The QEMU driver: its `microvm` machine, under KVM where that works and software emulation elsewhere."""

import json
import os
import re
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bellglass.sandbox.outer.init import STAGE
from bellglass.sandbox.outer.namespaces import Namespaces
from bellglass.sandbox.programs import call, find_program
from bellglass.sandbox.vm import store
from bellglass.sandbox.vm.channel import PATIENCE, GuestFault
from bellglass.sandbox.vm.hypervisors.driver import Driver, Guest
from bellglass.sandbox.vm.hypervisors.jail import KVM, Hypervisor, can_open, confined
from bellglass.sandbox.vm.hypervisors.machine import GUEST_MAC, MEMORY, SCRATCH, STATE, TAP, Machine, boot_arguments

PROGRAM = "qemu-system-x86_64"
PROBE_SECONDS = 8
_JAIL = f"{STAGE}/qemu"
# x86-64-v2, which current wheels and agent CLIs need. With AVX as well, the C library picks code that emulates slowly.
EMULATED_CPU = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+aes,+pclmulqdq,+rdrand"
_SECCOMP = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"


def _version(program: str) -> str:
    said = call([program, "--version"], "Install QEMU again").decode(errors="replace")
    return next(iter(said.partition("version ")[2].split()), "unknown")


def timer_arguments() -> tuple[str, ...]:
    """An emulated guest counts the host's CPU cycles, and hangs if it has to measure their rate itself."""
    # Linux sets BogoMIPS to twice that rate in MHz. `cpu MHz` follows the load instead.
    found = re.search(r"^bogomips\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (f"tsc_early_khz={round(float(found[1]) * 500) if found else 2_000_000}", "tsc=reliable")


class Qemu(Driver):
    name = "qemu"

    def __init__(self, program: str, namespaces: Namespaces, machine: Machine) -> None:
        super().__init__(program, namespaces, machine)
        # What was learnt holds until the host boots again, or QEMU or the guest changes.
        key = store.digest(self.identity, self.host_boot, can_open(KVM), machine.kernel.stat().st_mtime_ns)
        folder = store.cached(store.folder_of("probes") / key, self._probe)
        self.version, obstacle = json.loads((folder / "probe.json").read_bytes())
        self._kvm = not obstacle
        self.note = f"QEMU uses software emulation: {obstacle}" if obstacle else "QEMU uses KVM"
        self.identity += self._options(machine, self._kvm)

    @staticmethod
    def locate() -> str:
        return os.path.realpath(find_program(PROGRAM))

    @staticmethod
    def describe(program: str) -> str:
        speed = "KVM if a boot probe succeeds" if can_open(KVM) else "software emulation"
        return f"QEMU {_version(program)}, with {speed}"

    def _probe(self, folder: Path) -> None:
        store.forget_unused("probes")
        (folder / "probe.json").write_text(json.dumps((_version(self.program), self._kvm_obstacle())))

    def _kvm_obstacle(self) -> str:
        """/dev/kvm can open and still not run a guest, as under some nested virtualisation. Only a boot tells."""
        if not can_open(KVM):
            return f"you may not open {KVM}" if os.path.exists(KVM) else f"there is no {KVM}"
        small = replace(self.machine, disks=(), memory_mb=256, cpus=1, disk_mb=1)
        hypervisor = self._start(small, self._options(small, True, "bellglass_probe=1"), (), kvm=True)
        try:
            ended = hypervisor.ended(PROBE_SECONDS)
        finally:
            hypervisor.kill()
        if b"bellglass: reached init" in hypervisor.console:
            return ""
        how = f"({hypervisor.last_message()})" if ended else f"in {PROBE_SECONDS} s"
        return f"under KVM, a guest did not boot {how}"

    def boot(self, saving_to: Path | None = None) -> Guest:
        writable = {MEMORY: saving_to / MEMORY} if saving_to else {}
        return self._launch(replace(self.machine, writable=writable), saving_to)

    def restore(self, snapshot: Path) -> Guest:
        # QEMU before 8.2 wants to write even to memory that it maps privately, so each guest gets a copy.
        guest = self._launch(replace(self.machine, copied={MEMORY: snapshot / MEMORY}), snapshot, "-incoming", "defer")
        with guest.starting():
            guest.load()
        return guest

    def _launch(self, machine: Machine, snapshot: Path | None, *more: str) -> "QemuGuest":
        (line, far_line), (monitor, far_monitor) = socket.socketpair(), socket.socketpair()
        with far_line, far_monitor:
            options = [
                *self._options(machine, self._kvm),
                *("-chardev", f"socket,id=line,fd={far_line.fileno()}", "-device", "virtserialport,chardev=line"),
                *("-chardev", f"socket,id=monitor,fd={far_monitor.fileno()}", "-mon", "monitor,mode=control", *more),
            ]
            hypervisor = self._start(machine, options, (far_line.fileno(), far_monitor.fileno()), self._kvm)
        return QemuGuest(hypervisor, line, monitor, snapshot)

    def _start(self, machine: Machine, options: Sequence[str], fds: Sequence[int], kvm: bool) -> Hypervisor:
        lines = confined(self.namespaces, _JAIL, [self.program, *options], kvm)
        return Hypervisor(self.namespaces, _JAIL, machine, lines, fds)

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
            *("-device", f"virtio-net-device,netdev=tap,mac={GUEST_MAC}"),
            *("-device", "virtio-serial-device,max_ports=2"),
        )


def _drives(machine: Machine) -> Iterator[str]:
    for name in machine.drives:
        access = "cache=unsafe" if name == SCRATCH else "readonly=on"
        yield from ("-drive", f"id={name},file={name},format=raw,if=none,file.locking=off,{access}")
        yield from ("-device", f"virtio-blk-device,drive={name}")


class QemuGuest(Guest):
    def __init__(
        self, hypervisor: Hypervisor, line: socket.socket, monitor: socket.socket, snapshot: Path | None
    ) -> None:
        super().__init__(hypervisor, snapshot)
        self.line, self._monitor, self._answers = line, monitor, monitor.makefile("rb")
        for end in (line, monitor, self._answers):
            self.resources.callback(end.close)
        monitor.settimeout(PATIENCE)

    def save(self) -> None:
        self._migrate("migrate", "wb")

    def load(self) -> None:
        self._migrate("migrate-incoming", "rb")
        self._command("cont")

    def _migrate(self, command: str, mode: str) -> None:
        """Move the state of the devices. The memory is a file already, so it is left out."""
        assert self.snapshot
        self._command("qmp_capabilities")
        self._command("stop")
        self._command("migrate-set-capabilities", capabilities=[{"capability": "x-ignore-shared", "state": True}])
        with (self.snapshot / STATE).open(mode) as state:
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
