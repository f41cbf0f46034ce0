"""Telling the settings and data in the host's program folders from the programs and libraries that are mounted."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from bellglass.catalogue.lists import secret_names, shared_list

_USR = Path("/usr")
_LOCAL = _USR / "local"
_PROGRAMS = ("bin", "sbin")
_CODE = re.compile(r"s?bin|lib(32|64|x32|exec)?|include|games|man|Cellar|opt|targets|\w+-(\w+-)?(linux|none|w64)-\w+")
_SHARED_DATA = re.compile(
    r"fonts|man|locale|terminfo|zoneinfo|mime|icons|misc|sgml|xml|pkgconfig|texmf|tessdata|nltk_data"
    r"|(aclocal|cmake|java|lua|perl|git|gcc)([\d.-].*)?"
)
# What Go, a JDK, CUDA, TeX Live, conda and a virtual environment are known by. Each needs all of its own layout.
_TOOLCHAINS = ("pkg/tool", "lib/modules", "nvvm", "tlpkg", "conda-meta", "pyvenv.cfg")
_RUNTIMES = ("python3", "node", "java", "ruby")
_SETTINGS_FOLDERS = {".git", ".docker", *(path.split("/")[1] for path in shared_list("credential-folders"))}
_SETTINGS_FILE = re.compile(
    r"\.?(npmrc|yarnrc(\.yml)?|pypirc|condarc|gemrc|netrc|pgpass|htpasswd|git-credentials)|pip\.(conf|ini)|uv\.toml"
    r"|\.env(\..*)?|\.?(credentials?|secrets?|token)(\.(json|toml|ya?ml|ini|txt|env))?|id_(rsa|ecdsa|ed25519)"
    r"|.*(\.key|key\.pem|\.p12|\.pfx|\.password)|R(environ|profile)\.site"
)
_BESIDE_PROGRAMS = re.compile(r"\..*|.*\.(conf|cfg|ini|env|json|toml|ya?ml|pem)")
_DEPTH = 5
"""Down to the top of a package, as in `lib/python3.11/site-packages/name/.env`. Every run pays for the search."""


def system_settings() -> list[Path]:
    """Return what is kept back under `/usr`. Its own `lib` and `share` are the distribution's, and are not searched."""
    linked = _linked_programs()
    others = (path for path in _entries(_USR) if path.name not in ("share", "local") and not _CODE.fullmatch(path.name))
    found = [each for path in others for each in _unknown(path, linked)]
    return found if _LOCAL.is_symlink() else [*found, *_prefix(_LOCAL, linked)]


def is_mounted(path: Path) -> bool:
    """Say whether a sandbox sees a path under `/usr` without a mount of its own."""
    return not any(path.is_relative_to(hidden) for hidden in system_settings())


def settings_in(folder: Path) -> list[Path]:
    """Return what is kept back in a folder that is mounted as a whole."""
    is_prefix = any(os.path.isdir(folder / name) for name in _PROGRAMS)
    whole = [path for path in _entries(folder) if is_prefix and path.name in ("etc", "var")]
    rest = (found for found in _by_name(str(folder), _DEPTH) if not any(map(found.is_relative_to, whole)))
    return [*whole, *rest]


def _prefix(folder: Path, linked: set[Path]) -> Iterator[Path]:
    """Nobody asked for this folder, so only what is known to be code, or to belong to a program, is mounted."""
    programs = {_stem(path.name) for name in _PROGRAMS for path in _entries(folder / name, links=True)}
    for path in _entries(folder):
        if path.name == "share":
            for data in _entries(path):
                wanted = _SHARED_DATA.fullmatch(data.name) or _stem(data.name) in programs
                yield from _by_name(str(data), _DEPTH - 2) if wanted and data.is_dir() else _unknown(data, linked)
        elif path.name in _PROGRAMS:
            loose = (file for file in _entries(path) if not os.access(file, os.X_OK))
            yield from {*_by_name(str(path), 1), *(file for file in loose if _BESIDE_PROGRAMS.fullmatch(file.name))}
        elif _CODE.fullmatch(path.name):
            yield from _by_name(str(path), _DEPTH - 1)
        else:
            yield from _unknown(path, linked)


def _unknown(path: Path, linked: set[Path]) -> Iterator[Path]:
    if path.name in ("etc", "var"):
        yield path
    elif any(os.path.exists(path / mark) for mark in _TOOLCHAINS):
        yield from settings_in(path)
    elif any(os.path.isdir(path / name) for name in _PROGRAMS) and path not in linked:
        yield from _prefix(path, linked)
    elif path not in linked:
        yield from _all_but(set(_runtimes(path)), path, linked)
    elif path.name == "src":
        yield from (found for project in _entries(path) for found in _unknown(project, linked))
    else:
        yield from settings_in(path)


def _runtimes(folder: Path) -> Iterator[Path]:
    """Yield the versions that a manager such as pyenv or nvm keeps. A virtual environment may link to one."""
    for versions in (folder, folder / "versions", folder / "versions/node"):
        for prefix in _entries(versions):
            if any(os.path.exists(prefix / "bin" / name) for name in _RUNTIMES):
                yield prefix


def _all_but(prefixes: set[Path], path: Path, linked: set[Path]) -> Iterator[Path]:
    if path in prefixes:
        yield from _unknown(path, linked)
    elif any(path in prefix.parents for prefix in prefixes):
        yield from (found for entry in _entries(path) for found in _all_but(prefixes, entry, linked))
    else:
        yield path


def _linked_programs() -> set[Path]:
    """Return the programs that `/usr/local/bin` links to, and the folders above them."""
    links = (path for name in _PROGRAMS for path in _entries(_LOCAL / name, links=True) if path.is_symlink())
    targets = [Path(os.path.realpath(link)) for link in links]
    return {place for target in targets for place in (target, *target.parents)}


def _by_name(folder: str, depth: int) -> Iterator[Path]:
    for entry in _listing(folder):
        if entry.is_dir(follow_symlinks=False):
            if entry.name in _SETTINGS_FOLDERS:
                yield Path(entry.path)
            elif depth > 1 and not entry.name.endswith(("__pycache__", ".dist-info", "include")):
                yield from _by_name(entry.path, depth - 1)
        elif _is_setting(entry.name) and not entry.is_symlink() and not _is_program(Path(entry.path)):
            yield Path(entry.path)


def _is_setting(name: str) -> bool:
    return name in secret_names() or bool(_SETTINGS_FILE.fullmatch(name))


def _is_program(path: Path) -> bool:
    """One may well be called `secrets`."""
    return path.parent.name in _PROGRAMS and "." not in path.name and os.access(path, os.X_OK)


def _entries(folder: Path, *, links: bool = False) -> list[Path]:
    """A link needs no cover: it shows only what the sandbox has at its target."""
    return [Path(entry.path) for entry in _listing(str(folder)) if links or not entry.is_symlink()]


def _listing(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def _stem(name: str) -> str:
    return re.sub(r"[\d.-].*", "", name) or name
