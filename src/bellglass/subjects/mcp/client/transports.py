"""The SDK's two HTTP transports, and which of them a server speaks at an address."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import NamedTuple

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from bellglass.subjects.mcp.client.stdio import Streams

MAX_BYTES = 64 << 20
_PROBE_SECONDS = 5
_PING = {"jsonrpc": "2.0", "id": 0, "method": "ping"}

NewClient = Callable[[], httpx2.AsyncClient]


class Connection(NamedTuple):
    transport: str
    url: str
    streams: Streams


def http_client(transport: httpx2.AsyncBaseTransport, headers: Mapping[str, str]) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        transport=transport,
        headers={**headers, "accept-encoding": "identity"},
        timeout=None,
        trust_env=False,
        event_hooks={"response": [_refuse_compression]},
    )


@asynccontextmanager
async def connect(new_client: NewClient, url: str, *, is_guess: bool = False) -> AsyncIterator[Connection | None]:
    """Try streamable HTTP and then HTTP+SSE, as clients do. A guess at which neither answers gives `None`."""
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(new_client())
        is_streamable, older = await _speaks_json_rpc(client, url), None
        if not is_streamable:
            # The stream that finds it is the one that is used: many such servers take only one.
            with suppress(Exception):
                async with asyncio.timeout(_PROBE_SECONDS):
                    opening = sse_client(url, httpx_client_factory=lambda *_, **__: new_client())
                    older = await stack.enter_async_context(opening)
        if older:
            yield Connection("sse", url, older)
        elif is_guess and not is_streamable:
            yield None
        else:
            streams = await stack.enter_async_context(streamable_http_client(url, http_client=client))
            yield Connection("http", url, streams)


async def _speaks_json_rpc(client: httpx2.AsyncClient, url: str) -> bool:
    with suppress(httpx2.HTTPError, TimeoutError):
        async with asyncio.timeout(_PROBE_SECONDS):
            answer = await client.post(url, json=_PING, headers={"accept": "application/json, text/event-stream"})
            return b'"jsonrpc"' in answer.content and answer.status_code not in (404, 405)
    return False


async def _refuse_compression(response: httpx2.Response) -> None:
    if response.headers.get("content-encoding", "identity") != "identity":
        raise httpx2.DecodingError("it compressed an answer unasked, and its size cannot be bounded")
