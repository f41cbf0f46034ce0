"""The tests of a path that the runtime and the host share. See `Quiet.rules`."""

from __future__ import annotations


def is_kernels(path: str) -> bool:
    """Say whether the kernel makes a path up. Shared memory, and a process's folders, hold files like any others."""
    path += "/"
    is_file = path.startswith("/dev/shm/") or "/cwd/" in path or "/root/" in path
    return path.startswith(("/proc/", "/sys/", "/dev/")) and not is_file


def is_cache(path: str, rules: dict[str, tuple[str, ...]]) -> bool:
    """Say whether a path is in a cache that imports may use, or on the way to one."""
    return any(f"{path}/".startswith(folder) or folder.startswith(f"{path}/") for folder in rules["caches"])


def may_change(path: str, rules: dict[str, tuple[str, ...]]) -> bool:
    is_temporary = f"{path}/".startswith(rules["temporary"]) and not f"{path}/".startswith(rules["private"])
    return is_temporary or is_cache(path, rules)


def may_read(path: str, rules: dict[str, tuple[str, ...]]) -> bool:
    return not f"{path}/".startswith(rules["private"]) or f"{path}/".startswith(rules["caches"] + rules["packages"])
