"""The skills in a folder or an archive, as subjects."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from msgspec import to_builtins

from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.record.run import SKILL_ARCHIVES
from bellglass.record.sections.skill import SkillSection, Unvetted
from bellglass.spec.spec import Spec
from bellglass.subjects.skill.reading.gathering import gather_beside
from bellglass.subjects.skill.reading.skill import (
    MANIFEST,
    NEVER_SEARCHED,
    manifest_name,
    readable,
)
from bellglass.subjects.skill.reading.unvetted import beside_skills
from bellglass.subjects.skill.text_only import record_text
from bellglass.subjects.skill.vet import PlanAgent, SkillSubject
from bellglass.subjects.sources.limits import MAX_DEPTH
from bellglass.subjects.subject import Search, Subject


@contextmanager
def find(path: Path, search: Search, plan_agent: PlanAgent) -> Iterator[Sequence[Subject]]:
    """Yield each skill at `path`, and what else an agent would load there."""
    root = path.parent if path.is_file() and path.name.lower() == MANIFEST.lower() else path
    source, found_in = root.as_posix(), path.as_posix()
    named = _Packed(name=root.name, source=source, files=root, found_in=found_in, root=root, plan_agent=plan_agent)
    named = replace(named, progress=search.progress)
    if search.portable and root.is_file():
        yield [named]  # a broken archive must not stop a sweep
        return
    with named.opened() as (skills, beside):
        if not beside or (len(skills) == 1 and not search.portable):
            yield [replace(skill, beside=beside) for skill in skills]
            return
        rest = _Rest(name="not-vetted", source=found_in, root=skills[0].root, unvetted=beside)
        if search.portable:
            # Its text decides its result, so a sweep has to notice a change in that.
            read = (root / one.path for one in beside)
            code = tuple(str(one) for one in read if not one.is_symlink())
            yield [replace(rest, name=f"{path.name}-not-vetted", code=code), *skills]
        else:
            yield [*skills, rest]


@readable()
def find_skills(path: Path) -> list[Path]:
    """Return the folder of each skill at or under `path`."""
    if not path.exists():
        raise BellglassError(f"{path} does not exist", "Name a skill's folder, a folder of skills or an archive")
    if not path.is_dir():
        raise BellglassError(f"{path} is not a skill", f"Name a folder with a {MANIFEST}, or a .zip or .skill archive")
    found: list[Path] = []
    seen = {path.resolve()}
    waiting = [(path, 0)]
    while waiting:
        folder, depth = waiting.pop()
        if manifest_name(folder):
            found.append(folder)
            continue
        if depth > MAX_DEPTH:
            raise BellglassError(f"{path} has folders more than {MAX_DEPTH} deep", "Name the folder of the skills")
        children = [folder / name for name in sorted(set(os.listdir(folder)) - NEVER_SEARCHED)]
        for child in sorted(filter(os.path.isdir, children), key=Path.is_symlink):
            # Installers link skills into an agent's folder, so a link counts if it leads straight to a skill.
            if (not child.is_symlink() or manifest_name(child)) and child.resolve() not in seen:
                seen.add(child.resolve())
                waiting.append((child, depth + 1))
    if not found:
        others = ", ".join(f"{one.path} ({one.what})" for one in beside_skills(path, ())[:10])
        cause = f"{path} holds no {MANIFEST}" + (f", so nothing was vetted. It holds {others}" if others else "")
        raise BellglassError(cause, "Name a skill's folder, a folder of skills, an archive or an MCP config")
    return sorted(found)


class _Packed(SkillSubject):
    """The path that the user gave, not yet opened."""

    def record(self, spec: Spec, out: Path | None) -> Record:
        with self.opened() as (skills, beside):
            if len(skills) > 1:
                raise BellglassError(f"{self.source} holds {len(skills)} skills", "Name one of them")
            return replace(skills[0], beside=beside).record(spec, out)

    @contextmanager
    def opened(self) -> Iterator[tuple[list[SkillSubject], tuple[Unvetted, ...]]]:
        """Give the skills, and all that lies beside them."""
        root = self.files
        with ExitStack() as stack:
            if root.suffix.lower() in SKILL_ARCHIVES and root.is_file():
                from bellglass.scratch import scratch_folder
                from bellglass.subjects.sources.archive import unpack

                root = stack.enter_context(scratch_folder()) / "unpacked" / (root.stem.strip(".") or "skill")
                unpack(self.files, root)
            try:
                found = {one: (self.source / one.relative_to(root)).as_posix() for one in find_skills(root)}
                skill = partial(
                    SkillSubject, found_in=self.found_in, root=root, plan_agent=self.plan_agent, progress=self.progress
                )
                skills = [skill(name=one.name, source=source, files=one) for one, source in found.items()]
                beside = tuple(beside_skills(root, found))
                yield skills, beside
            except BellglassError as error:
                raise BellglassError(error.cause.replace(str(root), self.source), error.fix) from None


@dataclass(frozen=True, kw_only=True)
class _Rest(Subject):
    """What lies beside the skills of a folder. It gets a record, so that the folder's are not `clean` without it."""

    kind = "skill"
    runs = False

    root: Path
    unvetted: tuple[Unvetted, ...]

    def record(self, spec: Spec, out: Path | None) -> Record:
        section = SkillSection("", self.source, unvetted=self.unvetted)
        return record_text(spec, out, section, partial(gather_beside, self.root, self.unvetted))

    def settings(self) -> object:
        return [self.source, to_builtins(self.unvetted)]
