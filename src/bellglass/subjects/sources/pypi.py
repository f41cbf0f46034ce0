"""One version of a Python package, as a folder.

`pip download` runs a source distribution's `setup.py`, so the index that pip is set to use is read directly.
"""

import configparser
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.parser import HeaderParser
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from packaging.specifiers import SpecifierSet
from packaging.tags import sys_tags
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from bellglass import hosts
from bellglass.errors import BellglassError
from bellglass.gateway.package_proxy.registries import Registry, host_registries
from bellglass.record.sections.skill import Unvetted
from bellglass.subjects.sources.address import Package
from bellglass.subjects.sources.archive import unpack_folder
from bellglass.subjects.sources.download import Downloaded, download
from bellglass.subjects.sources.fetched import Fetched
from bellglass.subjects.sources.programs import choose_program, mentions_mcp
from bellglass.subjects.subject import Pin
from bellglass.textfile import read_text


@dataclass(frozen=True)
class _File:
    url: str
    registry: Registry
    version: Version
    suffix: str
    rank: int
    """Lower is better: wheels for this machine, then the source, then other wheels."""
    yanked: bool


class _Anchors(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.found: list[dict[str, str | None]] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.found.append(dict(attrs))


def fetch_pypi(package: Package, scratch: Path) -> Fetched:
    chosen = _choose(package, list(_files(package, scratch / "index")))
    pinned = Package("pypi", package.name, f"=={chosen.version}", package.extras)
    got = _get(chosen.url, chosen.registry, archive := scratch / f"package{chosen.suffix}", pinned)
    algorithm, _, digest = urlsplit(chosen.url).fragment.partition("=")
    if not got or (algorithm == "sha256" and digest != got.sha256):
        raise BellglassError(f"The index does not serve the file that it lists for {pinned}", "Try again later")
    folder = unpack_folder(archive, scratch / "files" / package.name, str(pinned))
    programs = _programs(folder)
    described = [*folder.glob("*.dist-info/METADATA"), *folder.glob("PKG-INFO")]
    headers = [HeaderParser().parsestr(read_text(file)) for file in described]
    said = [
        value for one in headers for key in ("Summary", "Keywords", "Requires-Dist") for value in one.get_all(key, ())
    ]
    is_source = chosen.suffix != ".whl"
    # Only building a source distribution shows its programs for certain.
    program = choose_program(package.name, programs) or (package.name if is_source else "")
    named = f"{package.name}{package.extras}=={chosen.version}"
    on_install = [Unvetted(file.name, "a file that Python runs at every start") for file in folder.glob("*.pth")]
    on_install += [Unvetted("./", "a source distribution, whose build runs when it is installed")] * is_source
    return Fetched(
        path=folder,
        shown=str(pinned),
        pin=Pin(f"pypi:{package.name}", str(chosen.version)),
        command=("uvx", "--from", named, program) if program else (),
        is_server=mentions_mcp((package.name, *said, *programs)),
        on_install=tuple(on_install),
    )


def _files(package: Package, page: Path) -> Iterator[_File]:
    indexes = [one for one in host_registries() if one.client == "pip"]
    if not indexes:
        raise BellglassError(f"Fetching {package} needs pip, set to an index on the web", "Install or set it")
    ranks = {tag: rank for rank, tag in enumerate(sys_tags())}
    for index in indexes:
        listing = index.url if index.setting == "find-links" else f"{index.url.rstrip('/')}/{package.name}/"
        if not (got := _get(listing, index, page, package)):
            continue
        for anchor in _Anchors(page.read_text("utf-8", "replace")).found:
            with suppress(ValueError):  # an egg, an installer, or a version that pip passes over too
                url = urljoin(got.url, anchor.get("href") or "")
                name = unquote(urlsplit(url).path.rpartition("/")[2])
                if name.endswith(".whl"):
                    project, version, _, tags = parse_wheel_filename(name)
                    suffix, rank = ".whl", min(ranks.get(tag, len(ranks) + 1) for tag in tags)
                else:
                    project, version = parse_sdist_filename(name)
                    suffix, rank = ".zip" if name.endswith(".zip") else ".tar.gz", len(ranks)
                if project == package.name:
                    yield _File(url, index, version, suffix, rank, "data-yanked" in anchor)


def _get(url: str, index: Registry, file: Path, package: Package) -> Downloaded | None:
    is_its_own = index.authorization and hosts.server_of(url) == hosts.server_of(index.url)
    login = {"authorization": index.authorization} if is_its_own else {}
    return download(url, file, str(package), {"accept": "text/html, */*;q=0.1", **login}, index.ca)


def _choose(package: Package, files: list[_File]) -> _File:
    """Take the newest version that fits, as installers do: one that was yanked only if it is named exactly."""
    if not files:
        raise BellglassError(f"pip's index has no package `{package.name}`", "Check the name, and your login")
    exact = package.version.startswith("==") and "*" not in package.version
    offered = {file.version for file in files if exact or not file.yanked}
    if not (fitting := list(SpecifierSet(package.version).filter(offered))):
        newest = ", ".join(map(str, sorted({file.version for file in files})[-5:]))
        cause = f"pypi:{package.name} has no version `{package.version.removeprefix('==') or 'that is not yanked'}`"
        raise BellglassError(cause, f"Its newest are {newest}")
    version = max(fitting)
    return min((file for file in files if file.version == version), key=lambda file: (file.yanked, file.rank))


def _programs(folder: Path) -> list[str]:
    names: list[str] = []
    for file in (*folder.glob("*-info/entry_points.txt"), *folder.glob("src/*-info/entry_points.txt")):
        points = configparser.ConfigParser(delimiters=("=",), interpolation=None, strict=False)
        points.optionxform = str  # type: ignore[assignment,method-assign]
        with suppress(configparser.Error, KeyError):
            points.read_string(read_text(file))
            names += points["console_scripts"]
    for file in folder.glob("pyproject.toml"):
        with suppress(tomllib.TOMLDecodeError, KeyError, TypeError):
            names += map(str, tomllib.loads(read_text(file))["project"]["scripts"])
    return [*names, *(file.name for file in folder.glob("*.data/scripts/*"))]
