"""Hosts and ports: splitting, joining, spelling, classifying and matching them.

A subject chooses the names that it looks up, and a DNS label may hold any byte. So a name is never read as a URL, and
nothing here raises on a strange one. Functions that classify a host expect it in its `canonical` spelling.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Literal, NamedTuple, Protocol
from urllib.parse import urlsplit

Scope = Literal["public", "private", "machine"]
"""Where an address leads: the internet, a private network, or this machine and its link."""

_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}
_FAMILIES = ("unix", "netlink", "vsock")
_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://([^/?#]*)(.*)", re.DOTALL)
_AUTHORITY = r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?"


class Endpoint(NamedTuple):
    host: str
    port: int | None


class Server(NamedTuple):
    scheme: str
    host: str
    port: int

    @property
    def authority(self) -> str:
        # Unescaped, the name `good.example/.bad.example` would pass for another host in a URL.
        host = re.sub(r"[/?#@\\]", lambda mark: f"%{ord(mark[0]):02X}", self.host)
        return join(host, None if self.port == _PORTS[self.scheme] else self.port)

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.authority}"


class _Traffic(Protocol):
    @property
    def action(self) -> str: ...
    @property
    def resource(self) -> str: ...


def join(host: str, port: int | None) -> str:
    spelt = f"[{host}]" if ":" in host else host
    # `unix:80` would pass for a local socket.
    return spelt if port is None else f"{spelt}{'.' * (host in _FAMILIES)}:{port}"


def split(text: str) -> Endpoint:
    """Split `host:port`, `[host]:port` or a bare host, and keep the host's case: it may spell a secret."""
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and len(port) <= 5) or (":" in host and is_address(text)):
        host, port = text, ""
    if host.startswith("[") and host.endswith("]") and ":" in host:
        host = host[1:-1]
    if host.startswith("::ffff:") and is_address(host):
        host = canonical(host)
    return Endpoint(host, int(port) if port else None)


def split_url(text: str) -> tuple[str, str, str] | None:
    """Return a URL's scheme, its authority and the rest as they are written, or `None` if it is no URL."""
    return (url[1], url[2], url[3]) if (url := _URL.fullmatch(text)) else None


def parse(resource: str) -> Endpoint:
    """Return the canonical host and the port of a URL, a `host:port` or a host. For an event, use `of`."""
    if url := _URL.match(resource):
        host, port = _endpoint(url[2].rpartition("@")[2])
        return Endpoint(host, _PORTS.get(url[1].lower()) if port is None else port)
    return _endpoint(resource)


def of(event: _Traffic) -> Endpoint:
    """Return the canonical host and the port of an event. A lookup has no port."""
    if event.action == "resolve":
        return Endpoint(canonical(event.resource), None)
    return parse(event.resource) if event.action == "request" else _endpoint(event.resource)


def is_local_socket(event: _Traffic) -> bool:
    """Say whether traffic is over a Unix or netlink socket. A name that a subject looks up may only begin like one."""
    return event.action != "resolve" and event.resource.startswith(("unix:", "netlink:"))


def server_of(url: str) -> Server | None:
    """Return where a client would send an HTTP URL, or `None` if it is not a valid one."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            return None
        return Server(parts.scheme, canonical(parts.hostname), parts.port or _PORTS[parts.scheme])
    except ValueError:
        return None


def origin(url: str) -> str:
    """Return a URL's scheme, host and port as written, to store or print. A token can be anywhere in the rest."""
    found = re.match(rf"(\w+://)(?:[^/?#]*@)?{_AUTHORITY}(?=[/?#]|$)", url)
    return "".join(found.groups("")) if found else ""


def origins_only(text: str) -> str:
    """Cut each URL in a tool's message down to its origin."""
    return re.sub(r"https?://[^\s'\"]+", lambda url: origin(url[0]), text)


def canonical(host: str) -> str:
    """Spell a name or an address in one way. An IPv4 address in IPv6 form becomes plain IPv4."""
    host = host.lower().rstrip(".")
    if ":" in host and isinstance(address := _address(host), IPv6Address):
        return str(address.ipv4_mapped or address)
    return host


def domain(host: str) -> str:
    """Return a name's last two labels. An address has no such part."""
    return host if is_address(host) else ".".join(host.split(".")[-2:])


def is_address(host: str) -> bool:
    return _address(host) is not None


def is_well_formed(host: str) -> bool:
    """Say whether a resolver would take a host as it is. It would stop at a NUL, and look up another name."""
    return bool(re.fullmatch(r"[a-z0-9_.-]+", host)) or is_address(host)


def is_authority(text: str) -> bool:
    """Say whether text is a host with or without a port, and nothing that could disguise a URL."""
    return bool(re.fullmatch(_AUTHORITY, text, re.ASCII))


def is_loopback(host: str) -> bool:
    """Names under `localhost` do not count: a resolver may ask DNS for them."""
    return host == "localhost" or ((address := _address(host)) is not None and address.is_loopback)


def is_unspecified(host: str) -> bool:
    """Say whether a host stands for every address of the machine."""
    return host in ("0.0.0.0", "::", "")


def is_local(host: str) -> bool:
    """Say whether a connection to a host stays on the machine that makes it."""
    return is_loopback(host) or is_unspecified(host)


def is_sample(host: str) -> bool:
    """Say whether a host is reserved for examples (RFC 2606), so that nothing sent there reaches a subject's author."""
    return bool(re.fullmatch(r"(?:.*\.)?example(?:\.(?:com|org|net|invalid))?", host))


def is_reverse_lookup(host: str) -> bool:
    """Say whether a name carries only an address."""
    return bool(re.fullmatch(r"(?:\d{1,3}\.){4}in-addr\.arpa|(?:[\da-f]\.){32}ip6\.arpa|ipv4only\.arpa", host))


def in_network(host: str, network: str) -> bool:
    return (address := _address(host)) is not None and address in ip_network(network)


def final_address(resolved: str) -> str:
    """Return where the packets for an address end up: some IPv6 forms carry an IPv4 address."""
    address = ip_address(resolved)
    if isinstance(address, IPv4Address):
        return resolved
    if address in ip_network("64:ff9b::/96") or address in ip_network("::/96"):
        return str(IPv4Address(address.packed[12:]))
    return str(address.ipv4_mapped or address.sixtofour or address)


def scope(resolved: str) -> Scope:
    """Classify an address that a resolver gave."""
    address = ip_address(final_address(resolved))
    if isinstance(address, IPv6Address) and address.is_site_local:
        return "private"
    if address.is_loopback or address.is_link_local or address.is_multicast or address.is_reserved:
        return "machine"
    # The second is public by its number, but on Azure it is the machine's hypervisor, which hands out credentials.
    if address.version == 4 and (address.packed[0] == 0 or str(address) == "168.63.129.16"):
        return "machine"
    return "public" if address.is_global else "private"


def is_pattern(text: str) -> bool:
    """Say whether text can be on an allow list: a name, `*.` and a name, or an address."""
    return bool(re.fullmatch(r"(\*\.)?[\w-]+(\.[\w-]+)*\.?", text)) or is_address(text)


def matches(host: str, patterns: Iterable[str]) -> bool:
    """Match a host exactly, or any subdomain for `*.example.com`. Both may be in any spelling."""
    host = on_the_wire(host)
    return any(host.endswith(one[1:]) if one.startswith("*.") else host == one for one in map(on_the_wire, patterns))


def within(host: str, name: str) -> bool:
    """Say whether a host is this name or lies under it."""
    return host == name or host.endswith(f".{name}")


@lru_cache(1024)
def on_the_wire(host: str) -> str:
    """Return the canonical host as a client looks it up. Python's `idna` codec would make `faß.de` another domain."""
    labels = canonical(host).split(".")
    return ".".join(
        one if one.isascii() or len(one) > 63 else f"xn--{one.encode('punycode').decode()}" for one in labels
    )


@lru_cache(256)
def _endpoint(text: str) -> Endpoint:
    host, port = split(text)
    return Endpoint(canonical(host), port)


@lru_cache(256)
def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        # A zone after `%` may be any text.
        return None if "%" in host else ip_address(host)
    except ValueError:
        return None
