"""The client's side of vetting a server: list its features, try each, and note when."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO
from urllib.parse import quote

import anyio
import mcp_types as types
import msgspec
from mcp import ClientSession
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.message import SessionMessage

from bellglass.record.run import Span
from bellglass.record.sections.mcp import IDLE, Arguments, Call, Said, Tool, with_typed_schemas
from bellglass.spec.spec import Spec
from bellglass.subjects.budget import Budget
from bellglass.subjects.mcp.client.answers import as_feature, as_recorded, describe, error_in, resource_uri
from bellglass.subjects.mcp.client.arguments import MAX_VARIATIONS, alternatives, attempts
from bellglass.subjects.mcp.client.pages import MAX_ENTRIES, read_pages
from bellglass.subjects.mcp.client.plan import Feature, Plan
from bellglass.subjects.mcp.client.stdio import Streams
from bellglass.subjects.probe import Probe

MAX_LISTINGS = 20
MAX_MESSAGES = 20_000
_SETTLE_SECONDS = 0.03
"""Lets an event that comes just after an answer bear the tool's name. No verdict rests on it."""
_MOST_PAUSE_SECONDS = 1.0
_BRIEF_SECONDS = 0.5


class Client:
    """Outlives a server that crashes or hangs, so that a fresh one can be asked for the remaining tools."""

    def __init__(
        self, probe: Probe, spec: Spec, now: Callable[[], float], transcript: BinaryIO, budget: Budget
    ) -> None:
        self._probe, self._now, self._transcript, self._budget = probe, now, transcript, budget
        self._folder, self._linger = spec.workdir, spec.limits.linger
        self._open: tuple[str, float, int] | None = None
        self._messages = 0
        self._list_changed = False
        self.plan = Plan(probe.arguments)
        self.protocol = self.instructions = self.server_name = ""
        self.ready: float | None = None
        """When the server last finished its first listings."""
        self.spans: list[Span] = []
        self.said: list[Said] = []
        self.listings: list[tuple[Tool, ...]] = []
        self.calls: list[Call] = []
        self.untried: list[str] = []
        self.problems: list[str] = []
        self.notes: list[str] = []

    @property
    def doing(self) -> str:
        return self._open[0] if self._open else ""

    def hurry(self, fatal: Iterable[str]) -> None:
        """Try everything in one start and without pauses, apart from what is known to crash or hang the server."""
        self._linger, self.plan.stage, self.plan.tried = 0, "all tools", set(fatal)

    def stop_lingering(self) -> None:
        self._linger = 0

    def heard(self) -> dict[str, Any]:
        """Return the fields of `McpSection` that hold what the server said of itself."""
        return {
            "protocol": self.protocol,
            "instructions": self.instructions,
            "listings": tuple(self.listings),
            "said": tuple(self.said),
            "others": tuple(span for span, feature in self.plan.features.items() if feature.kind != "tool"),
            "reworded": self.plan.reworded,
        }

    def begin(self, name: str) -> None:
        """End the current span, and start the next unless `name` is empty."""
        now, offset = self._now(), self._transcript.tell()
        if self._open:
            before, started, start = self._open
            self.spans.append(Span("mcp", before, started, now))
            if offset > start:
                self.said.append(Said(before, ((start, offset - start),)))
        self._open = (name, now, offset) if name else None

    async def talk(
        self, streams: Streams, connected: Callable[[], object] = lambda: None, only_list: bool = False
    ) -> None:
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
                # Roots would take the place of the folders that the user's own arguments may lead to.
                roots = None if only_list or self._probe.arguments else self._roots
                session = ClientSession(messages, write, validate_tool_results=False, list_roots_callback=roots)
                async with session as sdk:
                    with anyio.fail_after(self._probe.call_timeout):
                        await self._greet(sdk)
                    connected()
                    await self._list(sdk)
                    await self._list(sdk)
                    if not only_list:
                        await self._exercise(sdk)
                tasks.cancel_scope.cancel()

    async def _roots(self, context: object) -> types.ListRootsResult:
        return types.ListRootsResult.model_validate({"roots": [{"uri": f"file://{quote(self._folder)}"}]})

    def _hear(self, item: SessionMessage | Exception) -> bool:
        self._messages += 1
        if isinstance(item, Exception):
            self.problems.append(f"the server sent something other than MCP: {describe(item)}")
        else:
            self._transcript.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            self._list_changed |= getattr(item.message, "method", "").endswith("/list_changed")
            result = getattr(item.message, "result", {})
            if isinstance(result.get("tools"), list):
                result["tools"] = [with_typed_schemas(one) if isinstance(one, dict) else one for one in result["tools"]]
        if self._messages >= MAX_MESSAGES:
            self.problems.append(f"the server flooded the client with {MAX_MESSAGES} messages")
        return self._messages < MAX_MESSAGES

    async def _greet(self, sdk: ClientSession) -> None:
        # The handshake goes first: some servers from before `server/discover` crash on a method they do not know.
        try:
            await sdk.initialize()
        except ConnectionClosedError:
            raise
        except MCPError as refusal:
            try:
                await sdk.discover()
            except MCPError:
                raise refusal from None
        self.protocol, self.instructions = sdk.protocol_version or "", sdk.instructions or ""
        self.server_name = sdk.server_info.name if sdk.server_info else ""

    async def _exercise(self, sdk: ClientSession) -> None:
        self.ready = self._now()
        may_be_writing = False
        while True:
            while remaining := self.plan.remaining:
                if may_be_writing and remaining[0].read_only:
                    # Another tool's delayed save is not this one's.
                    await self._idle(min(self._linger, _MOST_PAUSE_SECONDS))
                may_be_writing = not remaining[0].read_only
                await self._try(sdk, remaining[0])
                if self._list_changed:
                    await self._list(sdk)
            await self._idle(min(self._linger, _BRIEF_SECONDS) if self.plan.stage == "no calls" else self._linger)
            await self._list(sdk)
            if not self.plan.remaining:
                return

    async def _idle(self, seconds: float) -> None:
        self.begin(IDLE)
        await anyio.sleep(seconds)

    async def _list(self, sdk: ClientSession) -> None:
        await anyio.sleep(_SETTLE_SECONDS)
        self.begin("listing")
        self._list_changed = False
        has = sdk.server_capabilities or types.ServerCapabilities()
        entries = partial(read_pages, self._probe.call_timeout, self.problems)
        found = await entries(sdk.list_tools, "tools", optional=has.tools is None)
        tools = tuple(map(as_recorded, found))
        if has.resources is not None:
            found += await entries(sdk.list_resources, "resources")
            found += await entries(sdk.list_resource_templates, "resource_templates")
        if has.prompts is not None:
            found += await entries(sdk.list_prompts, "prompts")
        if len(self.plan.features) > 4 * MAX_ENTRIES:
            self.problems.append(f"the server went on adding to its lists, past {4 * MAX_ENTRIES} entries")
        else:
            self.plan.see_listing(list(map(as_feature, found)))
        if not self.listings or set(tools) != set(self.listings[-1]):
            if len(self.listings) < MAX_LISTINGS:
                self.listings.append(tools)
            else:
                self.problems.append(f"the server changed its list of tools more than {MAX_LISTINGS} times")

    async def _try(self, sdk: ClientSession, feature: Feature) -> None:
        self.plan.tried.add(feature.span)
        if not self._budget.admits(feature.span, "calling"):
            return
        self.begin(feature.span)
        if feature.key in self._probe.arguments:
            for arguments in self._probe.arguments[feature.key]:
                await self._call(sdk, feature, arguments)
        else:
            schemas = alternatives(feature.schema)
            for number, schema in enumerate(self._within_limit(feature, schemas), len(schemas) > 1):
                await self._guess(sdk, feature, schema, int(number))
        await anyio.sleep(_SETTLE_SECONDS)

    async def _guess(self, sdk: ClientSession, feature: Feature, schema: Any, alternative: int) -> None:
        planned = attempts(schema, self._folder)
        accepted = [guess for guess in planned.guesses if await self._call(sdk, feature, guess, alternative)]
        for guess in planned.fallbacks:
            if not accepted and await self._call(sdk, feature, guess, alternative):
                accepted.append(guess)
        for parameter, value in self._within_limit(feature, list(planned.choices)):
            await self._call(sdk, feature, (accepted or planned.guesses)[0] | {parameter: value}, alternative)

    def _within_limit(self, feature: Feature, variations: list[Any]) -> list[Any]:
        if len(variations) > MAX_VARIATIONS:
            self.untried.append(feature.name)
        return variations[:MAX_VARIATIONS]

    async def _call(self, sdk: ClientSession, feature: Feature, arguments: Arguments, alternative: int = 0) -> bool:
        call = Call(feature.name, arguments, "unanswered", "", feature.kind, alternative)
        self.calls.append(call)
        try:
            with anyio.fail_after(self._probe.call_timeout):
                message = error_in(await _ask(sdk, feature, arguments))
        except ConnectionClosedError:
            raise
        except MCPError as error:
            message = describe(error)
        self.calls[-1] = msgspec.structs.replace(call, status="error" if message else "answered", message=message)
        return not message


async def _ask(sdk: ClientSession, feature: Feature, arguments: Arguments) -> object:
    if feature.kind == "tool":
        return await sdk.call_tool(feature.name, arguments, allow_input_required=True)
    if feature.kind == "prompt":
        texts = {name: str(value) for name, value in arguments.items()}
        return await sdk.get_prompt(feature.name, texts, allow_input_required=True)
    return await sdk.read_resource(resource_uri(feature, arguments), allow_input_required=True)
