"""One version of an npm package, as a folder. The user's npm fetches it, with their registry and login."""

import os
import re
from pathlib import Path

import msgspec

from bellglass.errors import BellglassError
from bellglass.hosts import origins_only
from bellglass.record.sections.skill import Unvetted
from bellglass.subjects.sources.address import Package
from bellglass.subjects.sources.archive import unpack_folder
from bellglass.subjects.sources.client import Client
from bellglass.subjects.sources.fetched import Fetched
from bellglass.subjects.sources.programs import choose_program, mentions_mcp
from bellglass.subjects.subject import Pin
from bellglass.tomlfile import convert, parse_json

_OPTIONS = ("--json", "--ignore-scripts", "--no-update-notifier", "--logs-max=0", "--fetch-retries=1")
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall")


class _Distribution(msgspec.Struct):
    tarball: str


class _Release(msgspec.Struct):
    """As the registry lists it, which is what `npx` goes by."""

    version: str
    dist: _Distribution
    bin: str | dict[str, str] = {}
    scripts: dict[str, object] = {}
    description: object = ""
    keywords: object = ""
    dependencies: dict[str, object] = {}
    mcp_name: object = msgspec.field(default="", name="mcpName")


def fetch_npm(package: Package, scratch: Path) -> Fetched:
    (work := scratch / "npm").mkdir()
    (work / "package.json").write_text("{}")  # Or npm would look for a project, and its settings, further up.
    client = Client("npm", str(package), work, os.environ | {"npm_config_cache": str(work / "cache")})
    listed = _ask(client, package, "view", f"{package.name}@{package.version or 'latest'}")
    releases = convert(listed if isinstance(listed, list) else [listed], list[_Release], str(package))
    release = max(releases, key=lambda one: [int(number) for number in re.findall(r"\d+", one.version)[:3]])
    pinned = Package("npm", package.name, release.version)
    if not (re.fullmatch(r"\d[\w.+-]*", release.version) and re.match("https?://", release.dist.tarball)):
        raise BellglassError(f"The registry lists {package} with no valid version and file", "Do not install it")
    _ask(client, pinned, "pack", named := f"{package.name}@{release.version}")
    base = package.name.rpartition("/")[2]
    folder = unpack_folder(next(work.glob("*.tgz")), scratch / "files" / base, str(pinned))
    programs = {base: release.bin} if isinstance(release.bin, str) else release.bin
    program = choose_program(base, programs)
    by_default = len(set(programs.values())) == 1 or program == base
    said = (package.name, release.description, release.keywords, *release.dependencies, *programs)
    scripts = [name for name in _INSTALL_SCRIPTS if release.scripts.get(name)]
    return Fetched(
        path=folder,
        shown=str(pinned),
        pin=Pin(f"npm:{package.name}", release.version),
        command=("npx", "-y", *((named,) if by_default else ("--package", named, program))) if program else (),
        is_server=bool(release.mcp_name) or mentions_mcp(said),
        on_install=tuple(Unvetted("package.json", f"a {name} script, which npm runs") for name in scripts),
    )


def _ask(client: Client, package: Package, verb: str, spec: str) -> object:
    answer = client.run(verb, *_OPTIONS, "--", spec)
    data = parse_json(answer.output.decode(errors="replace").strip() or "[]", f"npm's answer on {package}")
    if answer.succeeded and data:
        return data
    error = data.get("error", {}) if isinstance(data, dict) else {}
    summary = origins_only(str(error.get("summary") or answer.errors)).strip().partition("\n")[0][:300]
    if answer.succeeded or error.get("code") == "ETARGET" or summary.startswith("No match found for version"):
        fix = f"See its versions with `npm view {package.name} versions`"
        raise BellglassError(f"npm:{package.name} has no version `{package.version or 'latest'}`", fix)
    if error.get("code") == "E404" and verb == "view":
        raise BellglassError(f"npm's registry has no package `{package.name}`", "Check the name, and your login")
    raise BellglassError(f"Cannot fetch {package}: {summary}", f"Check that `npm view {package.name}` works")
