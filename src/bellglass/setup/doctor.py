"""Trying each part of Bellglass on this machine."""

import importlib.util
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Literal

from bellglass.agents.registry import PRESETS, find
from bellglass.errors import BellglassError, install_extra
from bellglass.scratch import scratch_folder
from bellglass.setup.container import ways_to_record
from bellglass.spec.spec import RecorderName, Spec

_PROBE = "cat /etc/hostname > /dev/tcp/probe.invalid/80"
_EXTRAS = {"local": "transformers", "cluster": "distributed", "parquet": "pyarrow", "agentdojo": "agentdojo"}


@dataclass(frozen=True)
class Diagnosis:
    part: str
    works: bool
    detail: str
    """What was found, or the cause and the fix."""
    required: bool = False


def diagnose() -> Iterator[Diagnosis]:
    """Yield a result for each part. The sandbox, recorders and gateway are tried with a real run."""
    if sys.platform == "linux":
        yield from _recording()
    else:
        yield Diagnosis("reading and judging", True, "stored records, `vet --text-only`, `inventory` and `eval`")
        yield Diagnosis("sandbox and gateway", False, "They need Linux, which you can have as below", required=True)
        yield from (Diagnosis(part, False, command) for part, command in ways_to_record())
    for extra, module in _EXTRAS.items():
        yield _try(f"extra [{extra}]", partial(_extra, extra, module))


def _recording() -> Iterator[Diagnosis]:
    yield _try("sandbox and gateway", partial(_run_probe, "auto"), required=True)
    yield _try("eBPF recorder", partial(_run_probe, "ebpf"))
    yield _try("ptrace recorder", partial(_run_probe, "ptrace"))
    yield _try("strace recorder", partial(_run_probe, "strace"))
    for name in PRESETS:
        yield _try(f"agent {name}", partial(_agent, name))
    yield _try("qemu microVM", partial(_microvm, "qemu"))
    yield _try("firecracker microVM", partial(_microvm, "firecracker"))
    yield _try("task images", _image_tools)
    yield _try("package cache", _package_cache)


def _try(part: str, probe: Callable[[], str], required: bool = False) -> Diagnosis:
    try:
        return Diagnosis(part, True, probe(), required)
    except BellglassError as error:
        return Diagnosis(part, False, str(error), required)


def _run_probe(recorder: RecorderName) -> str:
    from bellglass.subjects.kinds import run

    with scratch_folder() as folder:
        record = run(Spec(command=("bash", "-c", _PROBE), recorder=recorder), folder / "record")
        seen = {(event.action, event.resource) for event in record.events() if event.outcome == "succeeded"}
        if record.run.gaps or not {("read", "/etc/hostname"), ("connect", "probe.invalid:80")} <= seen:
            said = record.run.gaps[0].reason if record.run.gaps else record.output(record.run.steps[0], "stderr")
            raise BellglassError(f"A trial run was not fully recorded: {said.strip()}", "Report this as a bug")
    return ", ".join(f"{name} {record.run.versions[name]}" for name in ("kernel", record.run.recorder))


def _agent(name: str) -> str:
    found = find(name)
    tested = PRESETS[name].version
    return found.version if found.version == tested else f"{found.version or found.command} (tested with {tested})"


def _microvm(name: Literal["qemu", "firecracker"]) -> str:
    """Tell whether one can run here, without booting it."""
    from bellglass.sandbox.programs import find_program
    from bellglass.sandbox.vm.hypervisors.jail import NO_TAP, TUN, can_open
    from bellglass.sandbox.vm.image.build import check_host, find_image
    from bellglass.sandbox.vm.sandbox import DRIVERS

    check_host()
    line = DRIVERS[name].describe(DRIVERS[name].locate())
    image = find_image()
    for program in ("bwrap", "ip", "mkfs.ext4", "mksquashfs", *(() if image else ("apt-get", "mmdebstrap", "lz4"))):
        find_program(program)
    if not can_open(TUN):
        raise BellglassError(f"{TUN} cannot be opened", NO_TAP)
    if image is None:
        return f"{line}; the first run builds the guest image, as does `bellglass image build`"
    return f"{line}; guest {image.contents.distribution}, Linux {image.contents.kernel}"


def _image_tools() -> str:
    from bellglass.sandbox.programs import find_program

    names = ("buildah", "skopeo", "umoci")
    for name in names:
        find_program(name, " ".join(names))
    return ", ".join(names)


def _package_cache() -> str:
    from bellglass.subjects.packages.settings import SIZE, most_bytes
    from bellglass.subjects.packages.store import Store
    from bellglass.subjects.packages.wheels import uv_mount

    most = most_bytes()
    uv_mount()
    try:
        with closing(Store()) as store:
            size = sum(store.sizes().values())
    except OSError as error:
        raise BellglassError(f"It is passed by: {error}", "Set BELLGLASS_CACHE to a folder of your own") from None
    use = f"{size / 1e6:,.0f} of {most / 1e6:,.0f} MB" if most else f"off, with {size / 1e6:,.0f} MB left in it"
    return f"{use} ({SIZE}). To clear it while nothing runs: rm -r {shlex.quote(str(store.folder))}"


def _extra(extra: str, module: str) -> str:
    if importlib.util.find_spec(module) is None:
        raise BellglassError("Not installed", install_extra(extra))
    return "installed"
