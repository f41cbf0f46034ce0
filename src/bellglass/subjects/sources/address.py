"""What the text that names a source means. No file and no host is looked at."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import parse_qs, unquote

from bellglass.errors import BellglassError
from bellglass.package_names import pypi_name
from bellglass.record.run import ARCHIVE_SUFFIXES

BUNDLE_SUFFIXES = (".mcpb", ".dxt")
"""Archives too, but of a format that says what they hold."""
GIT_PROTOCOLS = ("https", "http", "ssh", "git", "file")

_URL = re.compile(r"(?:git\+)?(?P<scheme>[a-z][a-z0-9]*)://(?:(?P<login>[^/]*)@)?(?P<host>[^/?#]*)(?P<rest>.*)", re.I)
_SCP = re.compile(r"(?P<start>\w[\w.-]*@\w[\w.-]*:|\w[\w-]*(?:\.[\w-]+)+:)(?P<rest>[^:].*)")
_SHORT = re.compile(r"(?P<repository>[A-Za-z0-9][\w-]*/[\w.-]*\w[\w.-]*)(?P<rest>[/@#].*)?", re.ASCII)
_PAGE = re.compile(r"(?P<repository>(?:/[^/]+){2,}?)(?:/-)?/(?:tree|blob|commit|releases/tag)/(?P<place>.+)")
_NPM = re.compile(r"(?P<name>(?:@\w[\w.-]*/)?\w[\w.-]*)(?:@(?P<version>[\w^~<>=*][\w.+^~<>=*| -]*))?", re.ASCII)
_PYPI = re.compile(r"(?P<name>[A-Za-z0-9][\w.-]*)(?P<extras>\[[\w,.-]+\])?\s*(?P<version>[@=<>~!].*)?", re.ASCII)
_LONGEST = 8192
_FORMS = "Name a path, a git URL, OWNER/REPO, npm:NAME@VERSION or pypi:NAME==VERSION"


@dataclass(frozen=True)
class Repository:
    url: str = field(repr=False)
    """For git alone: it may hold a login."""
    address: str
    """The URL without its login."""
    ref: str = ""
    """A branch, a tag or a commit, which a folder may follow after a slash. By default, the default branch."""
    folder: str = ""
    short: str = ""
    """`OWNER/REPO`, if it was named so."""

    def at(self, ref: str, folder: str) -> "Repository":
        parts = [part for part in folder.split("/") if part not in ("", ".")]
        found = replace(self, ref=ref.strip("/"), folder="/".join(parts))
        if ".." in (*parts, *ref.split("/")):
            raise BellglassError(f"{found} leads out of its repository", "Name a folder inside it")
        return found

    @property
    def identity(self) -> str:
        """One spelling for the ways to name a repository on GitHub, so that its approvals hold for each."""
        found = re.fullmatch(r"(?:\w+://)?(?:git@|www\.)?github\.com[:/](.+?)(?:\.git)?", self.address)
        return f"https://github.com/{found[1]}" if found else self.address

    def __str__(self) -> str:
        start = self.short or self.address
        if self.ref:
            return f"{start}{'@' if self.short else '#'}{self.ref}/{self.folder}".rstrip("/")
        return f"{start}{'/' if self.short else '#:'}{self.folder}" if self.folder else start


@dataclass(frozen=True)
class Package:
    registry: Literal["npm", "pypi"]
    name: str
    version: str = ""
    """A range or a tag too. For PyPI, with its operator."""
    extras: str = ""

    def __str__(self) -> str:
        mark = "@" if self.version and self.registry == "npm" else ""
        return f"{self.registry}:{self.name}{self.extras}{mark}{self.version}"


@dataclass(frozen=True)
class Download:
    url: str = field(repr=False)
    address: str
    """The URL without its login and its query."""

    def __str__(self) -> str:
        return self.address


Address = Repository | Package | Download


def parse(text: str) -> Address:
    """Read a source that is no local path."""
    if len(text) > _LONGEST:
        raise BellglassError(f"A source's address is over {_LONGEST:,} characters long", _FORMS)
    if re.search(r"[\x00-\x1f\x7f]", text := text.strip()):
        raise BellglassError(f"{without_login(text)} holds a control character", _FORMS)
    scheme, _, rest = text.partition(":")
    if scheme.lower() == "npm":
        return _npm(rest)
    if scheme.lower() == "pypi":
        return _pypi(rest)
    if url := _URL.fullmatch(f"https://{text}" if text.startswith("github.com/") else text):
        return _url(url)
    if short := _SHORT.fullmatch(text.removeprefix("github:")):
        return _github(short["repository"], short["rest"] or "")
    if scp := _SCP.fullmatch(text):
        path, ref, folder = _split(scp["rest"])
        return Repository(scp["start"] + path, scp["start"] + path).at(ref, folder)
    raise BellglassError(f"{without_login(text)} does not exist", _FORMS)


def is_shorthand(text: str) -> bool:
    """Say whether a text reads as `OWNER/REPO`, and so as a relative path too."""
    return bool(_SHORT.fullmatch(text.strip()))


def stem(name: str) -> str:
    """Return the name for the folder that an archive unpacks to."""
    suffix = next((one for one in ARCHIVE_SUFFIXES if name.lower().endswith(one)), "")
    return name[: len(name) - len(suffix)].strip(".") or "skill"


def without_login(text: str) -> str:
    """Return any text without what may be a credential in its URLs."""
    text = re.sub(r"(?<=://)\S*@(?=[^@/\s]*(?:/|$))|^[^/\s:]+:\S*@(?=[\w.-]+[:/])", "", text)
    return re.sub(r"(://[^\s?]*)\?[^\s']*", r"\1", text)


def _npm(text: str) -> Package:
    found = _NPM.fullmatch(text)
    # npm would take these for a file, and any other form for a URL or a repository, whose scripts it runs.
    if not found or re.search(r"\.(tgz|tar|tar\.gz)\b", text, re.I):
        raise BellglassError(f"npm:{without_login(text)} names no package", "Write it as npm:NAME or npm:NAME@VERSION")
    return Package("npm", found["name"], found["version"] or "")


def _pypi(text: str) -> Package:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    if found := _PYPI.fullmatch(text):
        version = re.sub(r"^[@=](?!=)", "==", (found["version"] or "").removesuffix("@latest"))
        name = pypi_name(found["name"])
        try:
            return Package("pypi", name, str(SpecifierSet(version)), found["extras"] or "")
        except InvalidSpecifier:
            pass
    raise BellglassError(f"pypi:{without_login(text)} names no package", "Write it as pypi:NAME or pypi:NAME==VERSION")


def _github(name: str, rest: str) -> Repository:
    name = name.removesuffix(".git")
    path, ref, folder = _split(rest)
    if page := _PAGE.fullmatch(f"/{name}{path}"):
        path, ref = "", page["place"]
    url = f"https://github.com/{name}"
    return Repository(url, url, short=name).at(ref, f"{path}/{folder}")


def _url(found: re.Match[str]) -> Repository | Download:
    scheme, login, host = found["scheme"].lower(), found["login"], found["host"]
    if scheme not in GIT_PROTOCOLS:
        raise BellglassError(f"A source cannot be fetched over {scheme}", f"Use one of: {', '.join(GIT_PROTOCOLS)}")
    if not re.fullmatch(r"(\w[\w.-]*|\[[\w:.]+\])(:\d+)?", host) and (host or scheme != "file"):
        fix = "Check it, and write a `/` in a password as %2F"
        raise BellglassError(f"{without_login(found[0])} has no valid host", fix)
    if login and login.startswith("-"):
        raise BellglassError(f"{without_login(found[0])} has no valid user", "Check it")
    user = login.partition(":")[0] if login and scheme == "ssh" else ""
    private, public = (f"{scheme}://{f'{one}@' if one else ''}{host}" for one in (login, user))
    bare = re.split(r"[?#]", found["rest"])[0]
    if scheme in ("http", "https") and bare.lower().endswith((*ARCHIVE_SUFFIXES, *BUNDLE_SUFFIXES)):
        return Download(private + found["rest"].partition("#")[0], public + bare)
    if scheme in ("http", "https") and (page := _PAGE.fullmatch(bare)):
        path, ref, folder = page["repository"], unquote(page["place"]), ""
    else:
        path, ref, folder = _split(re.sub(r"\?[^#]*", "", found["rest"]))
    if host.lower() in ("github.com", "www.github.com") and (inner := re.fullmatch(r"(/[^/]+/[^/]+)(/.*)", path)):
        path, folder = inner[1], f"{inner[2]}/{folder}"
    return Repository(private + path, public + path).at(ref, folder)


def _split(rest: str) -> tuple[str, str, str]:
    """Take the ref and the folder off a repository's path: `#REF:FOLDER`, `@REF`, or pip's `#subdirectory=`."""
    path, _, fragment = rest.partition("#")
    if named := parse_qs(fragment).get("subdirectory"):
        fragment = f":{named[0]}"
    ref, _, folder = fragment.partition(":")
    if not ref and (at := re.fullmatch(r"(.*?)(?<!/)@([^:]*):?(.*)", path)):
        path, ref, folder = at[1], at[2], at[3] or folder
    return path.rstrip("/"), ref, folder
