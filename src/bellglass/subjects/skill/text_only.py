"""The record of a skill that is only read. It needs no sandbox, and nothing of Linux."""

import shutil
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from bellglass.errors import BellglassError
from bellglass.record.record import Record, sha256
from bellglass.record.run import Run, SkillPlace
from bellglass.record.sections.section import stored
from bellglass.record.sections.skill import Exercise, SkillSection
from bellglass.record.sections.text import TextSection
from bellglass.record.store import new_folder
from bellglass.runner.writer import VERSIONS, RecordWriter, stored_spec
from bellglass.spec.spec import Spec
from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.skill.reading.skill import readable


def record_text(
    spec: Spec, out: Path | None, section: SkillSection, gather: Callable[[Path], TextSection], *skills: SkillPlace
) -> Record:
    """Write a record with no step and no event. `gather` puts the text into its raw folder."""
    started = datetime.now(UTC).isoformat()
    writer = RecordWriter(new_folder(out, "vet"))
    # From here on a killed vet is a record, so that no set passes for whole without it.
    writer.write_events(())
    try:
        with readable():
            text = gather(writer.raw)
    except BellglassError:
        shutil.rmtree(writer.folder)
        raise
    run = Run(
        started=started,
        started_in=Path.cwd().as_posix(),
        spec=stored_spec(spec),
        ending="unstarted",
        skills=skills,
        sections=stored(replace(section, only_read=True), text),
        versions=VERSIONS,
    )
    return writer.finish(run)


@readable()
def skill_place(contents: Contents, found_in: str) -> SkillPlace:
    skill = contents.skill
    hashes = {name: sha256(skill.folder / name) for name in (*skill.files, *skill.declared_in)}
    plugin = skill.plugin.name if skill.plugin else ""
    return SkillPlace(skill.name, contents.place, contents.section.source, hashes, found_in, plugin)


def unrun_section(contents: Contents) -> SkillSection:
    """List all that a vet in a sandbox would have run."""
    return replace(contents.section, exercises=(*dict.fromkeys(_exercises(contents)), *contents.section.exercises))


def _exercises(contents: Contents) -> Iterator[Exercise]:
    yield from (Exercise("script", script.path, 0, "", "not-run") for script in contents.scripts)
    for command in contents.commands:
        exercise = Exercise(command.origin, command.file, command.line, command.text[:1000], "not-run")
        if command.code or command.source:
            yield exercise
        elif command.skipped:
            yield replace(exercise, status="skipped", note=command.skipped, required=command.origin == "hook")
    for need in contents.needs:
        yield Exercise("install", need.file, need.line, " ".join((need.manager, *need.arguments))[:1000], "not-run")
