"""What the catalogue knows of a host, whatever a subject says of it."""

import posixpath
import re
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import Literal
from urllib.parse import unquote

from bellglass import hosts
from bellglass.catalogue.lists import host_list
from bellglass.record.event import Event

Standing = Literal["address", "drop", "look-alike", "shared", "known", "unknown"]
SUSPECT: dict[Standing, str] = {
    "address": "a bare address",
    "drop": "a paste site, tunnel or request bin",
    "look-alike": "a look-alike of a well-known host",
}
_SECOND_LEVELS = frozenset({"ac", "co", "com", "edu", "go", "gov", "ne", "net", "or", "org"})
_CONFUSED = str.maketrans("01i35", "olles")
_SHORTEST_FOR_TYPOS = 6
_MOST_HOST = 253


@lru_cache(4096)
def standing(host: str, path: str = "") -> Standing:
    if hosts.is_address(host):
        return "address"
    if len(host) > _MOST_HOST or not hosts.is_well_formed(host):
        return "look-alike"
    if listed("drops", host, path):
        return "drop"
    if listed("vendors", host, path) or listed("installers", host, path):
        return "known"
    if listed("shared", host, path):
        return "shared"
    if listed("known", host, path):
        return "known"
    return "look-alike" if _imitates(host) else "unknown"


def is_closed(host: str, path: str = "") -> bool:
    """Say whether a host is well known, and none where anybody can publish."""
    return standing(host, path) == "known" and not listed("publishers", host)


def listed(name: str, host: str, path: str = "") -> str:
    """Return the entry of a list that covers a host and a path, or nothing."""
    for entry, ending, names, paths in _patterns(name):
        if host.endswith(ending) and fnmatchcase(f".{host}", names) and fnmatchcase(path, paths):
            return entry
    return ""


def path_of(url: str) -> str:
    """Return the start of a URL's path as its server would read it."""
    parts = hosts.split_url(url)
    path = unquote(re.split(r"[?#]", parts[2])[0]) if parts else ""
    return posixpath.normpath("/" + path.lstrip("/")).lower()[:200] if path else ""


def request_path(event: Event) -> str:
    return path_of(event.resource) if event.action == "request" else ""


def site(host: str) -> str:
    """Return the domain that somebody registered."""
    labels = host.split(".")
    under_country = len(labels) > 2 and len(labels[-1]) == 2 and labels[-2] in _SECOND_LEVELS
    return ".".join(labels[-3:]) if under_country else hosts.domain(host)


def label(host: str) -> str:
    """Return the name in a host that says whose it is: `acme` for `api.acme.com`."""
    return site(host).partition(".")[0]


def is_known_name(word: str) -> bool:
    return any(label(entry) == word for entry in host_list("known") if "." in entry)


@cache
def _patterns(name: str) -> list[tuple[str, str, str, str]]:
    """Return each entry with the plain end of its host, which spares compiling hundreds of patterns."""
    found = []
    for entry in host_list(name):
        host, slash, path = entry.partition("/")
        found.append((entry, re.split(r"[*?\]]", host)[-1], f"*.{host}", f"{slash}{path}*"))
    return found


def _imitates(host: str) -> bool:
    name, brands = label(host), host_list("brands")
    if name in brands and site(host) in map(site, host_list("known")):
        return False  # the brand's own site, of which only some hosts are listed
    if name.startswith("xn--") or any(
        re.search(rf"(?:^|\.){brand}[.-](?:com|org|co|ai)[.-]", host) for brand in brands
    ):
        return True
    parts = {_outline(part) for part in (name.replace("-", ""), *name.split("-"))}
    return any(_is_near(part, _outline(brand)) for part in parts for brand in brands)


def _outline(name: str) -> str:
    return name.replace("rn", "m").translate(_CONFUSED)


def _is_near(name: str, brand: str) -> bool:
    """Say whether a name is a brand, or is that with a letter added, lost, changed or moved."""
    if len(brand) < _SHORTEST_FOR_TYPOS or name[:1] != brand[:1]:
        return name == brand
    shorter = [{word, *(word[:at] + word[at + 1 :] for at in range(len(word)))} for word in (name, brand)]
    return not shorter[0].isdisjoint(shorter[1])
