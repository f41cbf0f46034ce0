"""The SDK's streamable HTTP transport, for a server that listens on a sandbox's own loopback address."""

import asyncio
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing, suppress

import httpx2
from mcp.client.streamable_http import streamable_http_client

from bellglass import hosts
from bellglass.sandbox.namespace.loopback import Loopback
from bellglass.scratch import scratch_folder
from bellglass.subjects.mcp.client.stdio import Streams

MAX_BYTES = 64 << 20
_POLL_SECONDS = 0.1
_USUAL_PATHS = ("/mcp", "/mcp/", "/")
_PING = {"jsonrpc": "2.0", "id": 0, "method": "ping"}


class Http:
    """Whatever host a URL or a redirect names, every connection goes to one port in the sandbox."""

    def __init__(self, loopback: Loopback, headers: Mapping[str, str]) -> None:
        self._loopback = loopback
        self._headers = {**headers, "accept-encoding": "identity"}
        self._received = 0

    async def wait_for(self, url: str) -> None:
        while hosts.parse(url).port not in self._loopback.ports():
            await asyncio.sleep(_POLL_SECONDS)

    async def discover(self) -> str:
        """Wait until the server answers JSON-RPC on a port that it opened, and return the URL."""
        tried: set[int] = set()
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            for port in sorted(self._loopback.ports().keys() - tried):
                tried.add(port)
                for path in _USUAL_PATHS:
                    if await self._speaks_mcp(url := f"http://127.0.0.1:{port}{path}"):
                        return url

    @asynccontextmanager
    async def streams(self, url: str) -> AsyncIterator[Streams]:
        async with self._client(url) as client, streamable_http_client(url, http_client=client) as streams:
            yield streams

    async def _speaks_mcp(self, url: str) -> bool:
        accept = {"accept": "application/json, text/event-stream"}
        async with self._client(url) as client:
            with suppress(httpx2.HTTPError):
                return b'"jsonrpc"' in (await client.post(url, json=_PING, headers=accept, timeout=5)).content
        return False

    @asynccontextmanager
    async def _client(self, url: str) -> AsyncIterator[httpx2.AsyncClient]:
        relays: set[asyncio.Task[None]] = set()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            relays.add(asyncio.create_task(self._relay(hosts.parse(url).port or 80, reader, writer)))

        with scratch_folder() as folder:
            path = str(folder / "mcp")
            with closing(await asyncio.start_unix_server(accept, path)):
                try:
                    async with httpx2.AsyncClient(
                        transport=httpx2.AsyncHTTPTransport(uds=path),
                        headers=self._headers,
                        timeout=None,
                        trust_env=False,
                        event_hooks={"response": [_refuse_compression]},
                    ) as client:
                        yield client
                finally:
                    for relay in relays:
                        relay.cancel()

    async def _relay(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            address = self._loopback.ports().get(port, "127.0.0.1")
            with self._loopback.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as inside:
                inside.setblocking(False)
                await asyncio.get_running_loop().sock_connect(inside, (address, port))
                answers, requests = await asyncio.open_connection(sock=inside.dup())
            await asyncio.gather(self._copy(reader, requests), self._copy(answers, writer))

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            while self._received < MAX_BYTES and (data := await reader.read(1 << 16)):
                self._received += len(data)
                writer.write(data)
                await writer.drain()


async def _refuse_compression(response: httpx2.Response) -> None:
    if response.headers.get("content-encoding", "identity") != "identity":
        raise httpx2.DecodingError("it compressed an answer unasked, and its size cannot be bounded")
