"""Connections to real hosts, and the guard on their addresses."""

import asyncio
import ipaddress
import socket
import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache
from typing import Literal

from bellglass.capture.addresses import stand_in_number
from bellglass.gateway.routing import is_address
from bellglass.gateway.stream import SocketStream, Stream, TlsStream
from bellglass.gateway.upstream.proxy import Proxy, proxy_for

Reach = Literal["public", "private", "any"]
"""Which addresses a host may have. `private` adds private networks, but not loopback or link-local addresses."""

CONNECT_SECONDS = 15
_NAT64, _COMPATIBLE = ipaddress.ip_network("64:ff9b::/96"), ipaddress.ip_network("::/96")
_AZURE_HOST = ipaddress.ip_address("168.63.129.16")
"""Public by its number, but on Azure it is the machine's own hypervisor, which hands out credentials."""


class Forbidden(OSError):
    """The host is at an address that only an exact mention by the user opens."""


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    reach: Reach = "public"
    ca: str = ""
    """A file of certificates, or the certificates themselves, to trust instead of the host's."""


def reach_needed(text: str) -> Reach:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        # These forms carry an IPv4 address, which is where the packets end up.
        if carried := address.ipv4_mapped or address.sixtofour:
            address = carried
        elif address in _NAT64 or address in _COMPATIBLE:
            address = ipaddress.IPv4Address(address.packed[12:])
        elif address.is_site_local:
            return "private"
    if address.is_loopback or address.is_link_local or address.is_multicast or address.is_reserved:
        return "any"
    if address.version == 4 and (address.packed[0] == 0 or address == _AZURE_HOST):
        return "any"
    # A stand-in only looks public. Outside, its block is unrouted or some cloud's inner network.
    return "public" if address.is_global and stand_in_number(str(address)) is None else "private"


def guard(target: Target, addresses: list[str]) -> list[str]:
    """Return the addresses if each one is within the target's reach."""
    for address in addresses:
        if target.reach != "any" and reach_needed(address) not in ("public", target.reach):
            raise Forbidden(f"{target.host} is at a loopback, private or link-local address, and was not named exactly")
    return addresses


@cache
def trust(ca: str) -> ssl.SSLContext:
    inline = "-----BEGIN" in ca
    context = ssl.create_default_context(cafile=None if inline else ca or None, cadata=ca if inline else None)
    context.set_alpn_protocols(["http/1.1"])
    return context


class Upstream:
    """The way out for one of the subject's connections. It keeps that connection's idle ones, and closes them all."""

    def __init__(self, resolver: Callable[[str], list[str]]) -> None:
        self._resolver = resolver
        self._addresses: dict[Target, list[str]] = {}
        self._idle: dict[tuple[Target, bool], list[Stream]] = {}
        self._open: set[Stream] = set()

    async def addresses(self, target: Target) -> list[str]:
        """Look a host up once. Only these addresses are dialled, so a second answer cannot slip past the guard."""
        if target not in self._addresses:
            found = [target.host] if is_address(target.host) else await self._look_up(target.host)
            self._addresses[target] = guard(target, found)
        return self._addresses[target]

    def addresses_used(self, target: Target) -> list[str]:
        """Return what `addresses` gave, which is nothing if a proxy looked the host up."""
        return self._addresses.get(target, [])

    async def take(self, target: Target, tls: bool) -> Stream:
        """Return an idle connection or a new one. Raises `OSError`."""
        if idle := self._idle.get((target, tls)):
            return idle.pop()
        if not tls:
            return await self._dial(target)
        context = trust(target.ca)
        proxy = proxy_for(target.host)
        plain = await (self._tunnel(proxy, target) if proxy else self.take(target, False))
        stream = TlsStream(plain, context, target.host)
        self._open.remove(plain)
        self._open.add(stream)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await stream.handshake()
        except OSError:
            self.discard(stream)
            raise
        return stream

    def has_idle(self, target: Target, tls: bool) -> bool:
        return bool(self._idle.get((target, tls)) or self._idle.get((target, False)))

    def put_back(self, target: Target, tls: bool, stream: Stream) -> None:
        self._idle.setdefault((target, tls), []).append(stream)

    def discard(self, stream: Stream) -> None:
        self._open.discard(stream)
        stream.close()

    def close(self) -> None:
        for stream in list(self._open):
            self.discard(stream)

    async def _look_up(self, host: str) -> list[str]:
        found: Future[list[str]] = Future()
        found.set_running_or_notify_cancel()

        def look() -> None:
            try:
                found.set_result(self._resolver(host))
            except (OSError, ValueError):
                found.set_exception(OSError(f"{host} does not resolve"))

        # Not the loop's executor, whose threads would hold up the program's exit while a lookup hangs.
        threading.Thread(target=look, daemon=True).start()
        return await asyncio.wrap_future(found)

    async def _tunnel(self, proxy: Proxy, target: Target) -> Stream:
        if target.reach != "any":
            try:
                await self.addresses(target)
            except Forbidden:
                raise
            except OSError:
                pass  # Often only the proxy can look names up. Wherever it goes must hold this name's certificate.
        stream = await self._dial(Target(proxy.host, proxy.port, "any"))
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await proxy.tunnel(stream, target.host, target.port)
        except OSError:
            self.discard(stream)
            raise
        return stream

    async def _dial(self, target: Target) -> Stream:
        failure = OSError(f"{target.host} has no address")
        for address in await self.addresses(target):
            stream = None
            try:
                connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
                stream = SocketStream(connection)
                self._open.add(stream)
                async with asyncio.timeout(CONNECT_SECONDS):
                    await asyncio.get_running_loop().sock_connect(connection, (address, target.port))
                return stream
            except OSError as error:
                failure = error
                if stream:
                    self.discard(stream)
        raise failure
