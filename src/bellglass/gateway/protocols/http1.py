"""Serving HTTP/1.1 to the subject."""

import re
from http import HTTPStatus

import h11

from bellglass.gateway.journal import Payload
from bellglass.gateway.protocols.exchange import BrokenBody, Exchange
from bellglass.gateway.protocols.flow import Flow
from bellglass.gateway.service import Headers, Response, decode_headers, encode_headers
from bellglass.gateway.stream import Stream
from bellglass.gateway.upstream.client import LONGEST_HEAD

_FEED = 32 << 10
_PLAIN_FRAMING = re.compile(rb"(\r?\n)?([0-9a-fA-F]{1,8}\r\n)?(\r\n)?")
_BAD_REQUEST = b"HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


async def serve_http1(flow: Flow, stream: Stream) -> Response | None:
    """Answer requests until the stream ends, and leave in it whatever was not one.

    If a response turned the connection into a WebSocket or a tunnel, return that response.
    """
    with flow.undelivered(reason="chunk extensions or trailers of an HTTP request") as framing:
        server = _Server(flow, stream, framing)
        try:
            return await server.serve()
        finally:
            stream.unread(bytes(server.unparsed))


class _Server:
    def __init__(self, flow: Flow, stream: Stream, framing: Payload) -> None:
        self._flow, self._stream = flow, stream
        self._http = h11.Connection(h11.SERVER, LONGEST_HEAD)
        self._trailers: Headers = []
        self.unparsed = bytearray()
        """What has been received and has not become an event. h11 forgets what it fails to parse."""
        self._owed = 0
        """How much of a body of stated length is still to be read."""
        self._framing = framing
        """What h11 skips between chunks, where it is more than their sizes."""

    async def serve(self) -> Response | None:
        while True:
            try:
                head = await self._next()
            except h11.RemoteProtocolError:
                await self._stream.write(_BAD_REQUEST)
                return None
            if not isinstance(head, h11.Request):
                return None
            response = await self._serve_one(head)
            if self._http.our_state is h11.SWITCHED_PROTOCOL:
                return response
            if self._http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                return None
            self._http.start_next_cycle()

    async def _serve_one(self, head: h11.Request) -> Response:
        version, method, target = (
            part.decode(errors="surrogateescape") for part in (head.http_version, head.method, head.target)
        )
        headers = decode_headers(head.headers.raw_items())
        sizes = dict(head.headers)
        self._owed = 0 if b"transfer-encoding" in sizes else int(sizes.get(b"content-length", 0))
        async with Exchange(self._flow, version, method, target, headers, self._read_body) as exchange:
            self._trailers = exchange.trailers
            response = await exchange.answer()
            await self._respond(exchange, response, switches=response.status == 101 or method == "CONNECT")
        return response

    async def _respond(self, exchange: Exchange, response: Response, *, switches: bool) -> None:
        kind = h11.InformationalResponse if response.status == 101 else h11.Response
        headers = response.headers
        if self._flow.router.contained and not switches:
            # Forced paths fork, and two that shared a kept connection would garble its TLS.
            headers = [*headers, ("connection", "close")]
        try:
            reason = _PHRASES.get(response.status, "")
            await self._send(kind(status_code=response.status, headers=encode_headers(headers), reason=reason))
            if self._http.our_state is h11.SWITCHED_PROTOCOL:
                return
            async for chunk in exchange.response_chunks():
                await self._send(h11.Data(chunk))
                if self._stream.broken and not isinstance(response.body, bytes):
                    return
            await self._send(h11.EndOfMessage())
        except (OSError, h11.LocalProtocolError):
            await self._stream.end()  # The real host broke off, so the subject sees the same.

    async def _read_body(self) -> bytes:
        if self._http.their_state is h11.ERROR:
            raise BrokenBody
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[], reason="Continue"))
        try:
            event = await self._next()
        except h11.RemoteProtocolError:
            raise BrokenBody from None
        if isinstance(event, h11.EndOfMessage):
            self._trailers += decode_headers(event.headers)
        data = bytes(event.data) if isinstance(event, h11.Data) else b""
        self._owed -= len(data)
        return data

    async def _next(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            data = await self._stream.read()
            most = max(_FEED, self._owed)  # `trailing_data` copies what follows an event, so that is kept short.
            self._stream.unread(data[most:])
            if len(data) > self._owed:  # Otherwise it is all body, and becomes an event at once.
                self.unparsed += data[:most]
            self._http.receive_data(data[:most])
        used = len(self.unparsed) - len(self._http.trailing_data[0])
        skipped = bytes(self.unparsed[: used - len(event.data) if isinstance(event, h11.Data) else used])
        del self.unparsed[:used]
        if not isinstance(event, h11.Request) and not _PLAIN_FRAMING.fullmatch(skipped):
            self._framing.add(skipped)
        return event

    async def _send(self, event: h11.Event) -> None:
        await self._stream.write(self._http.send(event) or b"")
