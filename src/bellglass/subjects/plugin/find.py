"""The subjects in a folder or an archive: its skills, the parts of its plugins, and its project's own."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.record.run import SKILL_ARCHIVES
from bellglass.record.sections.skill import Unvetted
from bellglass.spec.spec import Spec
from bellglass.subjects.plugin.formats.marketplace import Entry
from bellglass.subjects.plugin.plugin import BUNDLES, BundlePart, Plugin, SkillPart, UnknownPart
from bellglass.subjects.plugin.survey import LISTED_ELSEWHERE, Survey
from bellglass.subjects.plugin.unknown import unknown_subject
from bellglass.subjects.skill.reading.skill import MANIFEST, manifest_name, readable
from bellglass.subjects.skill.vet import PlanAgent, SkillSubject
from bellglass.subjects.subject import NothingToVetError, Search, Subject

ARCHIVES = (*SKILL_ARCHIVES, *BUNDLES)
MAX_UNPACKED = 2 << 30
"""What the archives that lie within one source may unpack to in all."""
_WHAT_TO_NAME = "Name a skill, a plugin, a marketplace, a repository, an archive or an MCP config"


@contextmanager
def find(path: Path, search: Search, plan_agent: PlanAgent) -> Iterator[Sequence[Subject]]:
    """Yield all that an agent would load from a folder, an archive, a plugin's manifest or one file of a project."""
    if not path.exists():
        raise BellglassError(f"{path} does not exist", _WHAT_TO_NAME)
    with ExitStack() as stack:
        finder = _Finder(search, plan_agent, stack, path.as_posix())
        if path.is_dir() or path.name.lower() == MANIFEST.lower():
            found = finder.subjects(Survey(path if path.is_dir() else path.parent).search())
        elif path.suffix.lower() not in ARCHIVES:
            found = finder.subjects(Survey(path.parent).search_file(path))
        elif search.portable:  # A broken archive must not stop a sweep.
            source = path.as_posix()
            found = [
                _Packed(name=path.name, source=source, files=path, found_in=source, root=path, plan_agent=plan_agent)
            ]
        else:
            found = finder.unpacked(path)
        if not found:
            is_folder = path.is_dir() or path.suffix.lower() in ARCHIVES
            cause = (
                f"holds no {MANIFEST}, plugin or agent's config" if is_folder else "is not a skill or an agent's file"
            )
            raise NothingToVetError(f"{path} {cause}", _WHAT_TO_NAME)
        yield found


def subjects_of(
    plugins: Sequence[Plugin], search: Search, plan_agent: PlanAgent, stack: ExitStack, found_in: str
) -> list[Subject]:
    """Return the subjects of plugins that have been read already. What they unpack lasts as long as `stack`."""
    return _Finder(search, plan_agent, stack, found_in).of_plugins(plugins)


@dataclass
class _Finder:
    search: Search
    plan_agent: PlanAgent
    stack: ExitStack
    found_in: str
    _depth: int = 0
    _bytes: int = 0

    def subjects(self, survey: Survey) -> list[Subject]:
        return self.of_plugins(survey.plugins()) + self._elsewhere(survey.elsewhere)

    def of_plugins(self, read: Sequence[Plugin]) -> list[Subject]:
        by_root: dict[tuple[Path, bool], list[Plugin]] = defaultdict(list)
        for plugin in read:
            by_root[plugin.root.resolve(), bool(plugin.name)].append(plugin)
        return [subject for plugins in by_root.values() for subject in self._of_root(plugins)]

    def unpacked(self, archive: Path) -> list[Subject]:
        from bellglass.scratch import scratch_folder
        from bellglass.subjects.sources.archive import unpack
        from bellglass.subjects.sources.fetched import Fetched
        from bellglass.subjects.sources.naming import as_fetched, error_as_fetched

        root = self.stack.enter_context(scratch_folder()) / "unpacked" / (archive.stem.strip(".") or "skill")
        unpack(archive, root)
        self._bytes += sum(os.lstat(Path(top, name)).st_size for top, _, names in os.walk(root) for name in names)
        fetched = Fetched(path=root, shown=archive.as_posix())
        self._depth += 1
        try:
            return as_fetched(self.subjects(Survey(root).search()), fetched)
        except BellglassError as error:
            raise error_as_fetched(error, fetched) from None
        finally:
            self._depth -= 1

    def _of_root(self, plugins: Sequence[Plugin]) -> Iterator[Subject]:
        understood = []
        rest: list[Subject] = []
        for plugin in plugins:
            parts = []
            for part in plugin.parts:
                if isinstance(part, SkillPart) and not plugin.name:
                    yield self._skill(plugin.root, plugin.root / part.folder)
                elif isinstance(part, UnknownPart):
                    rest.append(unknown_subject(plugin, part))
                elif isinstance(part, BundlePart):
                    rest += self._bundle(plugin, part.file)
                else:
                    parts.append(part)
            understood.append(replace(plugin, parts=tuple(parts)))
        if any(plugin.name or plugin.parts for plugin in understood):
            from bellglass.subjects.plugin.parts.subjects import subjects

            try:
                with readable():
                    yield from subjects(understood, self.search, self.plan_agent)
            except BellglassError as error:
                rest.append(unknown_subject(plugins[0], UnknownPart(".", error.cause), has_text=False))
        yield from rest

    def _skill(self, root: Path, folder: Path) -> Subject:
        return SkillSubject(
            name=folder.name,
            source=folder.as_posix(),
            file=(folder / (manifest_name(folder) or MANIFEST)).as_posix(),
            files=folder,
            found_in=self.found_in,
            root=root,
            plan_agent=self.plan_agent,
            progress=self.search.progress,
        )

    def _bundle(self, plugin: Plugin, file: str) -> list[Subject]:
        archive = plugin.root / file
        try:
            if self.search.portable:
                why = "an archive, which a sweep does not unpack: use `bellglass vet`"
            elif self._depth > 1:
                why = "an archive that lies within two others: unpack them, and vet the folder"
            elif self._bytes > MAX_UNPACKED:
                why = f"the archives here unpack to over {MAX_UNPACKED >> 30} GiB: vet it by itself"
            elif found := self.unpacked(archive):
                inside = [replace(one, plugin=plugin.name, plugin_folder=plugin.source) for one in found]
                return inside if plugin.name else found
            else:
                why = "an archive with nothing that was understood"
        except BellglassError as error:
            why = error.cause.replace(f"{archive} ", "it ")
        return [unknown_subject(plugin, UnknownPart(file, why), has_text=False)]

    def _elsewhere(self, entries: Sequence[Entry]) -> list[Subject]:
        if not entries:
            return []
        from bellglass.subjects.plugin.remote import fetch_entries, listed_in, unopened
        from bellglass.subjects.sources.naming import as_fetched

        found: list[Subject] = []
        for entry, fetched in fetch_entries(entries, self.search, self.stack):
            if isinstance(fetched, str):
                found.append(unopened(entry, fetched))
                continue
            # Only the plugin is installed, and not what its repository has for those who work on it.
            survey = Survey(fetched.path)
            survey.add_entry(entry, fetched.path)
            held = replace(self, found_in=fetched.path.as_posix()).subjects(survey)
            listing = listed_in(entry), entry.node.line
            named = [replace(one, plugin=entry.name, entry=listing) for one in as_fetched(held, fetched)]
            for number, one in enumerate(held):
                if Path(one.file) == Path(os.path.normpath(fetched.path / LISTED_ELSEWHERE)):
                    named[number] = replace(named[number], file=listed_in(entry))
            found += named or [unopened(entry, "it holds nothing that was understood")]
        return found


class _Packed(SkillSubject):
    """An archive of a sweep, which is opened only when its turn comes and has one record."""

    def record(self, spec: Spec, out: Path | None) -> Record:
        with ExitStack() as stack:
            found = _Finder(Search(spec), self.plan_agent, stack, self.found_in).unpacked(self.files)
            skills = [one for one in found if isinstance(one, SkillSubject)]
            if len(skills) != 1:
                raise BellglassError(f"{self.source} holds {len(skills)} skills", "Unpack it, and name the folder")
            others = (one for one in found if one is not skills[0])
            beside = (
                Unvetted(os.path.relpath(one.file or self.source, self.source), one.part or one.kind) for one in others
            )
            return replace(skills[0], beside=tuple(beside)).record(spec, out)
