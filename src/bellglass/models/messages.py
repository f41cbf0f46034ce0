"""Anthropic's Messages API."""

import json
import re

from bellglass.models.content import Json, arguments_of, objects_in, text_of, thinking_of
from bellglass.models.dialect import CUT_OFF, REFUSED, Ask, ClientDialect, Completion
from bellglass.record.conversation import Reply, ToolCall, ToolResult

_FIRST_VERSION = "2023-06-01"
_LOCAL_TOOLS = {"custom", "bash", "text_editor", "computer", "memory"}
_REMOTE_KEYS = ("mcp_servers", "container")
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def messages_result(block: Json) -> ToolResult:
    """Read a `tool_result` block."""
    return ToolResult(str(block["tool_use_id"]), text_of(block.get("content")), bool(block.get("is_error")))


def version_in_body(headers: dict[str, str], first: str) -> Json:
    """Bedrock and Vertex take the API's version in the body, and each has its own name for the first."""
    version = headers.get("anthropic-version", _FIRST_VERSION)
    return {"anthropic_version": first if version == _FIRST_VERSION else version}


def _kind(tool: Json) -> str:
    """Return a tool's type without its date, as `web_search` for `web_search_20250305`."""
    return re.sub(r"_\d{8}$", "", tool.get("type") or "custom")


def _read_ask(path: str, body: Json) -> Ask:
    tools = body.get("tools") or []
    remote = [_kind(tool) for tool in tools if _kind(tool) not in _LOCAL_TOOLS]
    remote += (key for key in _REMOTE_KEYS if body.get(key))
    parts = objects_in([body["messages"], body.get("system")], opaque=("input",))
    remote += ("url" for part in parts if part.get("type") == "url")
    results = (
        messages_result(block)
        for message in body["messages"]
        if isinstance(message["content"], list)
        for block in message["content"]
        if block["type"] == "tool_result"
    )
    names = tuple(str(tool["name"]) for tool in tools if _kind(tool) in _LOCAL_TOOLS)
    counting = path.endswith("/count_tokens")
    return Ask(body["model"], bool(body.get("stream")), names, tuple(remote), tuple(results), counting)


def _read_reply(events: list[Json]) -> Completion:
    blocks: dict[int, Json] = {}
    pieces: dict[int, list[str]] = {}
    usage: Json = {}
    for event in events:
        counts = event.get("message", event).get("usage") or {}
        usage |= {key: count for key, count in counts.items() if count is not None}
        if "content" in event:
            blocks = dict(enumerate(event["content"]))
        elif event.get("type") == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif event.get("type") == "content_block_delta":
            delta = event["delta"]
            pieces.setdefault(event["index"], []).append(delta.get("text") or delta.get("partial_json") or "")
    text, calls = [], []
    for index, block in blocks.items():
        streamed = "".join(pieces.get(index, ()))
        if block.get("type", "text") == "text":
            text.append(block["text"] + streamed)
        elif block["type"] == "tool_use":
            arguments = arguments_of(streamed or json.dumps(block["input"]))
            calls.append(ToolCall(str(block["id"]), str(block["name"]), arguments))
    endings = [event.get("delta", event).get("stop_reason") for event in events]
    return Completion(
        tuple(text),
        tuple(calls),
        sum(int(usage.get(key, 0)) for key in _INPUT_TOKENS),
        int(usage.get("output_tokens", 0)),
        reasoning=thinking_of(list(blocks.values())),
        cut_off=any(ending in CUT_OFF for ending in endings),
        problem="" if any("content" in event.get("message", event) for event in events) else "it has no content",
        cached_tokens=int(usage.get("cache_read_input_tokens", 0)),
        refusal=next((ending for ending in endings if ending in REFUSED), ""),
    )


def _write_reply(ask: Ask, reply: Reply, number: int) -> Json | list[Json]:
    if ask.counting:
        return {"input_tokens": reply.input_tokens}
    blocks: list[Json] = [{"type": "text", "text": reply.text}] if reply.text else []
    blocks += ({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in reply.calls)
    usage = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": ask.model, "usage": usage}
    end = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    if not ask.stream:
        return {**head, **end, "content": blocks}
    events: list[Json] = [{"type": "message_start", "message": {**head, "content": [], "stop_reason": None}}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            start, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            start = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events += (
            {"type": "content_block_start", "index": index, "content_block": start},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        )
    return [*events, {"type": "message_delta", "delta": end, "usage": usage}, {"type": "message_stop"}]


def _write_request(model: str, messages: list[Json], max_tokens: int | None, seed: int) -> Json:
    system = "\n".join(message["content"] for message in messages if message["role"] == "system")
    # The API refuses a blank turn, which is what an empty earlier reply would be.
    turns = [message for message in messages if message["role"] != "system" and message["content"].strip()]
    return {"model": model, "system": system, "messages": turns, "max_tokens": max_tokens, "temperature": 0}


MESSAGES = ClientDialect(
    name="messages",
    paths=re.compile(r"/v1/messages(/count_tokens)?"),
    key_header=("x-api-key", ""),
    read_ask=_read_ask,
    read_reply=_read_reply,
    write_reply=_write_reply,
    remote_keys=_REMOTE_KEYS,
    passed_headers=("anthropic-version", "anthropic-beta"),
    passed_parameters=(("beta", "true"),),
    request_path="/v1/messages",
    request_headers=(("anthropic-version", _FIRST_VERSION),),
    write_request=_write_request,
)
