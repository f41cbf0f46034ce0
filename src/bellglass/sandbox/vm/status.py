"""Whether a microVM can run here, told without booting one."""

import os
from typing import Literal

from bellglass.errors import BellglassError
from bellglass.sandbox.vm.hypervisors import firecracker, qemu
from bellglass.sandbox.vm.hypervisors.jail import NO_TAP
from bellglass.sandbox.vm.image.build import check_host, find_image
from bellglass.sandbox.vm.programs import find


def status(name: Literal["qemu", "firecracker"]) -> str:
    """Return a line for `doctor`, or raise the cause and the fix."""
    check_host()
    if name == "qemu":
        speed = "KVM if a boot probe succeeds" if os.access("/dev/kvm", os.R_OK | os.W_OK) else "software emulation"
        line = f"QEMU {qemu.version(find(qemu.PROGRAM))}, with {speed}"
    else:
        line = f"Firecracker {firecracker.version(firecracker.locate())}"
        if os.geteuid() == 0:
            find("jailer")
    image = find_image()
    for program in ("bwrap", "ip", "mkfs.ext4", "mksquashfs", *(() if image else ("apt-get", "mmdebstrap", "lz4"))):
        find(program)
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        raise BellglassError("/dev/net/tun cannot be opened", NO_TAP)
    if image is None:
        return f"{line}; the first run builds the guest image, as does `bellglass image build`"
    return f"{line}; guest {image.contents.distribution}, Linux {image.contents.kernel}"
