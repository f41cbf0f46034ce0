"""How long a microVM takes to start from a snapshot and from nothing: `python benchmarks/vm.py`."""

import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from timing import BELLGLASS, against_target, command, interleave, machine

from bellglass.capture.gaps import Gaps
from bellglass.sandbox.backends import open_sandbox
from bellglass.sandbox.protocol import Blueprint, Exit, Launch

ROUNDS = 3


def start(folder: Path, cold: bool) -> list[str]:
    """Start a guest, record `true` in it, and throw it away."""
    os.environ["BELLGLASS_VM_COLD"] = "1" if cold else ""
    with closing(open_sandbox("qemu", Blueprint(Path(tempfile.mkdtemp(dir=folder)), Gaps()))) as sandbox:
        ending = sandbox.run(Launch(("/bin/true",), {}, "/", 60, print, print, step=0))
    assert ending == Exit("exited", 0), ending
    return sandbox.notes


def whole_run(folder: Path) -> None:
    os.environ["BELLGLASS_VM_COLD"] = ""
    command([BELLGLASS, "run", "--sandbox", "qemu", "--", "true"], cwd=folder)()


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # This builds the image and the snapshot, if they are not cached.
        print(f"{machine()}. {start(folder, cold=False)[0]}.")
        variants = {
            "cold start": lambda: start(folder, cold=True),
            "warm start": lambda: start(folder, cold=False),
            "bellglass run --sandbox qemu -- true": lambda: whole_run(folder),
        }
        times = interleave(variants, ROUNDS, warm_up=0)
    for name, taken in times.items():
        print(f"{name}: {taken.wall:.2f} s (median of {ROUNDS})")
    return 0 if against_target("warm / cold", times["warm start"].wall / times["cold start"].wall, 0.2) else 1


if __name__ == "__main__":
    sys.exit(main())
