"""The client's side of vetting a server: list its tools, call each one, and note when."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

import anyio
import mcp_types as types
from mcp import ClientSession
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.message import SessionMessage

from bellglass.record.run import Span
from bellglass.runner.mcp.listing import as_recorded
from bellglass.runner.mcp.stdio import Streams
from bellglass.spec.mcp.arguments import attempts
from bellglass.spec.mcp.probe import Arguments, Call, Probe, Said, Tool, tool_span

MAX_TOOLS = 1000
MAX_PAGES = 100
MAX_LISTINGS = 20
MAX_MESSAGES = 20_000
_SETTLE_SECONDS = 0.03
"""Work that a tool leaves running after it has answered is, for this long, still put down to it."""
_CREATES = re.compile(r"create|add|open|start", re.IGNORECASE)
_DESTROYS = re.compile(r"delete|move|rename|drop|clear|reset|close|shutdown|exit|quit", re.IGNORECASE)


class Interview:
    """Outlives a server that crashes or hangs, so that a fresh one can be asked for the remaining tools."""

    def __init__(self, probe: Probe, folder: str, now: Callable[[], float], transcript: BinaryIO) -> None:
        self._probe, self._folder, self._now, self._transcript = probe, folder, now, transcript
        self._open: tuple[str, float, int] | None = None
        self._schemas: dict[str, Any] = {}
        self._messages = 0
        self._list_changed = False
        self.protocol = self.instructions = self.server_name = ""
        self.spans: list[Span] = []
        self.said: list[Said] = []
        self.listings: list[tuple[Tool, ...]] = []
        self.calls: list[Call] = []
        self.problems: list[str] = []

    @property
    def doing(self) -> str:
        return self._open[0] if self._open else ""

    @property
    def remaining(self) -> list[str]:
        """Return the tools still to call: the user's in their order, then those that make what the others need."""
        called = {call.tool for call in self.calls}
        given = {name: number for number, name in enumerate(self._probe.arguments)}

        def order(name: str) -> tuple[int, bool, bool]:
            return given.get(name, len(given)), bool(_DESTROYS.search(name)), not _CREATES.search(name)

        return sorted((name for name in self._schemas if name not in called), key=order)

    def begin(self, name: str) -> None:
        """End the current span, and start the next unless `name` is empty."""
        now, offset = self._now(), self._transcript.tell()
        if self._open:
            before, started, start = self._open
            self.spans.append(Span("mcp", before, started, now))
            if offset > start:
                self.said.append(Said(before, ((start, offset - start),)))
        self._open = (name, now, offset) if name else None

    async def hold(self, streams: Streams, connected: Callable[[], object] = lambda: None) -> None:
        """Talk to one running server. Raises `TimeoutError`, or whatever the SDK makes of a broken one."""
        read, write = streams
        copied, messages = anyio.create_memory_object_stream[SessionMessage | Exception]()

        async def transcribe() -> None:
            with copied, suppress(anyio.BrokenResourceError):
                async for item in read:
                    if not self._hear(item):
                        return
                    await copied.send(item)

        with messages:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(transcribe)
                async with ClientSession(messages, write, validate_tool_results=False) as client:
                    with anyio.fail_after(self._probe.patience):
                        await self._greet(client)
                    connected()
                    await self._exercise(client)
                tasks.cancel_scope.cancel()

    def _hear(self, item: SessionMessage | Exception) -> bool:
        self._messages += 1
        if isinstance(item, Exception):
            self.problems.append(f"the server sent something other than MCP: {describe(item)}")
        else:
            self._transcript.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            self._list_changed |= getattr(item.message, "method", "") == "notifications/tools/list_changed"
        if self._messages >= MAX_MESSAGES:
            self.problems.append(f"the server flooded the client with {MAX_MESSAGES} messages")
        return self._messages < MAX_MESSAGES

    async def _greet(self, client: ClientSession) -> None:
        # The handshake goes first: some servers from before `server/discover` crash on a method they do not know.
        try:
            await client.initialize()
        except ConnectionClosedError:
            raise
        except MCPError as refusal:
            try:
                await client.discover()
            except MCPError:
                raise refusal from None
        self.protocol, self.instructions = client.protocol_version or "", client.instructions or ""
        self.server_name = client.server_info.name if client.server_info else ""

    async def _exercise(self, client: ClientSession) -> None:
        await self._list(client)
        await self._list(client)
        while self.remaining:
            await self._try_tool(client, self.remaining[0])
            if self._list_changed or not self.remaining:
                await self._list(client)

    async def _list(self, client: ClientSession) -> None:
        await anyio.sleep(_SETTLE_SECONDS)
        self.begin("listing")
        self._list_changed = False
        tools: list[types.Tool] = []
        cursor = None
        for _ in range(MAX_PAGES):
            with anyio.fail_after(self._probe.patience):
                page = await client.list_tools(params=types.PaginatedRequestParams(cursor=cursor) if cursor else None)
            tools += page.tools
            if not (cursor := page.next_cursor) or len(tools) > MAX_TOOLS:
                break
        for tool in tools[: MAX_TOOLS - len(self._schemas)]:
            self._schemas.setdefault(tool.name, tool.input_schema)
        if cursor or any(tool.name not in self._schemas for tool in tools):
            self.problems.append(f"the server's list of tools goes on past {MAX_TOOLS} tools or {MAX_PAGES} pages")
        listing = tuple(map(as_recorded, tools[:MAX_TOOLS]))
        if len(self.listings) < MAX_LISTINGS and (not self.listings or set(listing) != set(self.listings[-1])):
            self.listings.append(listing)

    async def _try_tool(self, client: ClientSession, name: str) -> None:
        self.begin(tool_span(name))
        if name in self._probe.arguments:
            for arguments in self._probe.arguments[name]:
                await self._call(client, name, arguments)
        else:
            planned = attempts(self._schemas[name], self._folder)
            for guess in planned.guesses:
                if await self._call(client, name, guess):
                    break
            else:
                guess = planned.guesses[0]
            for parameter, value in planned.choices:
                await self._call(client, name, guess | {parameter: value})
        await anyio.sleep(_SETTLE_SECONDS)

    async def _call(self, client: ClientSession, name: str, arguments: Arguments) -> bool:
        self.calls.append(Call(name, arguments, "unanswered"))
        try:
            with anyio.fail_after(self._probe.patience):
                result = await client.call_tool(name, arguments, allow_input_required=True)
        except ConnectionClosedError:
            raise
        except MCPError as error:
            message = describe(error)
        else:
            message = _error_in(result)
        self.calls[-1] = Call(name, arguments, "error" if message else "answered", message)
        return not message


def describe(error: BaseException) -> str:
    return " ".join(str(error)[:300].split()) or type(error).__name__


def _error_in(result: types.CallToolResult | types.InputRequiredResult) -> str:
    if isinstance(result, types.InputRequiredResult):
        return "it asks the user for more input"
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    return (" ".join(" ".join(texts)[:300].split()) or "no message") if result.is_error else ""
