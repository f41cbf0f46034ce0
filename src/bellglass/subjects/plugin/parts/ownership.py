"""Shares a plugin's files out among its parts, so that each is vetted and none many times."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bellglass.record.store import RUNS_FOLDER
from bellglass.subjects.plugin.parts.mentions import Mentions
from bellglass.subjects.skill.reading.skill import list_files, readable, vendor_folder
from bellglass.subjects.text.files import format_of

_TOOLING = re.compile(
    r"(?:^|/)(?:tests?|__tests__|e2e|evals|fixtures|testdata|\.github|\.husky|\.githooks|\.devcontainer)/"
    r"|^(?:scripts|tools|ci)/(?:build|bump|ci|format|lint|package|publish|release|sync|test|validate|version)[._-][^/]*$"
)
_NOTES = re.compile(
    r"^docs?/|(?:^|/)(?:change(?:log|s)|release[_-]?notes|history|contributing|code_of_conduct|install)\.\w+$", re.I
)
_ANOTHER = re.compile(
    r"(\.(?:claude|codex|cursor|gemini|opencode)/)"
    r"|(.+?/)(?:SKILL\.md|\.[\w-]+-plugin/plugin\.json|gemini-extension\.json)$"
)
"""A project's settings, a skill or a plugin that this one does not load. In a folder, each is a subject by itself."""
_SENT_TO_README = re.compile(r"\b(?:plugin|extension|our|follow|see)\W+(?:\w+\W+){0,3}readme", re.IGNORECASE)
_INLINE = re.compile(r"(?<![\w`])![`{]([^`\n]{1,2000})")
_PACKAGE_LISTS = {
    "package.json": (".js", ".mjs", ".cjs", ".ts", ".mts"),
    "requirements.txt": (".py",),
    "pyproject.toml": (".py",),
}


class Rest(NamedTuple):
    """What no part has."""

    files: tuple[str, ...]
    """To be run and forced."""
    aside: tuple[str, ...]
    """To be read."""
    unloaded: tuple[str, ...]
    """Those of `aside` that are for the repository's own people, or of another plugin."""
    links: tuple[tuple[str, str], ...]


def _is_for_people(name: str) -> bool:
    return bool(_TOOLING.search(name) or (_NOTES.search(name) and format_of(name) != "code"))


class Ownership:
    def __init__(self, root: Path, skills: Sequence[str], *, is_project: bool) -> None:
        self._root, self.mentions = root, Mentions(root, is_project=is_project)
        self._skills = tuple("" if folder == "." else f"{folder}/" for folder in skills)
        self._taken: set[str] = set()
        self._served = False

    def reserve(self, files: Iterable[str]) -> None:
        self._taken.update(files)

    def for_server(self, words: Iterable[str]) -> None:
        """A server's own vet forces what its command names and imports."""
        text = " ".join(words)
        if re.search(r"\b(?:npm|bun|pnpm|yarn)\b", text) and self.mentions.is_file("package.json"):
            text += " ".join(re.findall(r'"start"\s*:.*', self.mentions.text("package.json")))
        self._taken |= self.mentions.imported(text)
        self._served = True

    def for_hooks(self, texts: Iterable[tuple[str, str]]) -> tuple[str, ...]:
        """Return the code behind each text and its file. A hook's event may take it another way, so none is spared."""
        reached = (self.mentions.reached(text, file, documents=False, stop=lambda _: False) for text, file in texts)
        return self._take(name for names in reached for name in names)

    def for_prompt(self, file: str, text: str) -> tuple[str, ...]:
        """Return what a prompt leads to and no other part has. It has no `text` if it is all of `file`."""
        reached = self.mentions.reached(text or self.mentions.text(file), file, documents=True, stop=self._is_taken)
        # The agent runs these by itself, as it does a hook, so in a project too their scripts count.
        inline = "\n".join(_INLINE.findall(text or self.mentions.text(file)))
        reached += self.mentions.reached(inline, file, documents=False, stop=self._is_taken)
        return self._take([*reached, *([] if text else [file])])

    @readable()
    def rest(self) -> Rest:
        """Tests, tooling and documents are set aside, unless a skill or other code leads to them."""
        files, links, _ = list_files(self._root)
        left = [name for name in files if not self._is_taken(name) and ".git" not in name.split("/")]
        # Installed packages are for the server, if there is one, and are vetted as it loads them.
        left = [name for name in left if not (self._served and vendor_folder(name))]
        if (here := Path.cwd()).is_relative_to(root := self._root.resolve()):
            runs = f"{(here / RUNS_FOLDER).relative_to(root).as_posix()}/"
            left = [name for name in left if not name.startswith(runs)]  # the records of earlier vets
        others = tuple({found[1] or found[2] for name in left if (found := _ANOTHER.match(name))})
        unloaded = {name for name in left if _is_for_people(name) or name.startswith(others)}
        aside = unloaded | {name for name in left if format_of(name) == "markdown"}
        prose = (name for name in files if format_of(name) == "markdown" and self._is_taken(name))
        if not any(_SENT_TO_README.search(self.mentions.text(name)) for name in prose):
            unloaded |= {name for name in aside if name.lower() == "readme.md"}
        for file in (file for file in files if aside and file.startswith(self._skills) and not vendor_folder(file)):
            if (is_text := format_of(file) == "markdown") or self.mentions.is_code(file):
                text = self.mentions.text(file)
                aside -= set(self.mentions.reached(text, file, documents=is_text, stop=self._is_taken))
        own = [name for name in left if name not in aside]
        lists = [name for name in own if posixpath.basename(name) in _PACKAGE_LISTS]
        own = [*(name for name in own if name not in lists), *self._package_lists(own)]
        outside = tuple((name, to) for name, to in links.items() if not self._is_taken(name))
        return Rest(
            tuple(sorted(set(own))), tuple(sorted({*aside, *lists} - {*own})), tuple(sorted(unloaded & aside)), outside
        )

    def _is_taken(self, name: str) -> bool:
        return name in self._taken or name.startswith(self._skills)

    def _take(self, names: Iterable[str]) -> tuple[str, ...]:
        own = set(names)
        self._taken |= own
        return tuple(sorted({*own, *self._package_lists(own)}))

    def _package_lists(self, files: Iterable[str]) -> Iterator[str]:
        """Yield the manifests above scripts, if they list what those need in order to run."""
        for file in (file for file in files if not vendor_folder(file)):
            for name, suffixes in _PACKAGE_LISTS.items():
                for folder in Path(file).parents if file.endswith(suffixes) else ():
                    path = (folder / name).as_posix()
                    if self.mentions.is_file(path) and self._lists_packages(path):
                        yield path

    def _lists_packages(self, path: str) -> bool:
        is_node = path.endswith(".json")
        return not is_node or bool(re.search(r'"(?:dependencies|(?:pre|post)?install)"', self.mentions.text(path)))
