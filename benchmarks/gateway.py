"""What the gateway adds to a run that sends nothing, and how its memory and speed hold up under load."""

import os
import statistics
import subprocess
import sys
import tempfile

from timing import command, interleave, machine

ROUNDS = 15
IDLE = """
import pathlib, sys, time
from bellglass.capture.gaps import Gaps
from bellglass.sandbox.outer.namespaces import Namespaces
from bellglass.spec.policy import Policy
import bellglass.record.store
namespaces = Namespaces(16)
began = time.perf_counter()
import bellglass.gateway.authority
from bellglass.gateway.gateway import Gateway
imported = time.perf_counter()
gateway = Gateway(namespaces.listeners, Policy(), pathlib.Path(sys.argv[1]), Gaps())
gateway.start(), gateway.enter(0, "subject"), gateway.leave(), gateway.close()
print(imported - began, time.perf_counter() - imported)
namespaces.close()
"""
LOADED = """
import pathlib, resource, sys
from bellglass.runner.step import Step
from bellglass.runner.session import Session
from bellglass.spec.spec import Spec
with Session(Spec(command=("true",), recorder="none"), pathlib.Path(sys.argv[1], "record")) as session:
    step = session.run(Step("load", ("bash", "-c", sys.argv[2])))
assert step.exit_code == 0
print(step.ended - step.started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""
UPLOAD = "truncate -s {}M big && curl -sS --http1.1 -T big https://sink.invalid && rm big"
REQUESTS = "curl -sS --http1.1 'https://sink.invalid/[1-{}]' > /dev/null"


def measure(program: str, *arguments: str) -> list[float]:
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as folder:
        printed = subprocess.check_output([sys.executable, "-c", program, folder, *arguments], env=env)
    return [float(figure) for figure in printed.split()]


def main() -> None:
    print(machine())
    idle: list[list[float]] = []
    variants = {"python": command([sys.executable, "-I", "-c", "pass"]), "idle": lambda: idle.append(measure(IDLE))}
    python = interleave(variants, ROUNDS)["python"].wall
    for name, figures in zip(("import", "start to close"), zip(*idle, strict=True), strict=True):
        taken = statistics.median(figures)
        print(f"no traffic, {name}: {taken * 1000:.1f} ms, {taken / python:.2f} times `python -I -c pass`")
    for unit, script, small, large in (("MB uploaded", UPLOAD, 10, 1000), ("requests", REQUESTS, 10_000, 30_000)):
        (_, low), (seconds, high) = (measure(LOADED, script.format(size)) for size in (small, large))
        print(f"{large} {unit}: {large / seconds:.0f} a second; peak {high:.0f} MB ({low:.0f} MB for {small})")


if __name__ == "__main__":
    main()
