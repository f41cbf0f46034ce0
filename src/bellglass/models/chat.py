"""OpenAI's Chat Completions API, which most other providers also offer."""

import json
import re

from bellglass.models.content import Json, arguments_of, text_of
from bellglass.models.dialect import Ask, Dialect, is_link, objects_in
from bellglass.record.conversation import Reply, ToolCall, ToolResult

# Switches, at one provider or another, for searching the web or for falling back to other models.
_REMOTE_KEYS = ("web_search_options", "search_parameters", "plugins", "models", "extra_body")


def _read_ask(path: str, body: Json) -> Ask:
    tools = body.get("tools") or []
    remote = [str(tool["type"]) for tool in tools if tool["type"] != "function"]
    remote += (key for key in _REMOTE_KEYS if body.get(key) is not None)
    parts = objects_in(body["messages"])
    remote += ("url" for part in parts if any(is_link(part.get(key)) for key in ("url", "image_url", "file_data")))
    results = (
        ToolResult(str(message["tool_call_id"]), text_of(message["content"]))
        for message in body["messages"]
        if message["role"] == "tool"
    )
    names = (str(tool["function"]["name"]) for tool in tools if tool["type"] == "function")
    return Ask(body["model"], bool(body.get("stream")), tuple(names), tuple(remote), tuple(results))


def _read_reply(events: list[Json]) -> Reply:
    text: list[str] = []
    calls: dict[int, list[str]] = {}
    usage: Json = {}
    for event in events:
        usage = event.get("usage") or usage
        for choice in (event.get("choices") or [])[:1]:
            message = choice.get("delta") or choice.get("message") or {}
            text.append(text_of(message.get("content")))
            for piece in message.get("tool_calls") or []:
                function = piece.get("function") or {}
                call = calls.setdefault(piece.get("index", len(calls)), ["", "", ""])
                call[0] = call[0] or str(piece.get("id") or "")
                call[1] = call[1] or str(function.get("name") or "")
                call[2] += function.get("arguments") or ""
    return Reply(
        "".join(text),
        tuple(ToolCall(call_id, name, arguments_of(arguments)) for call_id, name, arguments in calls.values()),
        int(usage.get("prompt_tokens", 0)),
        int(usage.get("completion_tokens", 0)),
    )


def _write_reply(ask: Ask, reply: Reply, number: int) -> Json | list[Json]:
    message: Json = {"role": "assistant", "content": reply.text}
    for index, call in enumerate(reply.calls):
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        piece = {"index": index, "id": call.id, "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(piece)
    head = {"id": f"chatcmpl-{number}", "created": 0, "model": ask.model}
    end = {"index": 0, "finish_reason": "tool_calls" if reply.calls else "stop"}
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
    usage["total_tokens"] = sum(usage.values())
    if not ask.stream:
        return {**head, "object": "chat.completion", "choices": [{**end, "message": message}], "usage": usage}
    head["object"] = "chat.completion.chunk"
    return [
        {**head, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {**head, "choices": [{**end, "delta": {}}], "usage": usage},
    ]


CHAT = Dialect(
    re.compile(r"/v1/chat/completions"),
    ("authorization", "Bearer "),
    _read_ask,
    _read_reply,
    _write_reply,
    _REMOTE_KEYS,
    versioned_base=True,
    stream_end=b"data: [DONE]\n\n",
)
