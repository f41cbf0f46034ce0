"""The SDK's stdio transport, for a server that a sandbox runs."""

import asyncio
import os
import re
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

MAX_MESSAGE_BYTES = 16 << 20
MAX_NOISE_LINES = 1000
_LIKE_A_MESSAGE = re.compile(rb'"(jsonrpc|result|method)"\s*:|\\u00[67]')

Streams = tuple[AsyncIterable[SessionMessage | Exception], Any]
"""What the server says, and the SDK's stream to write to it."""


class Pipes:
    """A server's standard input and output. Made in the event loop; `hear` may be called from any thread."""

    def __init__(self) -> None:
        self.stdin, self._feed = os.pipe()
        os.set_blocking(self._feed, False)
        self._loop = asyncio.get_running_loop()
        self._stdout = asyncio.StreamReader(MAX_MESSAGE_BYTES)
        self._noise: list[str] = []
        self._flood = self._unread = ""

    def hear(self, data: bytes) -> None:
        self._loop.call_soon_threadsafe(self._stdout.feed_data, data)

    def hear_end(self) -> None:
        self._stdout.feed_eof()

    def hang_up(self) -> None:
        """Close the server's input, which is how a client asks it to exit."""
        os.close(self._feed)

    async def problems(self) -> list[str]:
        """Return what was wrong with the output of a server that has ended."""
        async for _ in self._messages():
            pass
        unread = [f"the server sent a message that could not be read: {self._unread}"] * bool(self._unread)
        return unread + [self._flood] * bool(self._flood)

    def notes(self) -> list[str]:
        """Name the first line that was no message. Clients pass over such lines."""
        noise = [line for line in self._noise if line][:1]
        return [f"the server printed something other than MCP on standard output: {line}" for line in noise]

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Streams]:
        write, said = anyio.create_memory_object_stream[SessionMessage]()

        async def send() -> None:
            with said, suppress(BrokenPipeError):
                async for message in said:
                    data = message.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
                    while data:
                        await anyio.wait_writable(self._feed)
                        data = data[os.write(self._feed, data) :]

        with write:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(send)
                yield self._messages(), write
                tasks.cancel_scope.cancel()

    async def _messages(self) -> AsyncIterator[SessionMessage]:
        while not self._flood:
            try:
                line = await self._stdout.readline()
            except ValueError:
                self._flood = f"the server flooded standard output with a line of over {MAX_MESSAGE_BYTES >> 20} MiB"
                return
            if not line:
                return
            try:
                yield SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False))
            except ValueError:
                self._noise.append(line[:120].decode(errors="replace").strip())
                # Another client's parser may accept what ours did not.
                if _LIKE_A_MESSAGE.search(line):
                    self._unread = self._unread or self._noise[-1]
            if len(self._noise) >= MAX_NOISE_LINES:
                self._flood = f"the server flooded standard output with over {MAX_NOISE_LINES} such lines"
