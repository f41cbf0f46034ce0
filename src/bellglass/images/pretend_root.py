"""Root for tools that expect many users, in a namespace that has one.

apt, tar and buildah change owners and users as they go, which fails where no other id is mapped. A seccomp filter
reports success for those calls and does nothing, so every file ends up belonging to the one user. That is the form
in which the sandbox wants an image, and it needs no subordinate ids and no setuid helper.
"""

import platform
import struct

from bellglass.errors import BellglassError

# The chown, set*id, setgroups, capset and mknod families, after each architecture's audit number.
_CALLS = {
    "x86_64": (0xC000003E, (92, 93, 94, 260, 105, 106, 113, 114, 116, 117, 119, 122, 123, 126), {133: 1, 259: 2}),
    "aarch64": (0xC00000B7, (54, 55, 143, 144, 145, 146, 147, 149, 151, 152, 159, 91), {33: 2}),
}
_LOAD, _IF_EQUAL, _IF_BITS, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _PRETEND = 0x7FFF0000, 0x00050000
_DEVICE_BIT = 0o020000
"""Set in the modes of character and block devices, and not in those of pipes, sockets and files."""


def seccomp_filter() -> bytes:
    if platform.machine() not in _CALLS:
        raise BellglassError(f"Images are not supported on {platform.machine()}", "Use an x86-64 or arm64 machine")
    architecture, calls, mode_arguments = _CALLS[platform.machine()]
    allow, pretend = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _PRETEND)
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), allow, (_LOAD, 0, 0, 0)]
    for call in calls:
        program += [(_IF_EQUAL, 0, 1, call), pretend]
    for call, index in mode_arguments.items():
        program += [
            (_IF_EQUAL, 0, 4, call),
            (_LOAD, 0, 0, 16 + 8 * index),
            (_IF_BITS, 0, 1, _DEVICE_BIT),
            pretend,
            allow,
        ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in (*program, allow))


def as_root(argv: list[str], filter_path: str) -> tuple[str, ...]:
    """Wrap a command that runs in a sandbox, where `filter_path` holds `seccomp_filter()`."""
    bwrap = ["bwrap", "--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL", "--dev-bind", "/", "/"]
    # buildah remounts /dev and /sys read-only unless they already are, with flags that a user namespace refuses.
    mounts = ["--remount-ro", "/dev", "--tmpfs", "/sys", "--remount-ro", "/sys", "--tmpfs", "/run", "--tmpfs", "/var"]
    return ("/bin/sh", "-c", 'exec "$@" 9<"$0"', filter_path, *bwrap, *mounts, "--seccomp", "9", *argv)
