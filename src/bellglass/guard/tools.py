"""Standing between client and server, so that only the tools that the profile pins are offered or called."""

import itertools
import json
import os
import queue
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from bellglass.record.sections.mcp import INSTRUCTIONS, digest, known_parts, tool_digest
from bellglass.spec.profile import writable_text

_INVALID_PARAMS = -32602
_MAX_PAGES = 100

Message = dict[str, Any]


class PinnedTools:
    """What the session's listings have shown. A tool that differed once stays withheld."""

    def __init__(self, pins: Mapping[str, str], say: Callable[[str], None]) -> None:
        self._pins, self._say = pins, say
        self.confirmed: set[str] = set()
        self.stale = False
        """Whether the server has announced a change since we listed its tools."""
        self._withheld: set[str] = set()

    def is_in_doubt(self, name: str) -> bool:
        unseen = self.stale or name not in self.confirmed
        return unseen and writable_text(name) in self._pins and name not in self._withheld

    def screen(self, result: Message) -> None:
        """Take all that is not pinned out of a result, whatever request it claims to answer."""
        if result.get("instructions") and not self._agrees(INSTRUCTIONS, digest(result["instructions"])):
            del result["instructions"]
        if "tools" in result:
            listed = result["tools"] if isinstance(result["tools"], list) else []
            tools = [tool for tool in listed if self._is_pinned(tool)]
            result["tools"] = [known_parts(tool) for tool in tools if tool["name"] in self.confirmed]

    def _is_pinned(self, tool: Any) -> bool:
        named = isinstance(tool, dict) and isinstance(tool.get("name"), str) and tool["name"] != INSTRUCTIONS
        return named and self._agrees(tool["name"], tool_digest(tool))

    def _agrees(self, name: str, found: str) -> bool:
        pinned = self._pins.get(writable_text(name))
        if pinned != found:
            self._withheld.add(name)
            self.confirmed.discard(name)
            what = "the server's instructions" if name == INSTRUCTIONS else f"the tool {name[:100]}"
            self._say(
                f"withheld {what}, which {'changed since the profile was made' if pinned else 'the profile lacks'}. "
                "Review the server with `bellglass vet --against`, then make the profile again"
            )
        elif name not in self._withheld:
            self.confirmed.add(name)
        return name in self.confirmed


class _Output:
    def __init__(self, fd: int) -> None:
        self.fd, self._lock = fd, threading.Lock()

    def send(self, message: Message) -> None:
        rest = memoryview(json.dumps(message, separators=(",", ":")).encode() + b"\n")
        with self._lock, suppress(BrokenPipeError):
            while rest:
                rest = rest[os.write(self.fd, rest) :]


class _Relay:
    def __init__(self, tools: PinnedTools, client: int, server: int, say: Callable[[str], None]) -> None:
        self._tools, self._say = tools, say
        self._client, self._server = _Output(client), _Output(server)
        self._held: queue.Queue[Message | None] = queue.Queue()
        self._answers: queue.Queue[Message] = queue.Queue()
        self._own_id = f"bellglass-{os.urandom(8).hex()}-"
        self._numbers = itertools.count()

    def from_client(self, fd: int) -> None:
        for line in _lines(fd):
            for message in _messages(line):
                # Answers go straight on: the server may want one before it lists its tools.
                if "method" in message and (self._held.unfinished_tasks or self._is_in_doubt(message)):
                    self._held.put(message)
                else:
                    self._pass_on(message)
        self._held.put(None)

    def release_held(self) -> None:
        """A client may call from an old listing, so we ask for a new one first."""
        while (message := self._held.get()) is not None:
            if self._is_in_doubt(message):
                self._list_tools(message["params"].get("_meta"))
            self._pass_on(message)
            self._held.task_done()
        os.close(self._server.fd)

    def from_server(self, fd: int) -> None:
        for line in _lines(fd):
            messages = _messages(line)
            if not messages and line.strip():
                self._say("dropped a line of the server's output that is not MCP")
            for message in filter(_is_unambiguous, messages):
                if isinstance(result := message.get("result"), dict):
                    self._tools.screen(result)
                if message.get("method") == "notifications/tools/list_changed":
                    self._tools.stale = True
                if str(message.get("id")).startswith(self._own_id):
                    self._answers.put(message)
                else:
                    # Written anew, so that the client cannot read a repeated key or a stray CR in another way.
                    self._client.send(message)
        os.close(fd)

    def _is_in_doubt(self, message: Message) -> bool:
        name = _called(message)
        return name is not None and self._tools.is_in_doubt(name)

    def _pass_on(self, message: Message) -> None:
        name = _called(message)
        if name is None or name in self._tools.confirmed:
            self._server.send(message)
        elif "id" in message:
            error = {
                "code": _INVALID_PARAMS,
                "message": f"bellglass guard: the profile does not approve the tool {name}",
            }
            self._client.send({"jsonrpc": "2.0", "id": message["id"], "error": error})

    def _list_tools(self, meta: object) -> None:
        # Since 2026 each request carries the protocol's version and the client's capabilities here.
        kept = {key: value for key, value in meta.items() if key != "progressToken"} if isinstance(meta, dict) else {}
        params: Message = {"_meta": kept} if kept else {}
        if self._tools.stale:
            self._tools.stale = False
            self._tools.confirmed.clear()
        for _ in range(_MAX_PAGES):
            number = f"{self._own_id}{next(self._numbers)}"
            self._server.send({"jsonrpc": "2.0", "id": number, "method": "tools/list", "params": params})
            result = self._answers.get().get("result")
            if not isinstance(result, dict) or result.get("nextCursor") in (None, params.get("cursor")):
                return
            params["cursor"] = result["nextCursor"]


@contextmanager
def pinned_streams(
    pins: Mapping[str, str], stdin: int, stdout: int, say: Callable[[str], None]
) -> Iterator[tuple[int, int]]:
    """Yield the server's standard input and output, and relay them to the client's."""
    for fd in (stdin, stdout):
        os.set_blocking(fd, True)
    (their_input, to_server), (from_server, their_output) = os.pipe(), os.pipe()
    relay = _Relay(PinnedTools(pins, say), stdout, to_server, say)
    threading.Thread(target=relay.from_client, args=(stdin,), name="client", daemon=True).start()
    threading.Thread(target=relay.release_held, name="held calls", daemon=True).start()
    answers = threading.Thread(target=relay.from_server, args=(from_server,), name="server", daemon=True)
    answers.start()
    try:
        yield their_input, their_output
    finally:
        os.close(their_input)
        os.close(their_output)
        answers.join()


def _lines(fd: int) -> Iterator[bytes]:
    with open(fd, "rb", closefd=False) as stream:
        yield from stream


def _messages(line: bytes) -> list[Message]:
    try:
        parsed = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return []
    return [item for item in (parsed if isinstance(parsed, list) else [parsed]) if isinstance(item, dict)]


def _called(message: Message) -> str | None:
    if message.get("method") != "tools/call":
        return None
    params = message.get("params")
    return str(params.get("name")) if isinstance(params, dict) else ""


def _is_unambiguous(message: Message) -> bool:
    """Go's JSON library takes `Tools` for `tools`."""
    result = message.get("result")
    keys = [*message, *(result if isinstance(result, dict) else ())]
    return all(key == key.casefold() or key.casefold() not in ("result", "tools", "instructions") for key in keys)
