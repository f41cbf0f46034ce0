"""Bringing a guest to the point where a run can begin: from a snapshot if there can be one, or else by booting."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bellglass.capture.abi import F_DUPFD, I386, X86_64
from bellglass.capture.syscalls import SYSCALLS, by_number, recorded_by
from bellglass.errors import BellglassError
from bellglass.sandbox.kernel.filters import hide, refuse
from bellglass.sandbox.vm import store
from bellglass.sandbox.vm.channel import Channel, GuestFault
from bellglass.sandbox.vm.hypervisors.jail import Hypervisor
from bellglass.sandbox.vm.hypervisors.machine import MEMORY, STATE, Driver, Guest, Machine
from bellglass.sandbox.vm.programs import last_line

_NO_SNAPSHOTS = "BELLGLASS_VM_COLD"
_MOST_SNAPSHOTS = 8


def monitoring() -> dict[str, object]:
    """Return what a guest audits and what it refuses, for 64-bit and 32-bit programs alike."""
    rules: list[dict[str, object]] = []
    for arch in (X86_64, I386):
        calls = {number: SYSCALLS[name] for number, name in by_number(recorded_by("audit"), arch).items()}
        copying = [number for number, call in calls.items() if call.action == "dup" and "command" in call.roles]
        # The manager reports exits itself.
        others = [number for number, call in calls.items() if number not in copying and call.action != "exit"]
        rules.append({"arch": arch, "calls": others, "second_argument": None})
        rules += [{"arch": arch, "calls": copying, "second_argument": command} for command in F_DUPFD]
    return {
        "rules": rules,
        # io_uring opens files and sockets with no system call for audit to see.
        "logged_filter": refuse("io_uring_setup").hex(),
        # Audit cannot see the flags of clone3, so a thread would look like a process, and it records no open_tree_attr.
        "quiet_filter": hide("clone3", "open_tree_attr").hex(),
    }


def snapshot_shelf() -> Path:
    return store.shelf("snapshots")


def last_words(hypervisor: Hypervisor) -> str:
    """Return the lines of the console that best say why a guest ended."""
    hypervisor.ended(1)
    lines = [line for line in hypervisor.console.splitlines() if line.strip()]
    # The kernel's lines begin with the time. Any other is from the manager or the hypervisor.
    others = [line for line in lines if not line.startswith(b"[")]
    telling = others[-1:] + re.findall(rb"Kernel panic.*", hypervisor.console)[:1]
    return "; ".join(map(last_line, telling or lines[-1:]))


@contextmanager
def explained(hypervisor: Hypervisor) -> Iterator[None]:
    """End a hypervisor that failed to come up, and add what it said to the fault."""
    try:
        yield
    except BaseException as error:
        words = last_words(hypervisor) if isinstance(error, GuestFault | OSError) else None
        hypervisor.kill()
        if words is None:
            raise
        raise GuestFault(f"{error} ({words})" if words else str(error)) from None


def start_guest(driver: Driver, machine: Machine, budget: float, notes: list[str]) -> tuple[Guest, Channel]:
    try:
        if os.environ.get(_NO_SNAPSHOTS):
            notes.append(f"The guest was booted, as {_NO_SNAPSHOTS} is set")
            return _connect(driver.boot(machine), budget, "prepare", **monitoring())
        key = store.digest(
            driver.identity, machine.initramfs, machine.memory_mb, machine.cpus, machine.slots, monitoring()
        )
        folder = snapshot_shelf() / key
        try:
            return _resume(driver, machine, folder, budget, notes)
        except GuestFault as fault:
            if not folder.is_dir():
                raise
            notes.append(f"A snapshot could not be restored and was made again: {fault}")
            shutil.rmtree(folder, ignore_errors=True)
            return _resume(driver, machine, folder, budget, notes)
    except GuestFault as fault:
        fix = "Run `bellglass doctor`, or rebuild the guest with `bellglass image build --force`"
        raise BellglassError(f"The microVM did not start: {fault}", fix) from None


def _resume(driver: Driver, machine: Machine, folder: Path, budget: float, notes: list[str]) -> tuple[Guest, Channel]:
    def make(partial: Path) -> None:
        """The guest that is saved never runs a subject, so nothing of one run can reach another."""
        store.forget_unused("snapshots", _MOST_SNAPSHOTS)
        for name in (STATE, MEMORY):
            (partial / name).touch()
            (partial / name).chmod(0o666)
        guest, channel = _connect(driver.boot(machine, partial), budget, "prepare", **monitoring())
        with ExitStack() as stack, explained(guest.hypervisor):
            stack.callback(guest.close)
            stack.callback(channel.close)
            guest.save()

    started = _connect(driver.restore(machine, store.cached(folder, make)), budget, "clock", now=time.time())
    notes.append("The guest started from a snapshot")
    return started


def _connect(guest: Guest, budget: float, op: str, **arguments: object) -> tuple[Guest, Channel]:
    with ExitStack() as stack:
        stack.callback(guest.close)
        channel = Channel(guest.line, budget)
        stack.callback(channel.close)
        with explained(guest.hypervisor):
            channel.ask(op, **arguments)
        stack.pop_all()
    return guest, channel
