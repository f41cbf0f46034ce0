"""A virtual machine as both drivers see it, and what a driver has to do."""

import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bellglass.sandbox.vm.hypervisors.jail import GUEST4, GUEST6, ROUTER4, ROUTER6, SCRATCH, Hypervisor

STATE, MEMORY = "state", "memory"
"""The files of a snapshot."""
MOST_DISKS = 12
"""Beside the root and scratch disks. Firecracker has interrupt lines for few more devices."""
_SLOTS_AT_A_TIME = 4


@dataclass(frozen=True)
class Machine:
    kernel: Path
    initramfs: Path
    root: Path
    disks: tuple[Path, ...]
    """The image, if there is one, and then the mounts."""
    memory_mb: int
    cpus: int
    disk_mb: int

    @property
    def slots(self) -> int:
        """Room for `disks`, rounded up so that runs with different mounts can share a snapshot."""
        return max(1, -(-len(self.disks) // _SLOTS_AT_A_TIME)) * _SLOTS_AT_A_TIME

    @property
    def drives(self) -> tuple[str, ...]:
        """The disks' names in the jail, in the order that the guest expects."""
        return ("root", SCRATCH, *(f"disk{number}" for number in range(self.slots)))

    @property
    def files(self) -> dict[str, Path]:
        """The host files that the hypervisor reads. The guest never looks at a spare slot."""
        disks = (*self.disks, *[self.root] * self.slots)
        named = dict(zip(self.drives[2:], disks, strict=False))
        return {"kernel": self.kernel, "initramfs": self.initramfs, "root": self.root, **named}


def boot_arguments(link: str, *more: str) -> str:
    """Return the kernel's command line. It hands the `bellglass_` settings to init as environment variables."""
    network = f"ip4={GUEST4}/30", f"ip6={GUEST6}/126", f"router4={ROUTER4}", f"router6={ROUTER6}"
    ours = (f"bellglass_{setting}" for setting in (f"link={link}", *network))
    usual = "console=ttyS0 quiet panic=-1 oops=panic pci=off apparmor=0 cryptomgr.notests random.trust_cpu=on"
    return " ".join((usual, *more, *ours))


def timer_arguments() -> tuple[str, ...]:
    """An emulated guest counts the host's CPU cycles, and hangs if it has to measure their rate itself."""
    # Linux sets BogoMIPS to twice that rate in MHz. `cpu MHz` follows the load instead.
    found = re.search(r"^bogomips\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (f"tsc_early_khz={round(float(found[1]) * 500) if found else 2_000_000}", "tsc=reliable")


class Guest(Protocol):
    """A machine that is running."""

    hypervisor: Hypervisor
    line: socket.socket
    """Connected to the manager."""

    def save(self) -> None:
        """Stop for good, and write the snapshot that `Driver.boot` was told to expect."""

    def close(self) -> None: ...


class Driver(Protocol):
    """A hypervisor. Its methods raise `GuestFault` if the machine does not come up."""

    identity: tuple[object, ...]
    """All about the hypervisor that a snapshot depends on."""
    notes: list[str]
    versions: dict[str, str]

    def boot(self, machine: Machine, saving_to: Path | None = None) -> Guest: ...

    def restore(self, machine: Machine, snapshot: Path) -> Guest: ...
