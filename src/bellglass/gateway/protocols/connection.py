"""One TCP connection from the subject: find its protocol, serve it, and record whatever is left over."""

import asyncio
import os
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bellglass.capture.addresses import RESOLVER, endpoint
from bellglass.capture.traffic.sniffing import Protocol, client_hello, protocol_of, server_name
from bellglass.gateway.authority import Authority
from bellglass.gateway.intake import Arrival
from bellglass.gateway.journal import Payload, Unrecordable
from bellglass.gateway.protocols.dns import Names
from bellglass.gateway.protocols.http1 import serve_http1
from bellglass.gateway.protocols.link import Link, failure
from bellglass.gateway.protocols.rawtcp import SILENCE_SECONDS, relay, swallow
from bellglass.gateway.routing import OWN_RESOLVER, canonical
from bellglass.gateway.sinkhole import GREETINGS
from bellglass.gateway.stream import SocketStream, Stream, TlsStream

WEB_PORTS = frozenset({80, 443, 3128, 8000, 8080, 8443})
"""Where the client always speaks first, however long it takes."""
TLS_PORTS = frozenset({465, 993, 995})
HESITATION_SECONDS = 0.25
"""After this a silent client is taken to be waiting for the server."""
DEEPEST_NESTING = 4

Contexts = Callable[[str, bool], ssl.SSLContext]


def server_context(authority: Authority, host: str, prefer_http2: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # A client that exits with a ticket unread resets the connection, and loses what it had not yet sent.
    context.num_tickets = 0
    context.options |= ssl.OP_NO_TICKET
    context.set_alpn_protocols(["h2", "http/1.1"] if prefer_http2 else ["http/1.1", "h2"])
    with open(os.memfd_create("certificate"), "wb", buffering=0) as file:
        file.write(authority.issue(host))
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context


class Connection:
    def __init__(self, arrival: Arrival, link: Link, names: Names, contexts: Contexts) -> None:
        assert arrival.connection
        self._arrival, self._link, self._names, self._contexts = arrival, link, names, contexts
        self.socket = SocketStream(arrival.connection)
        self._layers: list[Stream] = [self.socket]
        self._announced = self._opaque = False
        self._detail: dict[str, Any] = {"address": arrival.destination[0]}
        self._to_resolver = arrival.destination == (RESOLVER, 53)
        self._serving = self._waiting = asyncio.create_task(self._serve())
        self.finished = asyncio.create_task(self._finish())

    def give_up(self) -> None:
        """Stop waiting for the real host, or else stop answering, or else stop reading. What was read is recorded."""
        self._waiting.cancel()

    async def _finish(self) -> None:
        try:
            await asyncio.wait([self._serving])
            error = None if self._serving.cancelled() else self._serving.exception()
            if error and not isinstance(error, Unrecordable):
                self._link.journal.crashed(error)
            self._announce()
            self._waiting = self.finished
            with suppress(Unrecordable):
                await self._record_leftovers()
        except Exception as error:
            self._link.journal.crashed(error)
        finally:
            self._link.upstream.close()
            self.socket.close()

    async def _record_leftovers(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(SILENCE_SECONDS):
                await self._layers[-1].end()
        for stream in reversed(self._layers):
            left, readable = Payload(self._link.journal), stream is self._layers[-1] and not self._opaque
            try:
                while data := await stream.read():
                    left.add(data)
            finally:
                reason = "not part of any request" if readable else "TLS that could not be deciphered"
                self._link.record_send(left, False, *["opaque"] * (not readable), reason=reason)

    def _announce(self) -> None:
        """Write the `connect` line, once its outcome is known and before any other line of the flow."""
        if self._announced:
            return
        self._announced = True
        link, arrival = self._link, self._arrival
        route = OWN_RESOLVER if self._to_resolver else link.route_for()
        outcome, error = route.outcome, ""
        if link.problem:
            outcome, error, self._detail["reason"] = failure(link.problem)
        link.journal.write(
            *(link.flow, arrival.time, "connect", endpoint(link.host, link.port), outcome),
            flags=route.flags + ("opaque",) * self._opaque,
            contained=route.contained,
            error=error,
            detail=self._detail,
            destination=endpoint(*arrival.destination),
            inode=arrival.inode,
        )

    async def _serve(self) -> None:
        link = self._link
        if link.port == 53:
            return await self._serve_dns(self.socket)
        if link.route.kind == "refuse":
            return None
        for _ in range(DEEPEST_NESTING):
            stream = self._layers[-1]
            protocol = await self._sniff(stream)
            if protocol == "tls" and await self._start_tls(stream):
                continue
            if protocol is None and link.tls and link.route.contained:
                self._opaque = True
                self._detail["reason"] = "the client left after the TLS handshake, as if it pins a certificate"
            if protocol in ("tls", None):
                return None
            host = await self._dial()
            self._announce()
            if protocol == "raw":
                return await (relay(link, stream, host) if host else swallow(link, stream))
            if protocol == "http2":
                from bellglass.gateway.protocols.http2 import serve_http2

                return await serve_http2(link, stream)
            switch = await serve_http1(link, stream)
            if switch is None:
                return None
            if switch.status == 101:
                from bellglass.gateway.protocols.websocket import serve_websocket

                return await serve_websocket(link, stream, switch.tunnel)
            # The sinkhole has accepted a CONNECT, and what is inside the tunnel comes next.
        return None

    async def _sniff(self, stream: Stream) -> Protocol | None:
        """Name the protocol and leave its bytes in the stream, or return `None` if the client left in silence."""
        link = self._link
        client_first = link.port in WEB_PORTS or (link.port in TLS_PORTS and not link.tls)
        opening = await (stream.read() if client_first else stream.read_within(HESITATION_SECONDS))
        if opening is None:
            if await self._server_speaks_first(stream):
                return "raw"
            opening = await stream.read()
        try:
            while opening and protocol_of(opening) is None and (more := await stream.read_within(SILENCE_SECONDS / 2)):
                opening += more
        finally:
            stream.unread(opening)
        if not opening:
            await self._dial()
        return (protocol_of(opening) or "raw") if opening else None

    async def _server_speaks_first(self, stream: Stream) -> bool:
        link = self._link
        if link.route.contained and link.port in GREETINGS:
            await stream.write(GREETINGS[link.port])
            return True
        if link.route_for().kind != "forward":
            data = await stream.read_within(2 * SILENCE_SECONDS)
            if data is None:
                await stream.end()
            stream.unread(data or b"")
            return False
        host = await self._dial()
        if host is None:
            return True

        async def wait_for(side: Stream) -> None:
            side.unread(await side.read())

        client, server = asyncio.create_task(wait_for(stream)), asyncio.create_task(wait_for(host))
        try:
            done, _ = await asyncio.wait([client, server], return_when=asyncio.FIRST_COMPLETED)
        finally:
            client.cancel()
            server.cancel()
            await asyncio.wait([client, server])
        return client not in done

    async def _dial(self) -> Stream | None:
        """Reach the real host, if there is one, since that settles the outcome of the subject's `connect`."""
        link = self._link
        if link.route_for().kind != "forward" or link.problem or link.journal.stopped:
            return None
        try:
            host = await link.upstream.take(link.target, link.tls)
        except OSError as error:
            link.problem = error
            return None
        except asyncio.CancelledError:
            self._serving.uncancel()  # The subject has left, but its requests are still to be read.
            link.problem = TimeoutError()
            return None
        link.upstream.put_back(link.target, link.tls, host)
        return host

    async def _start_tls(self, stream: Stream) -> bool:
        link, opening = self._link, b""
        self._opaque = True
        try:
            while (hello := client_hello(opening)) is None and (data := await stream.read()):
                opening += data
        finally:
            stream.unread(opening)
        if name := server_name(hello or b""):
            if link.tls and not link.route.contained:
                return False  # A second name inside the first would hide the one that was checked.
            link.sni = self._detail["sni"] = name
        context = self._contexts(canonical(link.sni) or link.host, link.route.kind in ("sinkhole", "forward"))
        tls = TlsStream(stream, context)
        try:
            await tls.handshake()
        except OSError as error:
            said = (getattr(error, "reason", None) or "").lower().replace("_", " ")
            self._detail["reason"] = f"the TLS handshake failed: {said or 'the client left, as if it rejects the CA'}"
            return False
        self._layers.append(tls)
        link.tls, self._opaque = True, False
        return True

    async def _serve_dns(self, stream: Stream) -> None:
        """Answer queries to any server. Whatever else is sent to this port is left over, and goes nowhere."""
        self._announce()
        pending = b""
        try:
            while data := await stream.read():
                pending += data
                while len(pending) >= (end := 2 + int.from_bytes(pending[:2])):
                    reply = self._names.answer(self._link.flow, time.time(), pending[2:end])
                    if reply is None:
                        return
                    pending = pending[end:]
                    await stream.write(len(reply).to_bytes(2) + reply)
        finally:
            stream.unread(pending)
