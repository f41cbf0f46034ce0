"""The sandboxes, by name. Each is imported only when it is used."""

import sys

from bellglass.errors import BellglassError
from bellglass.sandbox.protocol import Blueprint, Sandbox
from bellglass.spec.spec import SandboxName


def open_sandbox(name: SandboxName, blueprint: Blueprint) -> Sandbox:
    """Build the sandbox that was asked for, or stop: there is no falling back to a weaker one."""
    if sys.platform != "linux":
        raise BellglassError("Sandboxes need Linux", "Record on a Linux machine; records can be judged anywhere")
    match name:
        case "namespace":
            from bellglass.sandbox.namespace.bubblewrap import NamespaceSandbox

            return NamespaceSandbox(blueprint)
        case "qemu" | "firecracker":
            from bellglass.sandbox.vm.sandbox import DRIVERS, VmSandbox

            return VmSandbox(blueprint, DRIVERS[name])
