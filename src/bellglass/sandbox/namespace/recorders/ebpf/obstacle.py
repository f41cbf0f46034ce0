"""What stops eBPF, as far as can be told without loading anything."""

import os
from pathlib import Path

_CAP_SYS_ADMIN, _CAP_PERFMON, _CAP_BPF = 1 << 21, 1 << 38, 1 << 39
_FIRST_PID_NAMESPACE = 0xEFFFFFFC


def obstacle() -> str:
    """Return why eBPF cannot run here, or nothing if it is worth trying."""
    held = int(Path("/proc/self/status").read_text(errors="replace").partition("CapEff:")[2].split()[0], 16)
    if not held & _CAP_SYS_ADMIN and ~held & (_CAP_BPF | _CAP_PERFMON):
        return "it needs root"
    if os.uname().machine != "x86_64":
        return "it is built for x86-64 alone"
    if not os.path.exists("/sys/kernel/btf/vmlinux"):
        return "this kernel has no BTF"
    # The kernel's filter must be told how deep our namespaces are, and a container cannot see its own depth.
    if os.stat("/proc/self/ns/pid").st_ino != _FIRST_PID_NAMESPACE:
        return "Bellglass is running inside a pid namespace"
    return ""
