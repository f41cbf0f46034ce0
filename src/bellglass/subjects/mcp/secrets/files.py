"""The files that hold a server's secrets, where they lie in a folder that the sandbox is given."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values

from bellglass.errors import BellglassError
from bellglass.sandbox.protocol import Mount, Node
from bellglass.scratch import scratch_folder
from bellglass.subjects.mcp.config import is_named_as_config, load_servers
from bellglass.subjects.mcp.secrets.source import LookUp
from bellglass.subjects.mcp.secrets.swap import Secrets, with_decoys
from bellglass.textfile import read_text

_MOST_BYTES = 16 << 20
_ENV_FILE = re.compile(r"\.env(rc|[._-].*|~)?|.*\.env|\.dev\.vars")
_NOT_ENV = re.compile(r"\.(example|sample|template|dist|[cm]?[jt]s|py)$")
_CONFIG_FILE = re.compile(r"\.(json[c5]?|toml)\b", re.IGNORECASE)
_NAMES_SERVERS = re.compile(r'mcpServers|(mcp|context)[_.]servers|"(servers|mcp|command)"\s*:')
_INSTALLED = re.compile(r"node_modules|site-packages|\.git|__pycache__|python3\.\d+")


class PrivateFiles:
    """Gives the sandbox each `.env` file with its values swapped, and each MCP config that holds a secret empty."""

    def __init__(self, config: Path | None, keep: tuple[str, ...], look_up: LookUp) -> None:
        self._config, self._keep, self.look_up = config, keep, look_up
        self.withheld_modes: list[str] = []

    def copies(self, folder: Path, place: str) -> Iterator[Node]:
        """Yield what to put over the copy of a folder that is at `place`."""
        for path, content in self._harmless(folder):
            yield Node(f"{place}/{path.relative_to(folder)}", content=content)

    @contextmanager
    def covered(self, mounted: Iterable[str]) -> Iterator[list[Mount]]:
        """Yield what to mount over the files in folders that are themselves mounted."""
        found = dict(pair for root in mounted for pair in self._harmless(Path(os.path.abspath(root))))
        with scratch_folder() as scratch:
            mounts = [Mount(scratch / str(number), str(path)) for number, path in enumerate(found)]
            for mount, content in zip(mounts, found.values(), strict=True):
                mount.source.write_bytes(content)
                mount.source.chmod(0o644)
            yield mounts

    def _harmless(self, root: Path) -> Iterator[tuple[Path, bytes]]:
        for path in _files(root):
            if _ENV_FILE.fullmatch(path.name) and not _NOT_ENV.search(path.name):
                secrets = Secrets([path.parent], keep=self._keep, look_up=self.look_up)
                if (content := _env_file(path, secrets)) is not None:
                    self.withheld_modes += [f"{place} in {path.name}" for place in secrets.withheld_modes]
                    yield path, content
            elif (self._config and os.path.samefile(path, self._config)) or _is_private_config(path):
                yield path, b"" if ".toml" in path.name else b"{}\n"


def _files(root: Path) -> Iterator[Path]:
    """Leave out links, through which a file of the host would be read."""
    if root.is_file():
        yield root
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not _INSTALLED.fullmatch(name)]
        yield from (path for name in names if (path := Path(parent, name)).is_file() and not path.is_symlink())


def _env_file(path: Path, secrets: Secrets) -> bytes | None:
    """Return the file with its values swapped and without its comments, where old keys are kept."""
    try:
        text = read_text(path)
    except BellglassError:
        return b""
    values = dotenv_values(stream=StringIO(text), interpolate=False)
    lines = [f"{name}={shlex.quote(secrets.setting(name, value))}\n" for name, value in values.items() if value]
    content = "".join(lines)
    return None if content == text else content.encode(errors="replace")


def _is_private_config(path: Path) -> bool:
    if not _CONFIG_FILE.search(path.name) or path.stat().st_size > _MOST_BYTES:
        return False
    try:
        servers = load_servers(path) if _NAMES_SERVERS.search(read_text(path)) else []
    except BellglassError:
        return is_named_as_config(path)
    return any(swapped.fault or decoys or swapped.placeholders for swapped, decoys in map(with_decoys, servers))
