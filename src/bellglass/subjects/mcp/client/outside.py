"""HTTP to a server outside the sandbox, by the gateway's own client and behind its guard on addresses."""

from collections.abc import AsyncIterator

import httpx2

from bellglass import hosts
from bellglass.gateway.service import Request, Response, chunks_of, close_body, decode_headers, encode_headers
from bellglass.gateway.upstream.client import send_request
from bellglass.gateway.upstream.connect import Target, Upstream
from bellglass.subjects.mcp.client.transports import MAX_BYTES


class Outside(httpx2.AsyncBaseTransport):
    """Whatever a redirect or an event names, requests go to one host and port."""

    def __init__(self, upstream: Upstream, server: hosts.Server, *, named: bool) -> None:
        self._upstream, self._server = upstream, server
        self._target = Target(server.host, server.port, "machine" if named else "public", server.scheme == "https")
        self.received = 0
        self.failure = ""
        """The first reason why a request got no use out of the server. The SDK would not pass it on."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if hosts.server_of(str(request.url)) != self._server:
            raise httpx2.ConnectError("it sent the client to another host")
        path, headers = request.url.raw_path.decode(), decode_headers((n.lower(), v) for n, v in request.headers.raw)
        sent = Request(request.method, *self._server, path, headers, chunks_of(await request.aread()))
        try:
            answer = await send_request(self._upstream, self._target, sent)
        except OSError as error:
            self.failure = self.failure or str(error) or "no connection was made in time"
            raise httpx2.ConnectError(self.failure) from None
        if answer.status in (401, 403):
            self.failure = self.failure or f"it answered {answer.status}. Give it a key with --send-secret"
        return httpx2.Response(answer.status, headers=encode_headers(answer.headers), stream=_Body(answer, self))


class _Body(httpx2.AsyncByteStream):
    def __init__(self, answer: Response, transport: Outside) -> None:
        self._answer, self._transport = answer, transport

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in chunks_of(self._answer.body):
                self._transport.received += len(chunk)
                if self._transport.received > MAX_BYTES:
                    self._transport.failure = f"it sent over {MAX_BYTES >> 20} MiB"
                    raise httpx2.ReadError(self._transport.failure)
                yield chunk
        except OSError as error:
            raise httpx2.ReadError(str(error)) from None

    async def aclose(self) -> None:
        await close_body(self._answer)
