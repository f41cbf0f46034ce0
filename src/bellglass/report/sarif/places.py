"""From a finding, or a subject as a whole, to the user's own file and line."""

import os
import posixpath
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote

from bellglass.analysis.context.sections import sections_of
from bellglass.record.finding import Condition, Location
from bellglass.record.record import RUN, Record
from bellglass.record.run import ARCHIVE_SUFFIXES, SkillPlace


class Place(NamedTuple):
    uri: str
    line: int | None = None
    source: str = ""
    """The fetched source that `uri` counts from, if it is no file of the user's."""

    def artifact(self) -> dict[str, Any]:
        return {"uri": self.uri, **({"uriBaseId": self.source} if self.source else {})}


class Places:
    """Files under `root`, the repository, are named relative to it."""

    def __init__(self, record: Record, root: Path) -> None:
        self._record, self._root, self._sections = record, root, sections_of(record)
        self.subject = self._sections.subject

    def of_subject(self) -> Place:
        """Point at where it is declared: its SKILL.md, or its entry in a config. A plain run has only its record."""
        origin, skills = self.subject, self._record.run.skills
        if origin and origin.entry:
            return self._host(origin.entry, origin.entry_line)
        if origin and origin.file:
            return self._known(origin.file, origin.line)
        if skills and (main := next((name for name in skills[0].files if name.lower() == "skill.md"), "")):
            return self._within(skills[0].source, main, None)
        if origin and origin.fetched:
            return self._known(origin.plugin_folder or ".", None)
        if script := self._script():
            return self._host(script, None)
        if origin and origin.source and origin.source != origin.runs:
            return self._host(origin.source, None)
        return self._host(skills[0].source if skills else str(self._record.path.absolute() / RUN), None)

    def of(self, location: Location | None) -> Place:
        origin, skills = self.subject, self._record.run.skills
        if location is None or (origin and origin.entry):
            return self.of_subject()
        skill = next((skill for skill in skills if skill.name == location.skill), None)
        if folder := self._folder_around(location, skill):
            return self._within(folder, location.file, location.line)
        return self._within(skill.source, location.file, location.line) if skill else self.of_subject()

    def of_condition(self, condition: Condition) -> Place:
        if skills := self._record.run.skills:
            return self.of(Location(skills[0].name, condition.file, condition.line))
        return self._host(condition.file, condition.line)

    def _within(self, folder: str, file: str, line: int | None) -> Place:
        origin = self.subject
        if origin and origin.fetched:
            # Its files count from a skill's own folder, or else from its plugin's.
            is_skill = posixpath.basename(origin.file).lower() == "skill.md"
            base = posixpath.dirname(origin.file) if is_skill else origin.plugin_folder
            return self._known(posixpath.normpath(posixpath.join(base, file)), line)
        if folder.lower().endswith(ARCHIVE_SUFFIXES):
            return self._host(folder, None)
        return self._host(posixpath.join(folder, file), line)

    def _folder_around(self, location: Location, skill: SkillPlace | None) -> str:
        """Return the folder or archive that the user named, if the file lies there beside the skills."""
        section = self._sections.skill
        if section is None or (skill and location.file in skill.files):
            return ""
        if not any(PurePosixPath(location.file).is_relative_to(one.path) for one in section.unvetted):
            return ""
        return skill.found_in if skill else section.source

    def _script(self) -> str:
        """Return the file that a server's command names, for one that no config declares."""
        code = self._sections.mcp.code if self._sections.mcp else ()
        words = self._record.run.spec.get("command", ())
        paths = (posixpath.normpath(posixpath.join(self._record.run.started_in, word)) for word in words[1:] or words)
        return next((path for path in paths if any(PurePosixPath(path).is_relative_to(one) for one in code)), "")

    def _known(self, file: str, line: int | None) -> Place:
        origin = self.subject
        if origin and origin.fetched:
            return Place(quote(os.fsencode(file)), line, f"{origin.source}@{origin.version}")
        return self._host(file, line)

    def _host(self, name: str, line: int | None) -> Place:
        root, started_in = self._root, Path(self._record.run.started_in)
        # A record that was made in another checkout names files as this one does.
        base = started_in if started_in.is_relative_to(root) else root
        path = Path(os.path.normpath(base / name))
        # GitHub cannot show a file through a link.
        if "\0" not in name and (real := Path(os.path.realpath(path))).is_relative_to(root):
            path = real
        inside = path.is_relative_to(root)
        return Place(quote(os.fsencode(path.relative_to(root).as_posix())) if inside else path.as_uri(), line)
