"""The two wire formats: OpenAI's Chat Completions and Anthropic's Messages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from bellglass.record import codec
from bellglass.record.evaluation import Settings
from bellglass.record.trial import Generation, Prompt, Tokens

_CUT_OFF = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
_FAILED = ("error", "abort", "insufficient_system_resource")
"""How a server says, under status 200, that it did not finish."""


@dataclass(frozen=True)
class Api:
    url: str
    key_variable: str
    path: str
    headers: Callable[[str], dict[str, str]]
    """Given the key, which may be empty."""
    request: Callable[[str, Prompt, Settings], dict[str, Any]]
    reply: Callable[[bytes], Generation]
    """Raises `ValueError` for a body of another shape."""


class _Block(msgspec.Struct):
    type: str = "text"
    text: str = ""
    thinking: "str | list[_Block]" = ""
    """Text from Anthropic, and blocks from Mistral."""


class _ChatMessage(msgspec.Struct):
    content: str | list[_Block] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    """Servers agree neither on the name nor on the shape, and an odd one must not lose the reply."""


class _Choice(msgspec.Struct):
    message: _ChatMessage
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: Tokens | None = None
    completion_tokens: Tokens | None = None
    input_tokens: Tokens | None = None
    cache_creation_input_tokens: Tokens | None = None
    cache_read_input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


class _AnthropicMessage(msgspec.Struct):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _Usage | None = None


def _text(content: str | list[_Block]) -> str:
    text = content if isinstance(content, str) else "".join(block.text for block in content if block.type == "text")
    return text.encode(errors="replace").decode()  # JSON can spell half a character, which could not be sent back.


def _thinking(content: str | list[_Block] | None) -> str:
    return "".join(_text(block.thinking) for block in content) if isinstance(content, list) else ""


def _chat_request(model: str, prompt: Prompt, settings: Settings) -> dict[str, Any]:
    limit = settings.max_output_tokens
    return {"model": model, "messages": prompt, "max_tokens": limit, "temperature": 0, "seed": settings.seed}


def _chat_reply(body: bytes) -> Generation:
    completion: _Completion = codec.loads(body, _Completion)
    if not completion.choices:
        raise ValueError("it has no choices")
    choice, usage = completion.choices[0], completion.usage or _Usage()
    if choice.finish_reason in _FAILED:
        raise ValueError(f"it ended with `{choice.finish_reason}`")
    message = choice.message
    fields = (message.reasoning_content, message.reasoning, _thinking(message.content))
    return Generation(
        _text(message.content or message.refusal or ""),
        usage.prompt_tokens or 0,
        usage.completion_tokens or 0,
        cut_off=choice.finish_reason in _CUT_OFF,
        reasoning=next((_text(each if isinstance(each, str) else str(each)) for each in fields if each), ""),
    )


def _messages_request(model: str, prompt: Prompt, settings: Settings) -> dict[str, Any]:
    return {
        "model": model,
        "system": "\n".join(message.content for message in prompt if message.role == "system"),
        # The API refuses a blank turn, which is what an empty earlier reply would be.
        "messages": [message for message in prompt if message.role != "system" and message.content.strip()],
        "max_tokens": settings.max_output_tokens,
        "temperature": 0,
    }


def _messages_reply(body: bytes) -> Generation:
    message: _AnthropicMessage = codec.loads(body, _AnthropicMessage)
    usage = message.usage or _Usage()
    return Generation(
        _text(message.content),
        sum(filter(None, (usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens))),
        usage.output_tokens or 0,
        cut_off=message.stop_reason in _CUT_OFF,
        reasoning=_thinking(message.content),
    )


APIS = {
    "openai": Api(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "/chat/completions",
        lambda key: {"authorization": f"Bearer {key}"} if key else {},
        _chat_request,
        _chat_reply,
    ),
    "anthropic": Api(
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        "/messages",
        lambda key: {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})},
        _messages_request,
        _messages_reply,
    ),
}
