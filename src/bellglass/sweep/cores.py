"""How many sandboxes this machine runs at once by default."""

import os
import sys
from pathlib import Path

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def cores() -> int:
    """Workers need Linux. A container sees all of the machine's cores, and may have the time of only a few."""
    if sys.platform != "linux":
        return 1
    seen = len(os.sched_getaffinity(0))
    try:
        quota, period = map(int, _CPU_QUOTA.read_text("ascii").split())
    except (OSError, ValueError):  # There is none.
        return seen
    return max(1, min(seen, quota // period))
