"""Whether a microVM can run here, told without booting one."""

from bellglass.errors import BellglassError
from bellglass.sandbox.programs import find_program
from bellglass.sandbox.vm.hypervisors.jail import NO_TAP, TUN, can_open
from bellglass.sandbox.vm.image.build import check_host, find_image
from bellglass.sandbox.vm.sandbox import DRIVERS


def status(name: str) -> str:
    """Return a line for `doctor`, or raise the cause and the fix."""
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
