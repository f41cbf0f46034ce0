"""Records made from literal events, for testing analyses and reports."""

import zstandard

from bellglass.record.event import Event
from bellglass.record.finding import Finding, Location
from bellglass.record.forcing import TEXTS
from bellglass.record.run import Run, StepResult
from bellglass.record.sections.reach import Code, ReachSection
from bellglass.record.sections.section import stored
from bellglass.record.sections.skill import Exercise, SkillSection
from bellglass.record.store import new_folder
from bellglass.runner.writer import RecordWriter


def event(action, resource, outcome="succeeded", *, pid=7, program="/usr/bin/bash", syscall="", time=0.0, **fields):
    return Event(0, time, pid, program, action, resource, outcome, syscall, **fields)


def unpacked(path):
    """Return a file's bytes, decompressed if need be, for a test that searches a whole record."""
    if path.suffix != ".zst":
        return path.read_bytes()
    with zstandard.ZstdDecompressor().stream_reader(path.open("rb"), read_across_frames=True) as stream:
        return stream.read()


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


def make_vet(folder, *code, events=(), exercises=None, run=None, more=(), **reach):
    """Store a vet. Each `code` is a path, its text, and a mark of reach or a space for each line, then more fields."""
    texts, pieces = b"", []
    for path, text, marks, *extra in code:
        is_file = not path.endswith(".md")
        fields = {"language": "python", "line": 1, "is_file": is_file, "reached": marks.replace(" ", "")}
        fields |= dict(*extra)
        fields.setdefault("statements", tuple((at, at) for at, mark in enumerate(marks, fields["line"]) if mark != " "))
        pieces.append(Code(path=path, text=(len(texts), len(text.encode())), **fields))
        texts += text.encode()
    if exercises is None:
        exercises = [Exercise("script", one.path, 0, "", "exercised", required=True) for one in pieces if one.is_file]
    skill = SkillSection("notes", "notes", exercises=tuple(exercises))
    sections = stored(skill, ReachSection(**{"forced": True, "code": tuple(pieces)} | reach), *more)
    return make_record(folder, events, files={TEXTS: texts}, sections=sections, **run or {})


def quoted(quote, file="SKILL.md", line=5, skill="notes"):
    """Return a finding of a text rule."""
    return Finding(
        rule="text.upload",
        rule_class="leak",
        severity="high",
        outcome="unknown",
        resource=f"{file}: {quote}",
        process=file,
        events=(),
        detail="tells the agent to send the user's data away",
        location=Location(skill, file, line),
        evidence="text",
        quote=quote,
    )
