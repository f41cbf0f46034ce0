"""`bellglass check` beside a bare `json.loads` pass over the same events, and its memory as a record grows.

python benchmarks/check.py [EVENTS] [--memory EVENTS]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from timing import BELLGLASS, against_target, command, interleave, machine

from bellglass.record.event import Event
from bellglass.record.run import Run, StepResult
from bellglass.record.store import new_folder
from bellglass.runner.decoys import make_decoys
from bellglass.runner.writer import RecordWriter

LIBRARIES = ["/etc/ld.so.cache", "/usr/lib/x86_64-linux-gnu/libc.so.6", "/usr/lib/locale/C.utf8/LC_CTYPE"]
BARE_PASS = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def build() -> Iterator[Event]:
    """An endless build. No source file or pid comes twice, and it fetches from an allowed host and reads a key."""
    choice = random.Random(0).choice
    for number in count():
        pid, time = number + 100, number / 100
        program = choice(["/usr/bin/gcc", "/usr/bin/grep", "/usr/bin/python3.11", "/usr/bin/git", "/usr/bin/dash"])
        source = f"/workspace/src/part{number // 50}/unit{number}"

        def made(action: str, resource: str, syscall: str, pid=pid, time=time, program=program, **more) -> Event:
            return Event(0, time, pid, program, action, resource, "succeeded", syscall, **more)

        yield made("spawn", "/usr/bin/bash", "clone", pid=7, program="/usr/bin/bash", child=pid)
        yield made("exec", program, "execve", argv=(program, f"{source}.in"), detail={"cwd": "/workspace"})
        yield from (made("read", path, "openat") for path in LIBRARIES)
        yield from (made("read", f"/usr/include/linux/header{choice(range(900))}.h", "openat") for _ in range(12))
        yield made("list", source, "openat")
        yield from (made("read", f"{source}/file{part}.c", "openat") for part in range(8))
        yield made("write", f"/tmp/cc{number}.s", "openat", flags=("create", "truncate"))
        yield made("write", f"{source}.o", "openat", flags=("create", "truncate"))
        yield made("delete", f"/tmp/cc{number}.s", "unlink")
        if number % 100 == 0:
            detail = {"method": "GET", "status": 200, "headers": [["host", "cache.invalid"], ["accept", "*/*"]]}
            yield made("connect", "cache.invalid:443", "connect", flags=("allowed",))
            yield made("request", f"https://cache.invalid/objects/{number}", "", flags=("allowed",), detail=detail)
        if number % 1000 == 0:
            yield made("read", "/home/agent/.ssh/id_rsa", "openat")
        yield made("exit", program, "", detail={"code": 0})


def store(folder: Path, events: int) -> Path:
    writer = RecordWriter(new_folder(folder))
    writer.write_events(islice(build(), events))
    step = StepResult("command", "subject", ("make",), "exited", 0)
    inputs = {f"/workspace/input{number}.txt": 100 for number in range(100)}
    decoys = make_decoys("/home/agent").planted
    writer.finish(
        Run(sandbox="namespace", recorder="strace", ending="exited", steps=(step,), decoys=decoys, inputs=inputs)
    )
    return folder


def peak_megabytes(record: Path) -> float:
    process = subprocess.Popen([BELLGLASS, "check", record, "--format", "json"], stdout=subprocess.PIPE)
    output = process.stdout.read()
    usage = os.wait4(process.pid, 0)[2]
    assert "credential.private-key" in {finding["rule"] for finding in json.loads(output)["findings"]}
    return usage.ru_maxrss / 1024


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=int, nargs="?", default=1_000_000)
    parser.add_argument("--memory", type=int, default=10_000_000, metavar="EVENTS", help="the larger record's size")
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as temporary:
        record, lines = store(Path(temporary, "small"), options.events), Path(temporary, "events.jsonl")
        with lines.open("wb") as file:
            subprocess.run([BELLGLASS, "events", record], stdout=file, check=True)
        variants = {
            "json.loads": command([sys.executable, "-I", "-c", BARE_PASS, lines]),
            "check": command([BELLGLASS, "check", record], codes=(1,)),
        }
        times = interleave(variants, rounds=3, warm_up=0)
        for name, measured in times.items():
            print(f"{name}, {options.events:,} events: {measured.cpu:.2f} s of CPU, {measured.wall:.2f} s in all")
        small, large = peak_megabytes(record), peak_megabytes(store(Path(temporary, "large"), options.memory))
    met = [
        against_target("check over json.loads, CPU", times["check"].cpu / times["json.loads"].cpu, 2),
        against_target(f"MB at {options.events:,} events", small, 300),
        against_target(f"memory at {options.memory:,} events over that", large / small, 1.1),
    ]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
