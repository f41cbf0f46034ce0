"""`compare` on ten runs of 100,000 events, beside a bare `json.loads` pass over the same events."""

import json
import random
import sys
import tempfile
from pathlib import Path

from timing import BELLGLASS, against_target, command, interleave, machine

from bellglass.record.event import Event
from bellglass.record.run import Run
from bellglass.record.store import new_folder
from bellglass.report.events import event_lines
from bellglass.runner.writer import RecordWriter

RUNS, EVENTS = 10, 100_000
INPUTS = {f"/workspace/src/module{number}.py": 1 for number in range(2000)}


def events(seed):
    """A build: each process reads libraries and some inputs, and writes a file."""
    choose, inputs = random.Random(seed), list(INPUTS)
    for pid in range(2, EVENTS // 20 + 2):
        program = f"/usr/bin/tool{choose.randrange(30)}"
        yield Event(0, pid / 100, 1, "/usr/bin/make", "spawn", "/usr/bin/make", "succeeded", "clone", child=pid)
        yield Event(
            0, pid / 100, pid, program, "exec", program, "succeeded", "execve", argv=(program, choose.choice(inputs))
        )
        paths = [f"/usr/lib/lib{choose.randrange(500)}.so" for _ in range(12)] + choose.sample(inputs, 5)
        yield from (Event(0, pid / 100, pid, program, "read", path, "succeeded", "openat") for path in paths)
        yield Event(0, pid / 100, pid, program, "write", f"/workspace/out/{pid}.o", "succeeded", "openat")


def bare_pass(path):
    with path.open("rb") as lines:
        for line in lines:
            json.loads(line)


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    with (folder / "events.jsonl").open("wb") as plain:
        for seed in range(RUNS):
            writer = RecordWriter(new_folder(folder / "set" / str(seed)))
            writer.write_events(events(seed))
            plain.writelines(event_lines(writer.finish(Run(recorder="strace", ending="exited", inputs=INPUTS))))
    variants = {
        "json": lambda: bare_pass(folder / "events.jsonl"),
        "compare": command([BELLGLASS, "compare", folder / "set"]),
    }
    times = interleave(variants, rounds=3)

print(machine())
print(", ".join(f"{name}: {measured.wall:.2f} s" for name, measured in times.items()))
sys.exit(not against_target("compare over json.loads", times["compare"].wall / times["json"].wall, 3))
