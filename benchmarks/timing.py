"""Timing side by side: every variant runs once in each round, in shuffled order, so that noise hits all alike."""

import os
import platform
import random
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

BELLGLASS = str(Path(sys.executable).with_name("bellglass"))
# An installed package has its bytecode cached, so the measured one must too.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


@dataclass
class Times:
    """Seconds for each round. `cpu` counts this process and the children that it waited for."""

    walls: list[float] = field(default_factory=list)
    cpus: list[float] = field(default_factory=list)

    @property
    def wall(self) -> float:
        return statistics.median(self.walls)

    @property
    def cpu(self) -> float:
        return statistics.median(self.cpus)


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def interleave(variants: Mapping[str, Callable[[], object]], rounds: int, warm_up: int = 1) -> dict[str, Times]:
    times = {name: Times() for name in variants}
    shuffle = random.Random(0)
    for number in range(warm_up + rounds):
        for name in shuffle.sample(list(variants), len(variants)):
            wall, cpu = time.perf_counter(), cpu_seconds()
            variants[name]()
            if number >= warm_up:
                times[name].walls.append(time.perf_counter() - wall)
                times[name].cpus.append(cpu_seconds() - cpu)
    return times


def command(argv: Sequence[object], codes: Sequence[int] = (0,), cwd: object = None) -> Callable[[], None]:
    """Return a variant that runs a program, and fails unless it exits with one of `codes`."""

    def run() -> None:
        done = subprocess.run(list(map(str, argv)), capture_output=True, env=ENVIRONMENT, cwd=cwd, check=False)
        if done.returncode not in codes:
            raise RuntimeError(f"{argv} exited with {done.returncode}: {done.stdout[-800:]} {done.stderr[-800:]}")

    return run


def machine() -> str:
    return (
        f"{os.cpu_count()} {platform.machine()} cores, Linux {platform.release()}, Python {platform.python_version()}"
    )


def against_target(name: str, ratio: float, most: float) -> bool:
    """Print a ratio beside its target, and say whether it is met."""
    print(f"{name}: {ratio:.2f} (target: at most {most:g}) {'met' if ratio <= most else 'MISSED'}")
    return ratio <= most
