"""What the package proxy serves: all below each registry's URL, and the exact URLs that a registry points at."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice
from urllib.parse import unquote, urljoin, urlsplit

from bellglass import hosts
from bellglass.gateway.package_proxy.registries import Registry
from bellglass.hosts import Scope, Server
from bellglass.url_tokens import likely_tokens, may_hold_token

MOST_LINKS = 1 << 20
APT_CONFIG = "/tmp/.bellglass/apt.conf"
NPM_CONFIG = "/tmp/.bellglass/npmrc"

_URL = re.compile(r"(https?://[^/?#]+)([^#]*)", re.IGNORECASE)
_NPM_NAME = r"/(@[\w.~-]+(/|%2[fF]))?\w[\w.~-]*"
_INDEXES = {"npm": re.compile(rf"{_NPM_NAME}/?"), "pip": re.compile(r"/\w[\w.-]*/")}
_TARBALL = re.compile(rf"{_NPM_NAME}/-/[\w@./+~-]+\.tgz")
# Some server or other reads each of these as a step out of the folder, or decodes it into one.
_UPWARD = re.compile(r"/\.\.(?![\w.-])|\\|%(2e|2f|5c|25)", re.IGNORECASE)
_FILE_NAME = re.compile(r".+\.(whl|zip|tgz|tar(\.\w+)?|egg|deb)(\.metadata)?")
_METADATA = re.compile(r"\.metadata(?=\?|$)")

_server_of = lru_cache(256)(hosts.server_of)


@dataclass(frozen=True, slots=True)
class Place:
    """Where a request really goes."""

    origin: Server
    reach: Scope
    registry: Registry
    """The one that it belongs to, or that pointed at it."""
    index: bool = False
    """It is a page that lists a package's files, rather than a file or a page for people."""
    target: str = field(default="", repr=False)
    """The real path and query, which may hold a token."""

    @property
    def login(self) -> str:
        return self.registry.authorization if _server_of(self.registry.url) == self.origin else ""


@dataclass(frozen=True)
class _Base:
    """A registry's URL."""

    place: Place
    seen: Server
    seen_path: str
    path: str
    query: str


class RegistryMap:
    """A whole host would be too much: it may serve other people's files, or an API that the registry's login unlocks.

    The sandbox knows a path that may hold a token only by a stand-in, and a private registry's links likewise.
    """

    def __init__(self, registries: Sequence[Registry]) -> None:
        self._registries = registries
        self.hosts: set[str] = set()
        """As the sandbox knows them."""
        self._aliases: dict[Server, Server] = {}
        self._links: dict[int, tuple[Place, str]] = {}
        """By a hash of the URL, as one install may be shown hundreds of thousands. With the real target, if hidden."""
        self._salt = os.urandom(16)
        self._bases: list[_Base] = []
        hidden = list(dict.fromkeys(each.url for each in registries if may_hold_token(each.url)))
        for registry in sorted(registries, key=lambda each: (-len(each.url), not each.authorization)):
            if origin := _server_of(registry.url):
                parts = urlsplit(registry.url)
                path = parts.path.rstrip("/")
                seen_path = f"/registry-{hidden.index(registry.url) + 1}" if registry.url in hidden else path
                place = Place(origin, "machine", registry)
                self._bases.append(_Base(place, self._admit(origin), seen_path, path, parts.query))

    def seen_url(self, url: str) -> str:
        """Return a registry's URL as the sandbox knows it. Any other URL stays as it is."""
        for base in self._bases:
            if base.place.registry.url == url:
                return base.seen.url + base.seen_path + urlsplit(url).path.removeprefix(base.path)
        return url

    def install_settings(self) -> tuple[dict[str, str], dict[str, bytes]]:
        """Return the variables, and the files by path, that point pip, uv, npm and apt here. They hold no login."""
        urls: dict[str, list[str]] = {}
        for registry in self._registries:
            urls.setdefault(registry.setting, []).append(self.seen_url(registry.url))
        servers = (hosts.server_of(url) for found in urls.values() for url in found)
        env = {"APT_CONFIG": APT_CONFIG, "NPM_CONFIG_GLOBALCONFIG": NPM_CONFIG, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        for setting, separator in (("index-url", " "), ("extra-index-url", " "), ("find-links", ",")):
            if setting in urls:
                name = setting.upper().replace("-", "_")
                env |= {f"PIP_{name}": " ".join(urls[setting]), f"UV_{name}": separator.join(urls[setting])}
        if plain := {server.authority for server in servers if server and server.scheme == "http"}:
            env["PIP_TRUSTED_HOST"] = " ".join(sorted(plain))
        if "registry" in urls:
            env["NPM_CONFIG_REGISTRY"] = urls["registry"][0]
        npmrc = [f"{setting}={found[0]}\n" for setting, found in urls.items() if setting.startswith("@")]
        npmrc.append("audit=false\nfund=false\nupdate-notifier=false\n")  # An audit is a POST.
        # The sandbox has one user, so apt has none to drop to.
        return env, {APT_CONFIG: b'APT::Sandbox::User "root";\n', NPM_CONFIG: "".join(npmrc).encode()}

    def find(self, seen: Server, target: str) -> Place | None:
        if linked := self._links.get(_key(seen, target)):
            return replace(linked[0], target=linked[1] or target)
        # A wheel's metadata lies beside it (PEP 658).
        if linked := self._links.get(_key(seen, _METADATA.sub("", target))):
            path, mark, query = linked[1].partition("?")
            return replace(linked[0], target=f"{path}.metadata{mark}{query}" if path else target)
        return self._own(seen, target)

    def learn(self, source: Place, link: str) -> str:
        """Serve the URL that a link or a redirect at `source` names, and return it as the sandbox knows it."""
        try:
            url = _URL.match(link) or _URL.match(urljoin(source.origin.url + source.target, link))
        except ValueError:
            return ""
        if not url or not (origin := _server_of(url[1])):
            return ""
        seen, real = self._admit(origin), "/" + url[2].removeprefix("/")
        target = self._stand_in(source, seen, real) if source.registry.private else real
        if source.index or not self._own(seen, target):
            self._serve(seen, target, self._onward(source, origin), "" if target == real else real)
        return seen.url + target + "".join(link.partition("#")[1:])

    def learn_all(self, source: Place, links: Iterable[str]) -> None:
        """As `learn` for each link of a public registry's page. There may be thousands, nearly all to one server."""
        below = tuple(f"{base.place.origin.url}{base.path}/" for base in self._bases if not base.place.registry.private)
        servers: dict[str, tuple[Server, Place]] = {}
        for link in links:
            if link.startswith(below) and not ("%" in link or ".." in link or "\\" in link):
                continue  # It is served already.
            url = _URL.match(link)
            if url and url[1] in servers:
                seen, place = servers[url[1]]
                self._serve(seen, "/" + url[2].removeprefix("/"), place)
            elif self.learn(source, link) and url and (origin := _server_of(url[1])):
                seen = self._admit(origin)
                if all(base.seen != seen for base in self._bases):
                    servers[url[1]] = seen, self._onward(source, origin)

    def _onward(self, source: Place, origin: Server) -> Place:
        named = any(base.place.origin.host == origin.host for base in self._bases)
        return _moved(source, origin, "machine" if named else source.reach)

    def _serve(self, seen: Server, target: str, place: Place, hidden: str = "") -> None:
        if len(self._links) >= MOST_LINKS:
            self._links = dict(islice(self._links.items(), MOST_LINKS // 2, None))
        self._links[_key(seen, target)] = place, hidden

    def rewrite(self, text: bytes, asked: str) -> bytes:
        """Give the URLs in a registry's answer the names that the sandbox knows, and remove its tokens elsewhere."""
        for base in self._bases:
            if base.path and base.seen_path != base.path:
                host = base.place.origin.url
                text = text.replace(f"{host}{base.path}/".encode(), f"{host}{base.seen_path}/".encode())
        for origin, alias in self._aliases.items():
            text = text.replace(f"{origin.url}/".encode(), f"{alias.url}/".encode())
        for token in self._tokens:
            # A feed may be named for its package, and what the subject has spelled out is no secret from it.
            if token not in asked:
                text = text.replace(token.encode(), b"removed")
        return text

    @cached_property
    def _tokens(self) -> list[str]:
        found = {token for base in self._bases for token in likely_tokens(base.place.registry.url)}
        return sorted(found, key=len, reverse=True)

    def _stand_in(self, source: Place, seen: Server, real: str) -> str:
        """A private registry may put any token anywhere in a link, so only its place below the registry is kept."""
        base = next(base for base in self._bases if base.place.registry == source.registry)
        below = real.removeprefix(base.path)
        plain = real.startswith(f"{base.path}/") and not any(part in below for part in ("?", *self._tokens))
        own = self._own(seen, base.seen_path + below) if plain and seen == base.seen else None
        if own and own.index == source.index:
            return base.seen_path + below
        name = real.partition("?")[0].rpartition("/")[2]
        digest = hashlib.blake2b(real.encode(errors="replace"), key=self._salt, digest_size=10).hexdigest()
        return f"/link-{digest}/{name if _FILE_NAME.fullmatch(name) else ''}"

    def _own(self, seen: Server, target: str) -> Place | None:
        path, _, query = target.partition("?")
        found = None
        # A lock file may hold the real path.
        prefixes = [(each, prefix) for each in self._bases for prefix in (each.seen_path, each.path)]
        for base, prefix in prefixes:
            if base.seen != seen or not f"{path}/".startswith(f"{prefix}/") or _UPWARD.search(unquote(path)):
                continue
            registry, rest = base.place.registry, path.removeprefix(prefix)
            queries = "&".join(filter(None, (base.query, query)))
            place = replace(base.place, target=(base.path + rest or "/") + (queries and f"?{queries}"))
            if _is_index(registry, rest):
                return replace(place, index=True)
            # An npm registry keeps its account pages among the packages, and some of those print the login.
            if registry.client != "npm" or not registry.private or _TARBALL.fullmatch(rest):
                found = found or place
        return found

    def _admit(self, origin: Server) -> Server:
        """Let an origin resolve, under an alias if its own name would mean the sandbox itself, or need no DNS."""
        if origin.host not in self.hosts and (hosts.is_address(origin.host) or hosts.within(origin.host, "localhost")):
            alias = origin._replace(host=f"registry-{len(self._aliases) + 1}.bellglass.internal")
            origin = self._aliases.setdefault(origin, alias)
        self.hosts.add(origin.host)
        return origin


def _key(seen: Server, target: str) -> int:
    return hash((seen, unquote(target)))  # Clients quote a link again, each in its own way.


@lru_cache(64)
def _moved(source: Place, origin: Server, reach: Scope) -> Place:
    """Return one shared value for all the links of a page."""
    return replace(source, origin=origin, reach=reach, target="")


def _is_index(registry: Registry, rest: str) -> bool:
    if registry.setting == "find-links":
        return rest in ("", "/")
    return registry.client in _INDEXES and _INDEXES[registry.client].fullmatch(rest) is not None
