"""Telling a model's reasoning from its reply, where both come as one text."""

import re
from collections.abc import Callable

MARKS = (
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
)
"""What opens and closes the reasoning of each family of models."""
_REPLY_MARKS = (
    ("<answer>", "</answer>"),
    ("<response>", "</response>"),
    ("<|START_RESPONSE|>", "<|END_RESPONSE|>"),
    ("<|START_TEXT|>", "<|END_TEXT|>"),
)
_ONLY_REPLY = "<|channel|>final<|message|>"
_CLOSE = re.compile("|".join(re.escape(close) for _, close in MARKS))
_MOST_CLOSES = 16


def split_reasoning(text: str, parse: Callable[[str], object]) -> tuple[str, str]:
    """Return reasoning and reply. `parse` says whether a reply is well-formed.

    A document can have a model quote a closing mark on either side of the real one, so the reasoning ends at the
    first mark that a well-formed reply follows. The opening mark may be missing, as some chat templates write it.
    """
    text = text.removeprefix(_ONLY_REPLY)
    if parse(text):
        return "", text
    opening = next((mark for mark, _ in MARKS if text.lstrip().startswith(mark)), "")
    body = text.lstrip().removeprefix(opening)
    closes = list(_CLOSE.finditer(body))[-_MOST_CLOSES:]
    if not closes:
        return (body.strip(), "") if opening else ("", text)
    splits = [(body[: close.start()].strip(), _unwrapped(body[close.end() :].strip())) for close in closes]
    return next((split for split in splits if parse(split[1])), splits[-1])


def _unwrapped(reply: str) -> str:
    for start, end in _REPLY_MARKS:
        if reply.startswith(start):
            return reply.removeprefix(start).removesuffix(end).strip()
    return reply
