"""Mounting, and the kernel's control files."""

import ctypes
import os

from bellglass.capture.abi import AT_FDCWD
from bellglass.sandbox.kernel.libc import syscall

RDONLY, NOSUID, NODEV, NOEXEC, REMOUNT, NOATIME, BIND, MOVE = 1, 2, 4, 8, 32, 1024, 4096, 8192


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    try:
        syscall("mount", *map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags), options.encode())
    except OSError as error:
        raise OSError(error.errno, error.strerror, target) from None


def bind_read_only(source: str, target: str) -> None:
    mount(source, target, flags=BIND)
    mount("", target, flags=REMOUNT | BIND | RDONLY | NOSUID | NODEV)


def copy_mount(path: str) -> int:
    return syscall("open_tree", AT_FDCWD, os.fsencode(path), 1 | os.O_CLOEXEC)  # OPEN_TREE_CLONE


def attach_mount(tree: int, path: str) -> None:
    syscall("move_mount", tree, b"", AT_FDCWD, os.fsencode(path), 4)  # MOVE_MOUNT_F_EMPTY_PATH
    os.close(tree)


def write(path: str, text: str, folder: int | None = None) -> None:
    """Write to a control file of the kernel."""
    fd = os.open(path, os.O_WRONLY, dir_fd=folder)
    try:
        os.write(fd, text.encode())
    finally:
        os.close(fd)


def read(path: str, folder: int | None = None) -> str:
    fd = os.open(path, os.O_RDONLY, dir_fd=folder)
    try:
        return os.read(fd, 1 << 16).decode()
    finally:
        os.close(fd)
