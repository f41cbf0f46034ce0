"""Records made from literal events, for testing analyses and reports."""

from bellglass.record.event import Event
from bellglass.record.run import Run, StepResult
from bellglass.record.store import new_folder
from bellglass.runner.writer import RecordWriter


def event(action, resource, outcome="succeeded", *, pid=7, program="/usr/bin/bash", syscall="", time=0.0, **fields):
    return Event(0, time, pid, program, action, resource, outcome, syscall, **fields)


def make_record(folder, events=(), *, files=None, **run):
    """Store `events` as a complete run. `files` maps names within the record to their bytes."""
    writer = RecordWriter(new_folder(folder))
    for name, data in (files or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    writer.write_events(events)
    step = StepResult("command", "subject", ("bash", "job.sh"), "exited", 0)
    usual = {"sandbox": "namespace", "recorder": "strace", "ending": "exited", "steps": (step,)}
    return writer.finish(Run(**{**usual, **run}))
