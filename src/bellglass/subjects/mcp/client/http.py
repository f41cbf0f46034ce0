"""HTTP to a server that listens on a sandbox's own loopback address."""

import asyncio
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing, suppress

import httpx2

from bellglass import hosts
from bellglass.sandbox.namespace.loopback import Loopback
from bellglass.scratch import scratch_folder
from bellglass.subjects.mcp.client.transports import MAX_BYTES, Connection, NewClient, connect, http_client

_POLL_SECONDS = 0.1
_USUAL_PATHS = ("/mcp", "/mcp/", "/sse", "/")


class Http:
    """Whatever host a URL or a redirect names, every connection goes to one port in the sandbox."""

    def __init__(self, loopback: Loopback, headers: Mapping[str, str]) -> None:
        self._loopback = loopback
        self._headers = headers
        self._received = 0

    async def wait_for(self, url: str) -> None:
        while hosts.parse(url).port not in self._loopback.ports():
            await asyncio.sleep(_POLL_SECONDS)

    @asynccontextmanager
    async def connection(self, url: str) -> AsyncIterator[Connection]:
        """With no URL, wait until the server speaks MCP at a usual path of a port that it opened."""
        tried: set[int] = set()
        while True:
            ports = sorted(self._loopback.ports().keys() - tried)
            tried.update(ports)
            for one in [url] if url else [f"http://127.0.0.1:{port}{path}" for port in ports for path in _USUAL_PATHS]:
                async with self._clients(one) as new_client, connect(new_client, one, is_guess=not url) as found:
                    if found:
                        yield found
                        return
            await asyncio.sleep(_POLL_SECONDS)

    @asynccontextmanager
    async def _clients(self, url: str) -> AsyncIterator[NewClient]:
        relays: set[asyncio.Task[None]] = set()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            relays.add(asyncio.create_task(self._relay(hosts.parse(url).port or 80, reader, writer)))

        with scratch_folder() as folder:
            path = str(folder / "mcp")
            with closing(await asyncio.start_unix_server(accept, path)):
                try:
                    yield lambda: http_client(httpx2.AsyncHTTPTransport(uds=path), self._headers)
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
