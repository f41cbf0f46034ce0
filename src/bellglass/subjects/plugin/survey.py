"""All that agents would load from a folder: its marketplaces, plugins, skills, and the files of a plain project."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bellglass.record.store import RUNS_FOLDER
from bellglass.subjects.plugin.distinct import distinct
from bellglass.subjects.plugin.formats import project
from bellglass.subjects.plugin.formats.bundle import read_bundle
from bellglass.subjects.plugin.formats.components.hooks import read_hooks
from bellglass.subjects.plugin.formats.components.prompts import read_prompts, read_skill
from bellglass.subjects.plugin.formats.gemini import read_extension
from bellglass.subjects.plugin.formats.layout import above, agent_of, manifest_folders, manifest_root, manifests_of
from bellglass.subjects.plugin.formats.manifest import has_usual_places, read_plugin
from bellglass.subjects.plugin.formats.marketplace import Entry, read_marketplace
from bellglass.subjects.plugin.formats.reader import Reader
from bellglass.subjects.plugin.plugin import Plugin, UnknownPart, file_of
from bellglass.subjects.skill.reading.skill import NEVER_SEARCHED, manifest_name, readable
from bellglass.subjects.sources.limits import MAX_DEPTH

LISTED_ELSEWHERE = "../marketplace.json"
"""The file of a part that the entry of a fetched plugin declares. No path leads from one to the other."""
_NEVER_LOADED = NEVER_SEARCHED | {"site-packages"}
_FIXTURES = {"fixtures", "testdata", "test", "tests", "__tests__", "evals"}
_SAMPLES_OF_SKILLS = _FIXTURES | {"assets", "templates", "examples", "references"}


@dataclass(frozen=True)
class _Place:
    folder: Path
    depth: int = 0
    in_skill: bool = False
    in_plugin: bool = False
    in_fixture: bool = False
    """No agent loads a manifest or a config from there, and many are broken on purpose."""


@dataclass
class Survey:
    top: Path
    readers: list[Reader] = field(default_factory=list)
    elsewhere: list[Entry] = field(default_factory=list)
    """The entries of marketplaces whose plugins are not in the folder."""
    _projects: dict[tuple[Path, str], Reader] = field(default_factory=dict)
    _names: dict[Path, str] = field(default_factory=dict)
    _parsed: set[Path] = field(default_factory=set)
    _read: set[tuple[Path, str]] = field(default_factory=set)

    @readable()
    def search(self) -> "Survey":
        """Search the whole folder."""
        self.add_enclosing(self.top)
        seen = {self.top.resolve()}
        waiting = [_Place(self.top)]
        loose: list[tuple[_Place, list[str]]] = []
        while waiting:
            place = waiting.pop()
            if place.depth > MAX_DEPTH or (place.depth and not os.access(place.folder, os.R_OK | os.X_OK)):
                too_deep = f"folders more than {MAX_DEPTH} deep"
                self._not_searched(place, place.folder, too_deep if place.depth > MAX_DEPTH else "it cannot be listed")
                continue
            names = sorted(name for name in os.listdir(place.folder) if not name.startswith("._"))
            loose.append((place := self._enter(place, names), names))
            children = [place.folder / name for name in names if name not in _NEVER_LOADED]
            entered = []
            for child in sorted(filter(os.path.isdir, children), key=Path.is_symlink):
                if self._leads_on(place, child) and child.resolve() not in seen:
                    seen.add(child.resolve())
                    is_fixture = place.in_fixture or _holds_fixtures(child)
                    entered.append(replace(place, folder=child, depth=place.depth + 1, in_fixture=is_fixture))
            waiting += reversed(entered)
        # Last, so that a file which some manifest names is read as that one means it.
        for place, names in loose:
            for name in names:
                self.add_file(place.folder / name, in_skill=place.in_skill, in_fixture=place.in_fixture)
        return self

    @readable()
    def search_file(self, file: Path) -> "Survey":
        """Read a plugin by its manifest, a marketplace by its list, or else what one file of a project declares."""
        root = manifest_root(file)
        if root and file.name == "marketplace.json":
            self.top = root
            self._add_marketplaces(root, os.listdir(root))
        elif root:
            self.top = root
            self.add_plugins(root, os.listdir(root))
        else:
            self.add_enclosing(file)
            self.add_file(file)
        return self

    def plugins(self) -> list[Plugin]:
        """Return what was read. A part that a plugin has is not also its project's."""
        return distinct(reader.plugin() for reader in sorted(self.readers, key=lambda reader: not reader.name))

    @readable()
    def add_entry(self, entry: Entry, root: Path) -> None:
        """Read the plugin that a marketplace lists, which lies at `root`."""
        self._names.setdefault(root.resolve(), entry.name)
        manifests = [one for one in manifests_of(root, os.listdir(root)) if one[0].endswith("plugin.json")]
        # An agent with no manifest of its own there takes another's.
        own, _ = min(manifests, key=lambda one: one[1] != entry.agent, default=("", ""))
        reader = self._plugin(root, entry.agent, entry.name)
        reader.neighbours = entry.neighbours
        listing = Path(os.path.relpath(entry.marketplace / entry.node.file, root)).as_posix()
        node = entry.node.known_as(listing if isinstance(entry.place, Path) else LISTED_ELSEWHERE)
        # Entries that share the marketplace's own folder divide its skills among them.
        divided = bool(node["skills"]) and root.resolve() == entry.marketplace.resolve()
        read_plugin(reader, reader.table(own), node, all_skills=not divided)
        self._read.add((root.resolve(), own))

    def add_plugins(self, root: Path, names: Sequence[str]) -> bool:
        """Read each manifest of a folder. They share the name that the first one gives."""
        for file, agent in manifests_of(root, names):
            if (root.resolve(), file) in self._read:
                continue
            reader = self._plugin(root, agent, self._names.get(root.resolve()) or root.resolve().name)
            manifest = reader.table(file)
            reader.name = self._names.setdefault(root.resolve(), manifest["name"].text or reader.name)
            readers = {"gemini-extension.json": read_extension, "manifest.json": read_bundle}
            (project.read_package if file == "package.json" else readers.get(file, read_plugin))(reader, manifest)
        return root.resolve() in self._names

    def add_enclosing(self, path: Path) -> None:
        """Read what lies at `path` as part of the agent's folder that it is in, such as `.claude/commands`."""
        whole = Path(os.path.abspath(path))
        for folder in whole.parents:
            if (agent := agent_of(folder)) and project.is_loaded(agent, whole.relative_to(folder).parts[0]):
                reader = self._agent_folder(folder if path.is_absolute() else Path(os.path.relpath(folder)), agent)
                reader.parts = [part for part in reader.parts if _lies_at(reader.root / file_of(part), path)]
                return

    def add_file(self, file: Path, *, in_skill: bool = False, in_fixture: bool = False) -> None:
        folder = file.parent
        if project.is_instructions(file.name, in_skill=in_skill):
            read_prompts(self._project(self.top, ""), "instructions", file.relative_to(self.top).as_posix())
        if in_fixture or os.path.isdir(file) or not project.may_be_config(file.name):
            return
        if Path(os.path.realpath(file)) not in self._parsed:
            agent = agent_of(folder) or next((one for _, one in manifest_folders([folder.name])), "")
            root = above(folder) if agent and folder.name != "opencode" else folder
            reader = self._project(root, "opencode" if file.stem == "opencode" else agent)
            project.read_config_file(reader, Path(os.path.relpath(file, root)).as_posix())

    def _enter(self, place: _Place, names: list[str]) -> _Place:
        folder = place.folder
        if is_skill := not place.in_skill and bool(manifest_name(folder)):
            read_skill(self._project(self.top, ""), folder.relative_to(self.top).as_posix())
            place = replace(place, in_skill=True)
        if place.in_fixture:
            return place
        self._add_marketplaces(folder, names)
        if self.add_plugins(folder, names):
            return replace(place, in_plugin=True)
        if agent := agent_of(folder):
            self._agent_folder(folder, agent)
        elif not (place.in_plugin or (place.in_skill and not is_skill)):
            by_prompts = not place.in_skill and ("skills" in names or not place.depth)
            if has_usual_places(folder, by_prompts=by_prompts):
                reader = self._plugin(folder, "claude", folder.resolve().name or "plugin")
                read_plugin(reader, reader.table(None))
        elif "hooks" in names:
            reader = self._project(folder, "claude")
            if (folder / "hooks/hooks.json").resolve() not in self._parsed:
                read_hooks(reader, reader.document("hooks/hooks.json"))
        return place

    def _leads_on(self, place: _Place, child: Path) -> bool:
        if place.in_skill and child.name in _SAMPLES_OF_SKILLS:
            return False
        if child.name == RUNS_FOLDER.name and place.folder.resolve() == Path.cwd():  # Earlier vets keep copies there.
            return False
        if not child.is_symlink():
            return True
        inside = child.resolve().is_relative_to(self.top.resolve())
        # Installers link skills into an agent's folder, so a link counts if it leads straight to a skill.
        if manifest_name(child) and not place.in_skill and (inside or not place.in_plugin):
            return True
        if not inside:
            self._not_searched(place, child, f"a link to the folder {os.readlink(child)}")
        elif agent := agent_of(child):
            self._agent_folder(child, agent)
        return False

    def _not_searched(self, place: _Place, folder: Path, what: str) -> None:
        if not place.in_skill:  # A skill's own record says so.
            self._project(self.top, "").parts.append(UnknownPart(folder.relative_to(self.top).as_posix(), what))

    def _add_marketplaces(self, folder: Path, names: list[str]) -> None:
        for holder, agent in (*manifest_folders(names), (".agents/plugins", "codex")):
            if os.path.lexists(folder / holder / "marketplace.json"):
                for entry in read_marketplace(self._project(folder, agent), f"{holder}/marketplace.json"):
                    if isinstance(entry.place, Path):
                        if os.access(entry.place, os.R_OK | os.X_OK):
                            self.add_entry(entry, entry.place)
                            continue
                        entry = replace(entry, place="its folder cannot be listed")
                    self.elsewhere.append(entry)

    def _agent_folder(self, folder: Path, agent: str) -> Reader:
        is_own_root = Path(os.path.abspath(folder)).name == "opencode"
        reader = self._project(folder if is_own_root else above(folder), agent)
        project.read_agent_folder(reader, "." if is_own_root else Path(os.path.abspath(folder)).name)
        return reader

    def _plugin(self, root: Path, agent: str, name: str) -> Reader:
        self.readers.append(Reader(root, agent, name, shared=self.top, parsed=self._parsed))
        return self.readers[-1]

    def _project(self, root: Path, agent: str) -> Reader:
        if (root, agent) not in self._projects:
            self._projects[root, agent] = self._plugin(root, agent, "")
        return self._projects[root, agent]


def _holds_fixtures(folder: Path) -> bool:
    """A plugin or a skill may be called `evals` too."""
    if folder.name not in _FIXTURES or folder.parent.name.endswith(("plugins", "extensions", "skills")):
        return False
    return not (os.access(folder, os.R_OK) and manifests_of(folder, os.listdir(folder)))


def _lies_at(file: Path, path: Path) -> bool:
    return any(Path(whole(file)).is_relative_to(whole(path)) for whole in (os.path.abspath, os.path.realpath))
