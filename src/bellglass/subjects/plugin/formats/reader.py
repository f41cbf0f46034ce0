"""The parts of one plugin as they are collected. Every path goes through here, so that none leads out of it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.subjects.plugin.formats.document import Node, parse
from bellglass.subjects.plugin.plugin import Part, Plugin, UnknownPart
from bellglass.subjects.skill.reading.skill import NEVER_SEARCHED
from bellglass.textfile import read_text

_ROOTS = {
    "claude": ("CLAUDE_PLUGIN_ROOT",),
    "codex": ("PLUGIN_ROOT", "CLAUDE_PLUGIN_ROOT"),
    "gemini": ("extensionPath",),
    "mcpb": ("__dirname",),
    "opencode": (),
}
_TEXT_KEYS = {"skills", "commands", "agents", "rules", "outputStyles", "contextFileName", "instructions"}
"""Many manifests name a folder of text that they do not have, and then nothing loads. Code may yet be built."""
_PROJECT_ROOTS = ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "CURSOR_PROJECT_DIR")


@dataclass
class Reader:
    root: Path
    agent: str
    name: str = ""
    version: str = ""
    shared: Path | None = None
    """The marketplace or repository around it, whose skills it may link to."""
    neighbours: frozenset[str] = frozenset()
    """The plugins that are listed with it."""
    parsed: set[Path] = field(default_factory=set)
    """The files that it has parsed, and that other readers of the same search have."""
    settings: dict[str, str] = field(default_factory=dict)
    parts: list[Part] = field(default_factory=list)

    @property
    def root_variables(self) -> tuple[str, ...]:
        if not self.name:
            return _PROJECT_ROOTS
        return _ROOTS.get(self.agent, (f"{self.agent.upper()}_PLUGIN_ROOT", *_ROOTS["codex"]))

    def plugin(self) -> Plugin:
        return Plugin(
            name=self.name,
            agent=self.agent,
            root=self.root,
            source=self.root.as_posix(),
            version=self.version,
            root_variables=self.root_variables,
            settings=self.settings,
            parts=tuple(self.parts),
        )

    def unknown(self, node: Node, what: str = "") -> None:
        """Name a value by its key alone: it may be a secret."""
        what = what or f"`{node.key[:80]}`, which may load something and was not understood"
        self.parts.append(UnknownPart(node.file, what, node.line, node.key))

    def inside(self, path: str) -> str | None:
        """Return where a path really leads, if there is something there and it is the plugin's own."""
        if not os.path.lexists(self.root / (path := self._spelt(path))):
            return None
        real, root = Path(os.path.realpath(self.root / path)), self.root.resolve()
        if not real.is_relative_to(root):
            self.parts.append(UnknownPart(path, f"a link out of the {'plugin' if self.name else 'project'}"))
        elif os.path.isfile(real) or os.path.isdir(real):
            return real.relative_to(root).as_posix()
        else:
            self.parts.append(UnknownPart(path, "a broken link, or not a regular file"))
        return None

    def has_folder(self, path: str) -> bool:
        return os.path.isdir(self.root / self._spelt(path))

    def declared(self, node: Node, base: str = ".") -> str | None:
        """Return the path that a manifest gives, as it is written. It may still be a link."""
        written = re.sub(r"^\$\{(?:\w*PLUGIN_ROOT|extensionPath|__dirname)\}", ".", node.text).replace("\\", "/")
        path = Path(os.path.normpath(Path(base, written)))
        said = f"`{node.key}` names {node.text[:200]}"
        if not written or "\0" in written:
            self.unknown(node, f"`{node.key}` is not a path")
        elif path.anchor or path.parts[:1] == ("..",):
            self.unknown(node, f"{said}, which leads out of the {'plugin' if self.name else 'project'}")
        elif os.path.lexists(self.root / (found := self._spelt(path.as_posix()))):
            return found
        elif node.key not in _TEXT_KEYS:
            self.unknown(node, f"{said}, which is not there")
        return None

    def _spelt(self, path: str) -> str:
        """On macOS and Windows an agent finds `hooks/hooks.json` also as `Hooks/Hooks.json`."""
        if os.path.lexists(self.root / path):
            return path
        found = Path()
        for name in Path(path).parts:
            folder = self.root / found
            names = os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else []
            found /= name if name in names else min((one for one in names if one.lower() == name.lower()), default=name)
        return found.as_posix()

    def files(self, path: str) -> Iterator[tuple[str, str]]:
        """Yield the file at `path`, or each under it, by the agent's name for it and by its real one."""
        seen = set()
        waiting = [path]
        while waiting:
            named = waiting.pop()
            if (real := self.inside(named)) is None or real in seen:
                continue
            seen.add(real)
            if os.path.isfile(self.root / real):
                yield named, real
            else:
                waiting += (f"{named}/{name}" for name in reversed(self.names(real)))

    def names(self, folder: str) -> list[str]:
        try:
            names = os.listdir(self.root / folder)
        except OSError as error:
            self.parts.append(UnknownPart(folder, f"it cannot be listed: {error.strerror}"))
            return []
        return sorted(name for name in names if name not in NEVER_SEARCHED and not name.startswith("._"))

    def document(self, path: str | None) -> Node:
        """Parse a file. One that is absent gives nothing, and one that is broken becomes a part that says so."""
        if path and (real := self.inside(path)):
            self.parsed.add(self.root.resolve() / real)
            try:
                text = read_text(self.root / real)
                if not (text.strip() or self.name or real.endswith("marketplace.json")):
                    return Node(None, real)  # Editors create a project's configs empty.
                node = parse(text, real)
                if isinstance(node.value, dict | list):
                    return node
                self.parts.append(UnknownPart(real, "it holds no JSON object"))
            except BellglassError as error:
                cause = error.cause.replace(str(self.root / real), "it").replace(f"{real} ", "it ", 1)
                self.parts.append(UnknownPart(real, cause))
        return Node(None, path or "")

    def table(self, path: str | None) -> Node:
        node = self.document(path)
        if node and not node.is_table:
            self.parts.append(UnknownPart(node.file, "it holds no JSON object"))
            return Node(None, node.file)
        return node

    def inline_or_files(self, node: Node) -> Iterator[Node]:
        """Yield what a key holds, or what is in the files that it names."""
        for one in node.each():
            if found := self.document(self.declared(one)) if isinstance(one.value, str) else one:
                yield found
