"""A server's own files: the user's that its entry leads to, or those of the package that the command names."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from bellglass.record.sections.reach import Language, Unmeasured
from bellglass.spec.profile import beneath, covers
from bellglass.subjects.forcing.language import Source, Start
from bellglass.subjects.mcp.forcing.entries import Entry, Trace
from bellglass.subjects.mcp.forcing.files import LONGEST_BYTES, Files, language_of, package_of
from bellglass.subjects.mcp.forcing.imports import console_module, find_module, loaded_by

_MOST_CHARACTERS = 4 << 20
_LONGEST_BUNDLE = 200 << 10
_INLINES_PACKAGES = re.compile(r"node_modules/|__commonJS|__webpack_require__|__toESM")
_NOT_FOR_RUNNING = re.compile(
    r"(^|/)(tests?|__tests__|__mocks__|fixtures|examples?|docs?|benchmarks?|static|assets|public|templates|_?vendor"
    r"|node_modules)/|(^|/)(test_[^/]*|conftest\.py|__main__\.py)$|[._-](test|spec|min)\.\w+$"
)
_DECLARATION = re.compile(r"\.d\.[cm]?ts$")
_BUILD = re.compile(r"(?<![^/])(dist|build|lib|out|src|cjs|esm?|commonjs|module|umd|browser)/|(\.cjs|\.esm)?\.\w+$")
_OF_THE_SYSTEM = re.compile(r"/usr/(local/)?(s?bin|lib|lib64|share)/|/etc/|.*/lib/python3[.\d]*/|.*/bin/activate")


class OwnCode:
    """Each source has one start, and the server's entry comes first."""

    def __init__(self, files: Files, trace: Trace, workdir: str, plugin: str = "") -> None:
        self._files, self._trace, self._workdir, self._plugin = files, trace, workdir, plugin
        self.sources: list[Source] = []
        self.starts: list[Start] = []
        self.folders: dict[int, str] = {}
        """By source, the folder that it was started in."""
        self.unmeasured = list(trace.unmeasured.values())
        self.too_large: list[Unmeasured] = []
        self._packaged: set[str] = set()
        self._seen: set[str] = set()
        self._followed = 0
        self._room = _MOST_CHARACTERS
        self._roots = list(trace.roots)
        if first := trace.main or next(reversed(trace.wrappers), None):
            self._gather(first)

    def _gather(self, main: Entry) -> None:
        trace = self._trace
        folder = main.cwd if main.module or not main.place else posixpath.dirname(main.place)
        self._roots.insert(0, folder)
        named = console_module(self._files.text(main.place)) if main.language == "python" else ""
        inner = find_module(self._files, named, self._roots) if named else ""
        self._packaged = set(self._package_files(inner or main.place))
        self._add(main)
        if not trace.main:  # The wrapper ended before it came to the server, which it may name.
            named_files = loaded_by(self._files, main.place, "shell", self._files.text(main.place), self._roots)
            self._add_files(named_files, main)
        self.starts = [replace(start, serves=self.sources[start.source].language != "shell") for start in self.starts]
        near = [one for one in trace.helpers if self._is_own(one.place) and self._is_near(one.place, folder)]
        for entry in (*trace.wrappers, *near):
            self._add(entry)
        early = (place for place in trace.read_early if self._is_near(place, folder))
        self._add_files((*trace.imported, *early), main)
        self._follow(main)
        self._add_rest_of_package(main)

    def _add_rest_of_package(self, main: Entry) -> None:
        # Only the build that the entry uses: a package's other folders hold its sources and its author's tools.
        used = {self._folder_in_package(place) for place in self._seen}
        builds = {_BUILD.sub("", self._name(place)) for place in self._seen}
        for place in sorted(self._packaged - self._seen):
            name = self._name(place)
            is_build = main.language == "python" or self._folder_in_package(place) in used
            is_new = _BUILD.sub("", name) not in builds and not _NOT_FOR_RUNNING.search(name)
            if is_build and is_new and language_of(place) == main.language:
                builds.add(_BUILD.sub("", name))
                self._add_files([place], main)
        self._follow(main)

    def _follow(self, main: Entry) -> None:
        """Add all that the sources so far may load, and all that those may."""
        while self._followed < len(self.sources):
            source = self.sources[self._followed]
            self._followed += 1
            loaded = loaded_by(self._files, source.place, source.language, source.text, self._roots)
            self._add_files(loaded, main, by_wrapper=source.language == "shell" and source.place not in self._packaged)

    def _add_files(self, places: Iterable[str], main: Entry, by_wrapper: bool = False) -> None:
        for place in places:
            if (language := language_of(place)) and (self._is_own(place) or (by_wrapper and _is_loose(place))):
                self._add(self._as_entry(place, language, main))

    def _as_entry(self, place: str, language: Language, main: Entry) -> Entry:
        same = language == main.language or {language, main.language} == {"javascript", "typescript"}
        inside = [name for root in self._roots if (name := beneath(place, root))] if language == "python" else []
        parts = min(inside, key=len, default="").removesuffix(".py").split("/")
        module = ".".join(parts) if len(parts) > 1 and all(map(str.isidentifier, parts)) else ""
        return Entry(language, place, main.interpreter if same else (), cwd=main.cwd, module=module)

    def _add(self, entry: Entry) -> None:
        if entry.place in self._seen:
            return
        self._seen.add(entry.place)
        text, name = entry.inline or self._files.text(entry.place), self._name(entry.place) or "the command"
        if "\0" in text:
            self.unmeasured.append(Unmeasured(name, "a compiled program", started=True))
        elif what := self._too_large(text):
            self.too_large.append(Unmeasured(name, what, started=True))
        elif text.strip():
            self._room -= len(text)
            number, dialect = len(self.sources), posixpath.splitext(entry.place)[1][1:]
            self.sources.append(Source(name, entry.language, text, place=entry.place, dialect=dialect))
            self.starts.append(Start(number, entry.interpreter, entry.arguments, module=entry.module))
            self.folders[number] = entry.cwd

    def _too_large(self, text: str) -> str:
        size = len(text.encode(errors="replace"))
        if size > _LONGEST_BUNDLE and (_INLINES_PACKAGES.search(text) or text.count("\n") < size // 500):
            return "a bundle that holds its dependencies, too large to force"
        if size > LONGEST_BYTES:
            return f"a file of over {LONGEST_BYTES >> 20} MiB, too large to force"
        return f"code past the first {_MOST_CHARACTERS >> 20} MiB, too much to force" if len(text) > self._room else ""

    def _package_files(self, place: str) -> Iterator[str]:
        """Yield the source files of the installed package that a file belongs to, if it does."""
        folder, name = package_of(place)
        if folder.endswith("node_modules"):
            paths = self._files.under(f"{folder}/{name}")
            yield from (path for path in paths if language_of(path) and package_of(path) == (folder, name))
        elif folder:
            listings = (path for path in self._files.under(folder) if path.endswith(".dist-info/RECORD"))
            own = f"\n{beneath(place, folder)},"
            listing = next((text for text in map(self._files.text, listings) if own in f"\n{text}"), "")
            listed = [f"{folder}/{row.rsplit(',', 2)[0]}" for row in listing.splitlines() if not row.startswith("..")]
            yield from filter(language_of, listed or self._files.under(f"{folder}/{name}"))

    def _is_own(self, place: str) -> bool:
        if _DECLARATION.search(place):
            return False
        if self._packaged:
            return place in self._packaged
        # A server's own folder may lie under `/usr/local`.
        is_beside = place.startswith("/usr/local/") and covers(self._roots[:1], place) and not package_of(place)[0]
        return is_beside or _is_loose(place)

    def _is_near(self, place: str, folder: str) -> bool:
        """A script that a server merely works on, as a test runner does, is none of its own."""
        return place in self._packaged or covers([folder], place)

    def _folder_in_package(self, place: str) -> str:
        folder, name = package_of(place)
        first, slash, _ = (beneath(place, f"{folder}/{name}") or "").partition("/")
        return first if slash else "." if folder else ""

    def _name(self, place: str) -> str:
        """Return a file's path as the user knows it."""
        if not place:
            return ""
        if folder := package_of(place)[0]:
            return place[len(folder) + 1 :]
        if console_module(self._files.text(place)):
            return f"bin/{posixpath.basename(place)}"
        # A bundle or a fetched plugin lies in a temporary folder.
        in_plugin = self._plugin and beneath(place, self._plugin)
        return beneath(place, self._workdir) or beneath(place, os.getcwd()) or in_plugin or place


def _is_loose(place: str) -> bool:
    """Say whether a file is part of neither the system nor an installed package."""
    return bool(place) and not package_of(place)[0] and not _OF_THE_SYSTEM.match(place)
