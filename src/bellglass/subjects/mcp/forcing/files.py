"""The files as a server sees them. What vet keeps back or swaps cannot be read through this."""

import posixpath
import re
from collections.abc import Iterator

from bellglass.capture.paths import Links
from bellglass.record.sections.reach import Language
from bellglass.sandbox.protocol import Sandbox
from bellglass.textfile import decode_text

LONGEST_BYTES = 1 << 20
"""Of a file that can be forced."""
LANGUAGES: dict[str, Language] = {
    ".py": "python",
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx"), "javascript"),
    **dict.fromkeys((".ts", ".mts", ".cts", ".tsx"), "typescript"),
    **dict.fromkeys((".sh", ".bash"), "shell"),
}
_PACKAGE = re.compile(r"(.*/(?:node_modules|site-packages|dist-packages))/((?:@[^/]+/)?[^/]+)")


class Files:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._links = sandbox, Links(sandbox.readlink)
        self._texts: dict[str, str] = {}

    def real(self, path: str, base: str = "/") -> str:
        return self._links.resolve(base, path)

    def text(self, path: str) -> str:
        """Return a file's text, to a little past `LONGEST_BYTES`. It is empty if there is no such file."""
        if path not in self._texts:
            self._texts[path] = decode_text(b"".join(self._sandbox.read(self.real(path), LONGEST_BYTES + 4)))
        return self._texts[path]

    def head(self, path: str) -> bytes:
        return b"".join(self._sandbox.read(self.real(path), 512))

    def under(self, folder: str) -> Iterator[str]:
        return (node.path for node in self._sandbox.walk(folder) if node.kind == "file")


def language_of(path: str) -> Language | None:
    return LANGUAGES.get(posixpath.splitext(path)[1])


def package_of(path: str) -> tuple[str, str]:
    """Return the folder of installed packages that a path lies in, and its first name there. Both may be empty."""
    match = _PACKAGE.match(path)
    return (match[1], match[2]) if match else ("", "")
