"""Putting back what a task's verifier runs on, and keeping the agent's work."""

import configparser
import os
import posixpath
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

from bellglass.analysis.detectors.task.verifier_files import VerifierFiles, module_path
from bellglass.errors import BellglassError
from bellglass.sandbox.protocol import Node, Sandbox

ASIDE = "/opt/bellglass/added"
"""Where the Python packages that the agent installed are while the verifier runs, each under its own path."""
_FINDER = "/opt/bellglass/added_modules.py"
_MOST_SETTINGS_BYTES = 1 << 20
_PATH_MAX = 4096


def survey(sandbox: Sandbox) -> dict[str, Node]:
    return {node.path: node for node in sandbox.walk("/")}


@dataclass(frozen=True)
class Restored:
    paths: tuple[str, ...]
    """What was put back or deleted."""
    replaced: tuple[str, ...]
    """Those that had taken the place of a program or library of the image."""
    env: dict[str, str]
    """What the verifier needs in order to find the agent's additions."""
    programs: tuple[str, ...]
    """The agent's own programs that stay on the search path."""
    left: frozenset[str]
    """The files that the agent made or changed, where the verifier finds them."""
    changed: frozenset[str]
    """The files from before the agent that stay changed or deleted."""
    links: dict[str, str]
    """The agent's symbolic links."""


class Baseline:
    """A sandbox's files before the agent runs. It compares states, so it needs no recorder and trusts no process."""

    def __init__(
        self,
        sandbox: Sandbox,
        image: Path | None,
        scratch: Path,
        first: Mapping[str, Node],
        nodes: Mapping[str, Node],
        rules: VerifierFiles,
    ) -> None:
        """`nodes` is a survey from now, and `first` one from before any set-up command, or empty if there was none."""
        self._sandbox, self._image, self._scratch = sandbox, image and image.resolve(), scratch
        self._nodes, self._rules = nodes, rules
        self._saved: dict[str, Path] = {}
        for path, node in nodes.items():
            set_up = bool(first) and first.get(path) != node
            only_copy = node.kind == "file" and (set_up or not self._is_in_image(node))
            if only_copy and (rules.is_trusted(path) or rules.holds_pytest_settings(path)):
                self._saved[path] = self._copy_out(node, str(len(self._saved)))

    def restore(self, env: Mapping[str, str]) -> Restored:
        """Undo the agent's changes to what the verifier runs on. No process may be alive."""
        now = survey(self._sandbox)
        changed = [path for path, old in self._nodes.items() if not _same(old, now.get(path))]
        added = [node for path, node in now.items() if path not in self._nodes]
        if any(len(os.fsencode(node.path)) >= _PATH_MAX for node in added):
            raise BellglassError("a folder is nested too deeply to be examined", "")
        back = {path for path in changed if self._goes_back(path, now.get(path))}
        # Nothing may be put back through a link that has taken a folder's place.
        back |= {parent for path in back for parent in _parents(path) if not _is_folder(now.get(parent))}
        gone = {path for path in back if path in now and now[path].kind != self._nodes[path].kind}
        kept: list[Node] = []
        for node in added:
            if gone.isdisjoint(_parents(node.path)):
                if self._intrudes(node):
                    gone.add(node.path)
                else:
                    kept.append(node)
        for path in sorted(gone):
            self._sandbox.remove(path)
        self._sandbox.put(self._original(path) for path in sorted(back))
        own_code = [path for path in (*changed, *(node.path for node in kept)) if path not in back]
        self._demote_modules(kept, [path for path in own_code if path.endswith(".py")])
        folders = {posixpath.dirname(node.path) for node in kept if ".so" in posixpath.basename(node.path)}
        # The loader finds a library under /usr/local only through its cache, which has been put back.
        libraries = sorted(folders & {"/usr/local/lib", "/usr/local/lib64"})
        search = ":".join(filter(None, (env.get("LD_LIBRARY_PATH"), *libraries)))
        undone = sorted(path for path in back | gone if "/__pycache__" not in path)
        edited = frozenset(path for path in changed if path not in back and self._nodes[path].kind != "dir")
        made = [node.path for node in kept if node.kind == "file"]
        return Restored(
            tuple(undone),
            tuple(path for path in undone if path in now and self._rules.takes_over(path)),
            {"LD_LIBRARY_PATH": search} if libraries else {},
            tuple(node.path for node in kept if posixpath.dirname(node.path) in self._rules.search_path),
            edited.union(made, (ASIDE + path for path in made)),
            edited,
            {node.path: node.target for node in (*kept, *map(now.get, edited)) if node and node.kind == "symlink"},
        )

    def shadowing(self, programs: Iterable[str]) -> Iterator[str]:
        """Yield those of the agent's programs that came before one that the verifier then installed."""
        search = [folder for folder in self._rules.search_path if _is_folder(self._nodes.get(folder))]
        own = set(programs)
        for program in sorted(own):
            folder, name = posixpath.split(program)
            others = (f"{other}/{name}" for other in search if other != folder and f"{other}/{name}" not in own)
            if any(other not in self._nodes and any(self._sandbox.walk(other)) for other in others):
                yield program

    def _goes_back(self, path: str, new: Node | None) -> bool:
        old = self._nodes[path]
        if self._rules.is_trusted(path):
            return True
        shared = self._is_shared_settings(old)
        return shared and self._pytest_settings(new) != _pytest_settings(path, self._content(path).read_bytes())

    def _intrudes(self, node: Node) -> bool:
        if self._is_shared_settings(node) and self._pytest_settings(node):
            return True
        return self._rules.would_intrude(node.path, is_link=node.kind == "symlink")

    def _is_shared_settings(self, node: Node) -> bool:
        is_file = node.kind == "file" or (node.kind != "dir" and node.path not in self._nodes)
        return is_file and self._rules.holds_pytest_settings(node.path)

    def _pytest_settings(self, node: Node | None) -> object:
        if node and (node.kind != "file" or node.size > _MOST_SETTINGS_BYTES):
            return "unknown"
        return node and _pytest_settings(node.path, b"".join(self._sandbox.read(node.path, node.size)))

    def _demote_modules(self, added: list[Node], own_code: list[str]) -> None:
        """Move installed packages out of the sight of pip and of the image's libraries: see `added_modules.py`."""
        folders = {node.path: self._rules.python_folder(node.path) for node in added}
        packages = [node for node in added if folders[node.path] not in (None, node.path)]
        tops = (node for node in added if not folders[node.path] and posixpath.dirname(node.path) in self._nodes)
        places = (module_path(node.path) or (node.kind != "file" and node.path) for node in tops)
        unnamed = (place for place in places if place and not self._rules.is_named_module(place))
        modules = {place: self._rules.is_expected_module(place) for place in unnamed}
        known = (*self._nodes, *folders)
        sites = {path for path in known if path.endswith("-packages") and self._rules.python_folder(path)}
        if not (packages or (modules and sites)):
            return
        self._sandbox.remove(ASIDE)
        self._sandbox.put(self._moved(node) for node in packages if node.kind != "other")
        for node in packages:
            if folders.get(parent := posixpath.dirname(node.path)) in (None, parent):
                self._sandbox.remove(node.path)
        source = files(__package__).joinpath("added_modules.py").read_text()
        finder = f"{source}\ninstall({ASIDE!a}, {own_code!a}, {modules!a})\n"
        line = f"import sys; exec(compile(open({_FINDER!r}).read(), {_FINDER!r}, 'exec'), {{}})\n"
        hooks = (Node(f"{site}/bellglass.pth", content=line.encode()) for site in sorted(sites))
        self._sandbox.put([Node(_FINDER, content=finder.encode()), *hooks])

    def _moved(self, node: Node) -> Node:
        content = self._copy_out(node, "moving") if node.kind == "file" else b""
        return replace(node, path=ASIDE + node.path, content=content)

    def _copy_out(self, node: Node, name: str) -> Path:
        with (self._scratch / name).open("wb") as file:
            file.writelines(self._sandbox.read(node.path, node.size))
        return self._scratch / name

    def _is_in_image(self, node: Node) -> bool:
        # The sandbox writes its own hosts, resolv.conf and the like, which could be just as long as the image's.
        if self._image is None:
            return False
        with suppress(OSError):
            same_size = os.lstat(f"{self._image}{node.path}").st_size == node.size
            return same_size and posixpath.dirname(node.path) != "/etc"
        return False

    def _original(self, path: str) -> Node:
        node = self._nodes[path]
        # With its old time, bytecode that the agent planted would pass for its own.
        return replace(node, content=self._content(path), modified=0) if node.kind == "file" else node

    def _content(self, path: str) -> Path:
        file = self._saved.get(path) or Path(f"{self._image}{path}")
        # An image's absolute links mean the host's files here.
        if path not in self._saved and (self._image is None or file.resolve() != file):
            raise BellglassError(f"the first content of {path} is not known", "")
        return file


def _same(old: Node, new: Node | None) -> bool:
    return new is not None and (old == new or (old.kind == new.kind == "dir" and old.mode == new.mode))


def _is_folder(node: Node | None) -> bool:
    return node is not None and node.kind == "dir"


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _pytest_settings(path: str, content: bytes) -> object:
    """Return pytest's part of a settings file, or `None` if it has none."""
    try:
        if path.endswith(".toml"):
            return tomllib.loads(content.decode()).get("tool", {}).get("pytest")
        parser = configparser.RawConfigParser(strict=False)
        parser.read_string(content.decode())
        return [dict(parser[name]) for name in parser if "pytest" in name] or None
    except (ValueError, AttributeError, RecursionError, configparser.Error):
        return content if b"pytest" in content else None
