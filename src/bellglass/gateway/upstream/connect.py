"""Connections to real hosts, directly or through the host's `HTTPS_PROXY`, and the guard on their addresses."""

import asyncio
import os
import re
import socket
import ssl
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cache

from bellglass import hosts
from bellglass.capture.addresses import stand_in_number
from bellglass.gateway.packets import family_of
from bellglass.gateway.stream import SocketStream, Stream, TlsStream
from bellglass.url_tokens import login_in

Resolver = Callable[[str], list[str]]
"""Gives a name's addresses, or raises `OSError`."""

CONNECT_SECONDS = 15
_LONGEST_PROXY_ANSWER = 64 << 10


class Forbidden(OSError):
    """The host is at an address that only an exact mention by the user opens."""


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    reach: hosts.Scope = "public"
    """The innermost scope in which its addresses may lie."""
    tls: bool = False
    ca: str = ""
    """A file of certificates, or the certificates themselves, to trust instead of the host's."""


def reach_needed(address: str) -> hosts.Scope:
    scope = hosts.scope(address)
    # A stand-in only looks public. Outside, its block is unrouted or some cloud's inner network.
    return "private" if scope == "public" and stand_in_number(hosts.final_address(address)) is not None else scope


def guard(target: Target, addresses: list[str]) -> list[str]:
    """Return the addresses if each one is within the target's reach."""
    for address in addresses:
        if target.reach != "machine" and reach_needed(address) not in ("public", target.reach):
            raise Forbidden(f"{target.host} is at a loopback, private or link-local address, and was not named exactly")
    return addresses


@cache
def trust(ca: str) -> ssl.SSLContext:
    inline = "-----BEGIN" in ca
    context = ssl.create_default_context(cafile=None if inline else ca or None, cadata=ca if inline else None)
    context.set_alpn_protocols(["http/1.1"])
    return context


def proxy_for(host: str) -> str:
    """Return the URL of the proxy for TLS to a host, minding `NO_PROXY`, or nothing."""
    if "https_proxy" not in map(str.lower, os.environ):
        return ""  # Without the import, which brings in all of `email`.
    from urllib.request import getproxies, proxy_bypass

    url = getproxies().get("https")
    if not url or hosts.is_local(host) or proxy_bypass(host):
        return ""
    return url if "://" in url else f"http://{url}"


async def _ask_for_tunnel(stream: Stream, target: Target, login: str) -> None:
    """Turn a connection to a proxy into one to a host. No error quotes the proxy, which has seen the login."""
    where, header = hosts.join(target.host, target.port), login and f"Proxy-Authorization: {login}\r\n"
    await stream.write(f"CONNECT {where} HTTP/1.1\r\nHost: {where}\r\n{header}\r\n".encode())
    answer = await stream.peek(lambda seen: b"\r\n\r\n" in seen or len(seen) >= _LONGEST_PROXY_ANSWER)
    status = re.match(rb"HTTP/1\.\d (\d{3})", answer)
    if not status or not status[1].startswith(b"2"):
        raise OSError(f"the proxy in HTTPS_PROXY answered {status[1].decode() if status else 'with no HTTP'}")
    stream.unread((await stream.read()).partition(b"\r\n\r\n")[2])


class Upstream:
    """The way out for one of the subject's connections. It keeps that connection's idle ones, and closes them all."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._addresses: dict[tuple[str, hosts.Scope], list[str]] = {}
        self._idle: dict[Target, list[Stream]] = {}
        self._open: set[socket.socket] = set()

    async def addresses(self, target: Target) -> list[str]:
        """Look a host up once. Only these addresses are dialled, so a second answer cannot slip past the guard."""
        key = (target.host, target.reach)
        if key not in self._addresses:
            found = [target.host] if hosts.is_address(target.host) else await self._look_up(target.host)
            self._addresses[key] = guard(target, found)
        return self._addresses[key]

    def is_public(self, target: Target) -> bool:
        """Say whether all that `addresses` gave is public. It gave nothing if a proxy looked the host up."""
        return all(reach_needed(each) == "public" for each in self._addresses.get((target.host, target.reach), ()))

    async def take(self, target: Target) -> Stream:
        """Return an idle connection or a new one. Raises `OSError`."""
        if idle := self._idle.get(target):
            return idle.pop()
        if not target.tls:
            return await self._dial(target)
        context, proxy = trust(target.ca), proxy_for(target.host)
        plain = await (self._tunnel(proxy, target) if proxy else self.take(replace(target, tls=False)))
        stream = TlsStream(plain, context, target.host)
        return await self._establish(stream, stream.handshake())

    def has_idle(self, target: Target) -> bool:
        return bool(self._idle.get(target) or self._idle.get(replace(target, tls=False)))

    def put_back(self, target: Target, stream: Stream) -> None:
        self._idle.setdefault(target, []).append(stream)

    def discard(self, stream: Stream) -> None:
        self._open.discard(stream.socket)
        stream.socket.close()

    def close(self) -> None:
        while self._open:
            self._open.pop().close()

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

    async def _tunnel(self, url: str, target: Target) -> Stream:
        proxy = hosts.server_of(url)
        if not proxy or proxy.scheme != "http":
            raise OSError("HTTPS_PROXY is not of the form http://HOST:PORT")
        if target.reach != "machine":
            try:
                await self.addresses(target)
            except Forbidden:
                raise
            except OSError:
                pass  # Often only the proxy can look names up. Wherever it goes must hold this name's certificate.
        stream = await self._dial(Target(proxy.host, proxy.port, "machine"))
        return await self._establish(stream, _ask_for_tunnel(stream, target, login_in(url)))

    async def _dial(self, target: Target) -> Stream:
        failure = OSError(f"{target.host} has no address")
        for address in await self.addresses(target):
            try:
                stream = SocketStream(socket.socket(family_of(address)))
                connecting = asyncio.get_running_loop().sock_connect(stream.socket, (address, target.port))
                return await self._establish(stream, connecting)
            except OSError as error:
                failure = error
        raise failure

    async def _establish(self, stream: Stream, step: Awaitable[None]) -> Stream:
        """Return a stream once a step of connecting has ended in time, or else close it."""
        self._open.add(stream.socket)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await step
        except OSError:
            self.discard(stream)
            raise
        return stream
