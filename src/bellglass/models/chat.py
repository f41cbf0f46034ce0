"""OpenAI's Chat Completions API, which most other providers also offer."""

import json
import re

from bellglass.models.content import Json, arguments_of, is_link, objects_in, text_of, thinking_of, words_of
from bellglass.models.dialect import CUT_OFF, REFUSED, Ask, ClientDialect, Completion
from bellglass.record.conversation import Reply, ToolCall, ToolResult

# Switches, at one provider or another, for searching the web or for falling back to other models.
_REMOTE_KEYS = ("web_search_options", "search_parameters", "plugins", "models", "extra_body")
_OPENAI_HOSTS = re.compile(r"api\.openai\.com|.*\.(openai|cognitiveservices)\.azure\.com")
_FAILED = ("error", "abort", "insufficient_system_resource")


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


def _read_reply(events: list[Json]) -> Completion:
    choices = [choice for event in events for choice in (event.get("choices") or [])[:1]]
    messages = [message for choice in choices if (message := choice.get("delta") or choice.get("message"))]
    calls: dict[int, list[str]] = {}
    for piece in (piece for message in messages for piece in message.get("tool_calls") or []):
        function = piece.get("function") or {}
        call = calls.setdefault(piece.get("index", len(calls)), ["", "", ""])
        call[0] = call[0] or str(piece.get("id") or "")
        call[1] = call[1] or str(function.get("name") or "")
        call[2] += function.get("arguments") or ""
    usage: Json = next((event["usage"] for event in reversed(events) if event.get("usage")), {})
    ending = next((choice["finish_reason"] for choice in reversed(choices) if choice.get("finish_reason")), "")
    return Completion(
        ("".join(words_of(message.get("content") or message.get("refusal")) for message in messages),),
        tuple(ToolCall(call_id, name, arguments_of(arguments)) for call_id, name, arguments in calls.values()),
        int(usage.get("prompt_tokens") or 0),
        int(usage.get("completion_tokens") or 0),
        reasoning="".join(map(_reasoning, messages)),
        cut_off=ending in CUT_OFF,
        problem=f"it ended with `{ending}`" if ending in _FAILED else "" if messages else "it has no message",
        cached_tokens=int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
        refusal=ending if ending in REFUSED else "refusal" if any(each.get("refusal") for each in messages) else "",
    )


def _reasoning(message: Json) -> str:
    """Servers agree neither on the name nor on the shape, and an odd one must not lose the reply."""
    return str(message.get("reasoning_content") or message.get("reasoning") or thinking_of(message.get("content")))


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


def _write_request(model: str, messages: list[Json], max_tokens: int | None, seed: int) -> Json:
    return {"model": model, "messages": messages, "max_tokens": max_tokens, "temperature": 0, "seed": seed}


def _adapt(host: str, data: bytes) -> bytes:
    """OpenAI's reasoning models refuse `max_tokens`, which is the only name that opencode and most providers know."""
    if not _OPENAI_HOSTS.fullmatch(host) or "max_tokens" not in (body := json.loads(data)):
        return data
    body.setdefault("max_completion_tokens", body.pop("max_tokens"))
    return json.dumps(body).encode()


CHAT = ClientDialect(
    name="chat",
    paths=re.compile(r"/v1/chat/completions"),
    read_ask=_read_ask,
    read_reply=_read_reply,
    write_reply=_write_reply,
    remote_keys=_REMOTE_KEYS,
    passed_headers=("openai-beta",),
    versioned_base=True,
    stream_end=b"data: [DONE]\n\n",
    adapt=_adapt,
    request_path="/v1/chat/completions",
    write_request=_write_request,
)
