"""Sending an HTTP request to a real host, with both bodies streamed."""

import asyncio
from collections.abc import AsyncIterator

import h11

from bellglass import hosts
from bellglass.gateway.service import Request, Response, decode_headers, encode_headers, header, wants_websocket
from bellglass.gateway.stream import Stream
from bellglass.gateway.upstream.connect import Target, Upstream

LONGEST_HEAD = 256 << 10
HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade", "http2-settings"}
)


async def send_request(upstream: Upstream, target: Target, request: Request) -> Response:
    """Raises `OSError` if the host gives no answer. No error quotes the request, which may hold a real key."""
    unsized = header(request.headers, "transfer-encoding") or not header(request.headers, "content-length")
    first = await anext(request.body, b"") if unsized else b""
    # A WebSocket extension would compress the messages that are to be recorded.
    dropped = HOP_BY_HOP | {"host", "expect", "sec-websocket-extensions"} | ({"content-length"} if unsized else set())
    headers = [("host", hosts.Server(request.scheme, request.host, request.port).authority)]
    headers += [(name, value) for name, value in request.headers if name not in dropped]
    if first:
        headers.append(("transfer-encoding", "chunked"))
    elif unsized and request.method in ("POST", "PUT", "PATCH"):
        headers.append(("content-length", "0"))
    if wants_websocket(request.headers):
        headers += [("connection", "Upgrade"), ("upgrade", "websocket")]
    try:
        path = request.target.encode(errors="surrogateescape")
        head = h11.Request(method=request.method, target=path, headers=encode_headers(headers))
    except (h11.LocalProtocolError, ValueError):
        raise OSError("the request is not valid HTTP/1.1") from None

    # A host may close an idle connection at any moment. A request that only reads can simply be sent again.
    repeatable = unsized and not first and request.method in ("GET", "HEAD")
    while True:
        reused = upstream.has_idle(target)
        stream = await upstream.take(target)
        if reused and stream.hung_up:
            upstream.discard(stream)
            continue
        try:
            return await _Call(upstream, target, stream).start(head, first, request.body)
        except ConnectionResetError:
            if not (reused and repeatable):
                raise


class _Call(AsyncIterator[bytes]):
    """One request on one connection. It is also the response's body."""

    def __init__(self, upstream: Upstream, target: Target, stream: Stream) -> None:
        self._upstream, self._target, self._stream = upstream, target, stream
        self._http = h11.Connection(h11.CLIENT, LONGEST_HEAD)
        self._sending: asyncio.Task[None] | None = None

    async def start(self, head: h11.Request, first: bytes, body: AsyncIterator[bytes]) -> Response:
        try:
            await self._send(head)
            self._sending = asyncio.create_task(self._send_body(first, body))
            while True:
                event = await self._next()
                if isinstance(event, h11.Response):
                    return Response(event.status_code, decode_headers(event.headers), self)
                if isinstance(event, h11.InformationalResponse) and event.status_code == 101:
                    self._stream.unread(self._http.trailing_data[0])
                    return Response(101, decode_headers(event.headers), b"", tunnel=self._stream)
        except BaseException:
            await self.aclose()
            raise

    async def _send_body(self, first: bytes, body: AsyncIterator[bytes]) -> None:
        try:
            if first:
                await self._send(h11.Data(first))
            async for chunk in body:
                await self._send(h11.Data(chunk))
            await self._send(h11.EndOfMessage())
        except Exception:
            # The exchange records why the body broke off. The host must not wait for the rest.
            await self._stream.end()

    async def _send(self, event: h11.Event) -> None:
        await self._stream.write(self._http.send(event) or b"")

    async def _next(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                data = await self._stream.read()
                if not data and self._http.their_state is h11.SEND_RESPONSE:
                    raise ConnectionResetError(f"{self._target.host} closed the connection without an answer")
                self._http.receive_data(data)
        except h11.RemoteProtocolError:
            raise OSError(f"the answer from {self._target.host} is cut short, or is not valid HTTP") from None
        return event

    async def __anext__(self) -> bytes:
        event = await self._next() if self._sending else None
        if isinstance(event, h11.Data):
            return bytes(event.data)
        await self.aclose()
        raise StopAsyncIteration

    async def aclose(self) -> None:
        sending, self._sending = self._sending, None
        if sending:
            sending.cancel()
            await asyncio.wait([sending])
        if self._http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            self._upstream.discard(self._stream)
        elif sending:
            self._upstream.put_back(self._target, self._stream)
