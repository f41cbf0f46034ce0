"""The sandboxes, by name. Each is imported only when it is used."""

import importlib
import sys

from bellglass.errors import BellglassError
from bellglass.sandbox.protocol import Blueprint, Sandbox
from bellglass.spec.spec import SandboxName

BACKENDS: dict[SandboxName, str] = {
    "namespace": "bellglass.sandbox.namespace.bubblewrap.NamespaceSandbox",
    "qemu": "bellglass.sandbox.vm.hypervisors.qemu.QemuSandbox",
    "firecracker": "bellglass.sandbox.vm.hypervisors.firecracker.FirecrackerSandbox",
}


def open_sandbox(name: SandboxName, blueprint: Blueprint) -> Sandbox:
    """Build the sandbox that was asked for, or stop: there is no falling back to a weaker one."""
    if sys.platform != "linux":
        raise BellglassError("Sandboxes need Linux", "Record on a Linux machine; records can be judged anywhere")
    module, _, kind = BACKENDS[name].rpartition(".")
    sandbox: Sandbox = getattr(importlib.import_module(module), kind)(blueprint)
    return sandbox
