"""Which installs the cache may make: those that give nothing but names and versions."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from bellglass.package_names import pypi_name
from bellglass.subjects.packages.locks import plain_lock
from bellglass.subjects.packages.plan import NPM_LOCK, Request

_VERSIONS = r"(?:[=!~<>]=|[<>]) *\d[\w.*+!]* *"
_PYTHON = re.compile(
    rf"(?P<name>[a-z\d][\w.-]*) *(?:\[[\w., -]*\])? *(?:{_VERSIONS}(?:, *{_VERSIONS})*)?(?:;[\w .'\"<>=!~()]+)?",
    re.ASCII | re.IGNORECASE,
)
_NODE = re.compile(r"(?:@\w[\w.-]*/)?\w[\w.-]*(?:@[\w^~<>=*][\w.^~<>=*| +-]*)?", re.ASCII)
# Both managers take such a word for a file.
_ARCHIVE = re.compile(r"\.(?:whl|zip|t[gbxl]z|tar(?:\.\w+)?)(?![\w.-])", re.IGNORECASE)
_UPGRADE = {"-U", "--upgrade"}
_NO_EFFECT = {"-q", "-qq", "--quiet", "--silent", "--no-cache-dir", "--no-audit", "--no-fund"}
_NARROWS = {"--omit=dev", "--omit=optional", "--omit=peer", "--production", "--legacy-peer-deps"}
_OWN_SETTINGS = (".npmrc", "npm-shrinkwrap.json", "yarn.lock", "node_modules")
_OWN_FIELDS = {"overrides", "workspaces", "devEngines", "os", "cpu", "libc"}
_LISTS = ("dependencies", "devDependencies")
_SCRIPTS = {"preinstall", "install", "postinstall"}
_PROJECT_SCRIPTS = {"prepublish", "preprepare", "prepare", "postprepare"}
_MOST_BYTES, _MOST_REQUIREMENTS, _LONGEST = 64 << 10, 300, 300
_MOST_JSON_BYTES = 4 << 20


def pip_request(arguments: Sequence[str], folder: Path) -> Request | None:
    """Read the arguments of a `pip install` that is run in `folder`."""
    words, named = iter(arguments), []
    for word in words:
        if word in ("-r", "--requirement"):
            if (listed := _listed(folder, next(words, ""))) is None:
                return None
            named += listed
        elif word not in _UPGRADE | _NO_EFFECT:
            named.append(word)
    return Request(tuple(named), not _UPGRADE.isdisjoint(arguments)) if _are_plain(named, _PYTHON) else None


def tool_request(package: str) -> Request | None:
    """Read what `uvx --from` names."""
    named = re.sub(r"@(?=\d)", "==", package)
    return Request((named,), is_tool=True) if _are_plain([named], _PYTHON) else None


def npm_request(arguments: Sequence[str]) -> Request | None:
    named = [word for word in arguments if word not in _NO_EFFECT]
    return Request(tuple(named)) if _are_plain(named, _NODE) else None


def manifest_request(folder: Path, options: Sequence[str] = ()) -> Request | None:
    """Read the `package.json` and the lock file of a folder in which `npm install` is run."""
    manifest = _json(folder / "package.json")
    if manifest is None or any(os.path.lexists(folder / name) for name in _OWN_SETTINGS):
        return None
    lists = [listed for name, listed in manifest.items() if name in _LISTS and isinstance(listed, dict)]
    others = (name for name, value in manifest.items() if value and name.lower().endswith("dependencies"))
    if not _OWN_FIELDS.isdisjoint(manifest) or len(list(others)) > len(list(filter(None, lists))):
        return None
    named = [(name, versions) for listed in lists for name, versions in listed.items()]
    if len(dict(named)) < len(named) or not all(isinstance(versions, str) for _, versions in named):
        return None
    request = npm_request([f"{name}@{versions}" for name, versions in named])
    narrowing = tuple(word for word in options if word != "--ignore-scripts")
    if request is None or not _NARROWS.issuperset(narrowing):
        return None
    # The builder gets nothing of the project but what it depends on.
    project: dict[str, Any] = {"package.json": {name: manifest[name] for name in _LISTS if manifest.get(name)}}
    if os.path.lexists(folder / NPM_LOCK):
        if (lock := plain_lock(_json(folder / NPM_LOCK) or {})) is None:
            return None
        project[NPM_LOCK] = lock | {"packages": {"": project["package.json"]} | lock["packages"]}
    elif not narrowing:
        return request
    return Request((), project={name: json.dumps(one) for name, one in project.items()}, options=narrowing)


def has_scripts(package: Path, *, own: bool = False) -> bool:
    """Say whether npm may run something as it installs a package, or the dependencies of its `own` project."""
    scripts = (_json(package / "package.json") or {"scripts": None}).get("scripts", {})
    if not isinstance(scripts, dict) or any(package.glob("*.gyp")):
        return True
    return any(name in _SCRIPTS or (own and (name in _PROJECT_SCRIPTS or "dependencies" in name)) for name in scripts)


def project_name(requirement: str) -> str:
    """Return the name in a plain Python requirement, as an index spells it."""
    return pypi_name(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])


def _are_plain(named: Sequence[str], pattern: re.Pattern[str]) -> bool:
    plain = (len(word) <= _LONGEST and pattern.fullmatch(word) and not _ARCHIVE.search(word) for word in named)
    return 0 < len(named) <= _MOST_REQUIREMENTS and all(plain)


def _json(path: Path) -> dict[str, Any] | None:
    try:
        # In the sandbox, a link leads to another file than it does here.
        if path.is_symlink() or not path.is_file() or path.stat().st_size > _MOST_JSON_BYTES:
            return None
        text = path.read_bytes().decode("utf-8-sig")
        # npm passes over a lock file that it cannot parse, so Python's `NaN` must not be taken.
        found = msgspec.json.decode(text)
    except (OSError, ValueError, RecursionError):
        return None
    # npm takes the marks of a merge conflict for such even within a string, and drops their lines.
    return found if isinstance(found, dict) and "<<<<<<<" not in text else None


def _listed(folder: Path, name: str) -> list[str] | None:
    try:
        path = (folder / name).resolve()
        if not (path.is_relative_to(folder.resolve()) and path.is_file() and path.stat().st_size <= _MOST_BYTES):
            return None
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError, RuntimeError):
        return None
    # pip decodes a file as its first lines say, and joins continued lines, so either could hide a line in a comment.
    if "\\" in text or re.search(r"coding[:=](?!\s*utf-?8\s)", text):
        return None
    return list(filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())))
