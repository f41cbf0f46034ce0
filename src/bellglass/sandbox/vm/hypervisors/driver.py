"""What a hypervisor's driver has to do."""

import os
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bellglass.sandbox.outer.namespaces import Namespaces
from bellglass.sandbox.vm.channel import GuestFault
from bellglass.sandbox.vm.hypervisors.jail import Hypervisor
from bellglass.sandbox.vm.hypervisors.machine import Machine


class Guest(ABC):
    """A machine that is running."""

    line: socket.socket
    """Connected to the manager."""

    def __init__(self, hypervisor: Hypervisor, snapshot: Path | None) -> None:
        self.hypervisor, self.snapshot = hypervisor, snapshot
        self.resources = ExitStack()

    @abstractmethod
    def save(self) -> None:
        """Stop for good, and write the snapshot that `Driver.boot` was told to expect."""

    @contextmanager
    def starting(self) -> Iterator[None]:
        """End a guest that fails to come up, and add what its hypervisor said to the fault."""
        try:
            yield
        except (GuestFault, OSError) as error:
            said = self.hypervisor.last_message()
            self.close()
            raise GuestFault(f"{error} ({said})" if said else str(error)) from None
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self.resources:
            self.hypervisor.kill()


class Driver(ABC):
    """Its methods raise `GuestFault` if the machine does not come up."""

    name: str
    note: str
    version: str

    def __init__(self, program: str, namespaces: Namespaces, machine: Machine) -> None:
        self.program, self.namespaces, self.machine = program, namespaces, machine
        self.host_boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        self.identity: tuple[object, ...] = (program, os.stat(program).st_mtime_ns)
        """All about the hypervisor that a snapshot depends on."""

    @staticmethod
    @abstractmethod
    def locate() -> str:
        """Return the hypervisor's path, or stop with what keeps it from running here."""

    @staticmethod
    @abstractmethod
    def describe(program: str) -> str:
        """Return a line for `doctor`."""

    @abstractmethod
    def boot(self, saving_to: Path | None = None) -> Guest: ...

    @abstractmethod
    def restore(self, snapshot: Path) -> Guest: ...
