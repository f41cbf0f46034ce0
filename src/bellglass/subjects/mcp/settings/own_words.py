"""Looking a setting up in a server's code, to tell a mode of the server's from a secret of the user's."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePath

from bellglass.sandbox.protocol import Sandbox
from bellglass.subjects.mcp.settings.code import SOURCE_SUFFIXES, find_code
from bellglass.subjects.mcp.settings.config import Server
from bellglass.subjects.mcp.settings.install import CACHES, find_install
from bellglass.subjects.mcp.settings.secrets import Use

_MOST_FILE_BYTES = 16 << 20
_MOST_BYTES = 256 << 20
_NEAR = 300
_SUFFIXES = SOURCE_SUFFIXES - {".jar", ".pyz"}
_PACKAGE = re.compile(r".*/(?:node_modules|site-packages)/((?:@[^/]+/)?[^/.]+)")
_RUNTIME = re.compile(r"/lib/python3|/bin/activate")
# Commands name these whatever the server is.
_COMMON = {"mcp", "npm", "pip", "uv", "tsx"}

Source = tuple[str, Callable[[], bytes]]


class OwnWords:
    """Code can tell one mode from another only if it spells them, and what it spells is nobody's secret."""

    def __init__(self, command: Sequence[str], sources: Iterable[Source]) -> None:
        self._command, self._sources = _dashed(" ".join(command)), sources

    @classmethod
    def on_host(cls, server: Server, workspace: Path | None) -> "OwnWords":
        if not server.command or find_install(server.command):
            return cls((), ())
        words = [part for word in server.command for part in dict.fromkeys([word, *word.split()])]
        found = [find_code(words, folder, server.env) for folder in filter(None, (server.folder, workspace))]
        return cls([word for code in found for word in code.argv], _on_host({p for code in found for p in code.paths}))

    @classmethod
    def installed(cls, command: Sequence[str], sandbox: Sandbox, home: str) -> "OwnWords":
        """Read what `npx` or `uvx` fetched. The search is done out here, so no value has to go in for it."""
        nodes = (node for cache in CACHES for node in sandbox.walk(f"{home}/{cache}"))
        paths = (node.path for node in nodes if node.kind == "file" and _PACKAGE.match(node.path))

        def reader(path: str) -> Callable[[], bytes]:
            return lambda: b"".join(sandbox.read(path, _MOST_FILE_BYTES))

        return cls(command, ((path, reader(path)) for path in paths))

    def use(self, name: str, value: str) -> Use:
        own, others = self._texts
        quoted = re.compile(rb"[\"'`]%s[\"'`]" % re.escape(_bytes(value)))
        if any(map(quoted.search, own)):
            return "spelt"
        # A thin package leaves its options to a dependency. But some dependency has nearly every word in quotes.
        setting = _whole_word(name)
        for text in others if len(name) > 2 else ():
            found = quoted.finditer(text) if _bytes(name) in text else ()
            if any(setting.search(text, max(0, one.start() - _NEAR), one.end() + _NEAR) for one in found):
                return "spelt"
        return "possible" if not own or any(map(_whole_word(value).search, own)) else "none"

    def use_in_file(self, name: str, value: str) -> Use:
        """A `.env` file may be another program's, so only a variable that the server names counts."""
        is_read = any(map(_whole_word(name).search, self._texts[0]))
        return self.use(name, value) if is_read else "none"

    @cached_property
    def _texts(self) -> tuple[list[bytes], list[bytes]]:
        """The server's own source and that of its dependencies, in small letters."""
        own: list[bytes] = []
        others: list[bytes] = []
        room = _MOST_BYTES
        for path, read in sorted(self._sources, key=lambda source: not self._is_own(source[0])):
            name = PurePath(path)
            if name.suffix in _SUFFIXES and room > 0 and (_PACKAGE.match(path) or not _RUNTIME.search(path)):
                text = os.fsencode(name.stem) + b" " + read().lower()
                room -= len(text)
                (own if self._is_own(path) else others).append(text)
            elif self._is_own(path) and name.suffix in (".yml", ".yaml") and _PACKAGE.match(path):
                own.append(b'"%s"' % os.fsencode(name.stem).lower())  # A mode may be a file of settings.
        return own, others

    def _is_own(self, path: str) -> bool:
        package = _PACKAGE.match(path)
        return not package or (package[1] not in _COMMON and _dashed(package[1]) in self._command)


def _bytes(text: str) -> bytes:
    return text.lower().encode(errors="replace")


def _whole_word(text: str) -> re.Pattern[bytes]:
    # With the text first, the search is many times faster.
    return re.compile(rb"%s(?![a-z0-9])(?<![a-z0-9]%s)" % ((re.escape(_bytes(text)),) * 2))


def _dashed(text: str) -> str:
    return re.sub(r"[\W_]+", "-", f" {text} ").lower()


def _on_host(roots: Iterable[str]) -> Iterator[Source]:
    def reader(path: str) -> Callable[[], bytes]:
        def read() -> bytes:
            if os.path.islink(path) or not os.path.isfile(path) or not os.access(path, os.R_OK):
                return b""
            with open(path, "rb") as file:
                return file.read(_MOST_FILE_BYTES)

        return read

    for root in roots:
        inside = (os.path.join(parent, name) for parent, _, names in os.walk(root) for name in names)
        yield from ((path, reader(path)) for path in (root, *inside))
