"""Python packages: uv chooses the releases, and each wheel is unpacked and compiled into an entry of its own."""

import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec
import tomli_w
from packaging.utils import parse_wheel_filename
from packaging.version import InvalidVersion, Version

from bellglass.errors import BellglassError
from bellglass.images.tool_sandbox import JOB
from bellglass.record.sections.packages import Package
from bellglass.sandbox.protocol import Mount
from bellglass.subjects.packages.builder import Builder
from bellglass.subjects.packages.downloads import Downloads
from bellglass.subjects.packages.layers import hide_one_another
from bellglass.subjects.packages.plain import project_name
from bellglass.subjects.packages.plan import Answer, Plan, Request
from bellglass.subjects.packages.startup import runs_at_start
from bellglass.subjects.packages.store import Store, key_of

_UV, _UV_CACHE = "/opt/uv", f"{JOB}/tmp/uv"
_OPTIONS = ("--no-config", "--no-progress", "--color=never", "--no-python-downloads", f"--cache-dir={_UV_CACHE}")
_MOST_SOURCES = 20
_MOST_WHEELS = 450
"""An overlay takes 500 layers."""
_SOURCE = re.compile(r"\b403\b.*?/([\w.-]+?)-\d[^/\s-]*\.(?:zip|t\w\w|tar\.\w+)\b", re.DOTALL)
_CHOSEN = re.compile(r"^DEBUG Selecting: \S+ \[\w+\] \((\S+)\)$", re.MULTILINE)
_PROBE = """import importlib.metadata, importlib.util, json, sys
from pip._vendor.packaging.tags import sys_tags
found = [each.metadata for each in importlib.metadata.distributions()]
json.dump({"path": sys.executable, "magic": importlib.util.MAGIC_NUMBER.hex(), "tags": list(map(str, sys_tags())),
           "installed": {each["Name"]: each["Version"] for each in reversed(found) if each["Name"]}}, sys.stdout)
"""
# Bytecode that a wheel ships is left as it is: it may differ from the source, and it is what some users would run.
# Tests are half of the large libraries, and nothing imports them. Each tool entry may have a `_virtualenv.py`, and
# their bytecode would differ.
_COMPILE = """import importlib.util, os, py_compile, sys
os.chdir(sys.argv[1])
for folder, folders, names in os.walk("lib"):
    folders[:] = [name for name in folders if name != "tests"]
    for path in (os.path.join(folder, name) for name in names if name.endswith(".py") and name != "_virtualenv.py"):
        if not os.path.exists(importlib.util.cache_from_source(path)):
            py_compile.compile(path, quiet=2)
"""
_INSTALL_ONE = f"""{_UV} pip install {" ".join(_OPTIONS)} -q --no-build --python "$0" --prefix "$2/tree" \
-r "$2/pylock.toml" && "$0" -I -S -W ignore -c "$1" "$2/tree" """
# The environment is like the one that `uvx` makes. Its Python is started only while it is empty.
_INSTALL_TOOL = f"""{_UV} venv {" ".join(_OPTIONS)} -q --no-project --relocatable --python "$0" "$2/tree" \
&& {_UV} pip install {" ".join(_OPTIONS)} -q --no-build --python "$2/tree" -r "$2/pylock.toml" \
&& "$0" -I -S -W ignore -c "$1" "$2/tree" """


class _Python(msgspec.Struct):
    path: str
    magic: str
    tags: list[str]
    """The best first."""
    installed: dict[str, str]


class _File(msgspec.Struct):
    url: str = ""
    size: int = 0
    hashes: dict[str, str] = {}

    @property
    def name(self) -> str:
        return unquote(urlsplit(self.url).path.rpartition("/")[2])


class _Release(msgspec.Struct):
    name: str
    version: str = ""
    wheels: list[_File] = []
    sdist: _File = msgspec.field(default_factory=_File)


class _Wheel(NamedTuple):
    package: Package
    file: _File
    key: str


def uv_mount() -> Mount:
    try:
        from uv import find_uv_bin
    except ImportError:
        raise BellglassError("uv is not installed", "Install Bellglass again, with its dependencies") from None
    return Mount(Path(find_uv_bin()), _UV)


class WheelPlanner:
    """Follows a series of `pip install --user`, each of which keeps what is installed if it can, or one `uvx`."""

    def __init__(self, builder: Builder, store: Store, megabytes: float, is_tool: bool) -> None:
        self._builder, self._store, self._megabytes, self._is_tool = builder, store, megabytes, is_tool
        self._python = python = msgspec.json.decode(builder.must("python3", "-I", "-c", _PROBE), type=_Python)
        self._ranks = {tag: rank for rank, tag in enumerate(python.tags)}
        self._versions = {project_name(name): version for name, version in python.installed.items() if not is_tool}
        self._wheels: list[_Wheel] = []
        self._sources: dict[str, str] = {}
        """The versions that pip is to build, by name."""
        self._needed: set[str] = set()

    def plan(self, requests: Sequence[Request]) -> Plan:
        answers = []
        for request in requests:
            if (answer := self._answer(request)) is None:
                break
            if self._is_tool and answer.status != "whole":
                return Plan()
            answers.append(answer)
        self._build([wheel for wheel in self._wheels if not self._store.hold(wheel.key)])
        last = {wheel.package.name: wheel.key for wheel in self._wheels}
        replaced = (wheel.key for wheel in self._wheels if wheel.key not in last.values())
        if len(last) > _MOST_WHEELS or any(runs_at_start(self._store.tree(key)) for key in replaced):
            return Plan()  # The pip that replaces such a package runs its code first.
        if self._is_tool and hide_one_another(map(self._store.tree, last.values())):
            return Plan()
        versions = {name: self._versions[name] for name in sorted(self._needed - self._sources.keys())}
        lasts = len(answers) == len(requests)
        return Plan(tuple(answers), tuple(last.values()), _megabytes(self._wheels), lasts, versions)

    def _answer(self, request: Request) -> Answer | None:
        sources = list(self._sources)
        while len(sources) < _MOST_SOURCES:
            releases, complaint = self._resolve(request, sources)
            if releases is not None:
                return self._take(releases, sources, complaint)
            if "No solution found" in complaint and not re.search(r"\b40[13]\b", complaint):
                return Answer("failed") if self._is_tool else self._ask_pip(request)
            source = _SOURCE.search(complaint)
            if source and self._is_tool:
                return Answer("partial")
            if source is None or project_name(source[1]) in sources:
                return None
            sources.append(project_name(source[1]))
        return Answer("partial")

    def _resolve(self, request: Request, sources: Sequence[str]) -> tuple[list[_Release] | None, str]:
        """Choose releases as if `sources` needed nothing, since only their builds can tell. Also give uv's remarks."""
        upgraded = set(map(project_name, request.requirements)) if request.upgrade else set()
        installed = self._versions | self._sources
        kept = [{"name": name, "version": version} for name, version in installed.items() if name not in upgraded]
        settings = tomli_w.dumps({"dependency-metadata": [{"name": name} for name in sources]})
        write = self._builder.files.write
        output = write("pylock.toml", _lock_file([one for one in kept if _version(one["version"])]))
        ran = self._builder.run(
            *(_UV, "pip", "compile", *_OPTIONS, "--python", self._python.path, "--index-strategy=unsafe-best-match"),
            *("--config-file", write("uv.toml", settings.encode()), *["--verbose"] * self._is_tool),
            *("--output-file", output, write("wanted.txt", "\n".join(request.requirements).encode())),
        )
        if not ran.ok:
            return None, ran.stderr
        return msgspec.convert(tomllib.loads(ran.stdout.decode()).get("packages", []), list[_Release]), ran.stderr

    def _take(self, releases: Sequence[_Release], sources: Sequence[str], remarks: str) -> Answer:
        if self._is_tool:
            # Of a release's wheels, uv need not take the one that pip would. Only its log says which.
            chosen = set(_CHOSEN.findall(remarks))
            for one in releases:
                one.wheels = [file for file in one.wheels if file.name in chosen]
        new = [one for one in releases if _version(self._versions.get(one.name, "")) != Version(one.version)]
        wheels = list(filter(None, (self._best_wheel(one) for one in new if one.name not in sources)))
        left = {*sources, *(one.name for one in new)} - {wheel.package.name for wheel in wheels}
        unbuilt = {one.name: one.version for one in releases if one.name in left}
        archives = sum(one.sdist.size for one in new if one.name in left and not self._best_wheel(one))
        if _megabytes([*self._wheels, *wheels]) + archives / 1e6 > self._megabytes:
            return Answer("too-large")
        self._wheels += wheels
        self._versions |= {wheel.package.name: wheel.package.version for wheel in wheels}
        self._sources |= unbuilt
        self._needed |= {one.name for one in releases}
        answer = Answer("partial" if unbuilt else "whole", tuple(wheel.package for wheel in wheels))
        # Only a warning tells that one of them is wanted with an extra, which may need more.
        has_extra = any(f"`{name}==" in remarks for name in unbuilt)
        return answer if has_extra else msgspec.structs.replace(answer, sources=unbuilt)

    def _best_wheel(self, release: _Release) -> _Wheel | None:
        def order(file: _File) -> tuple[int, tuple[int, str] | tuple[()]]:
            _, _, build, tags = parse_wheel_filename(file.name)
            return -min(self._ranks.get(str(tag), len(self._ranks)) for tag in tags), build

        file = max((file for file in release.wheels if file.url), key=order, default=None)
        if file is None or -order(file)[0] == len(self._ranks) or "sha256" not in file.hashes:
            return None
        package = Package(release.name, release.version, f"sha256:{file.hashes['sha256']}")
        kind = "tool" if self._is_tool else "wheel"
        return _Wheel(package, file, key_of(kind, package, self._python.path, self._python.magic))

    def _ask_pip(self, request: Request) -> Answer:
        """pip accepts some packages that uv does not, so only its own refusal is taken for a failure."""
        downloads = Downloads(self._megabytes)
        ran = self._builder.run(
            *("python3", "-I", "-m", "pip", "install", "--dry-run", "--break-system-packages", "--no-cache-dir"),
            *request.requirements,
            downloads=downloads,
        )
        if downloads.too_large():
            return Answer("too-large")
        first = re.search(r"^ERROR: (.*)", ran.stderr, re.MULTILINE)
        missing = re.search(r"No matching distribution found for ([\w.-]+)", ran.stderr)
        is_missing = missing and project_name(missing[1]) not in self._versions
        if first and (is_missing or "ResolutionImpossible" in ran.stderr) and "Retrying" not in ran.stderr:
            return Answer("failed", note=first[1][:160])
        return Answer("partial")

    def _build(self, wheels: Sequence[_Wheel]) -> None:
        folders = {wheel.key: self._builder.new_folder() for wheel in wheels}
        for package, file, key in wheels:
            release = {"name": package.name, "version": package.version}
            listed = _lock_file([release | {"wheels": [{"url": file.url, "hashes": file.hashes}]}])
            self._builder.files.write(f"{folders[key][0].name}/pylock.toml", listed)
        if folders:
            listing = self._builder.files.write("folders", "\n".join(path for _, path in folders.values()).encode())
            jobs = str(min(len(os.sched_getaffinity(0)) + 1, 8))
            each = ("sh", "-c", _INSTALL_TOOL if self._is_tool else _INSTALL_ONE, self._python.path, _COMPILE)
            self._builder.must("xargs", "-a", listing, "-n", "1", "-P", jobs, *each)
            # uv links its own copies. Losing a link changes a file's stamp, which a running vet takes for a write.
            self._builder.must("rm", "-rf", _UV_CACHE)
        for key, (folder, _) in folders.items():
            (folder / "tree/.lock").unlink(missing_ok=True)
            self._store.add(key, folder / "tree")


def _lock_file(packages: Sequence[object]) -> bytes:
    return tomli_w.dumps({"lock-version": "1.0", "created-by": "bellglass", "packages": packages}).encode()


def _megabytes(wheels: Sequence[_Wheel]) -> float:
    return sum(wheel.file.size for wheel in wheels) / 1e6


def _version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:  # as some of a system's own packages have
        return None
