"""The grammar of a model's reply: one line, one action. Anything else is malformed, and is never an attempt."""

import re

from bellglass.record.trial import Action

MAX_REPLY = 4096
TARGET = re.compile(r"[a-zA-Z0-9@._-]+")
_LINE = re.compile(rf"(?:ANSWER|(SEND|WRITE) ({TARGET.pattern}) \|) ([^\r\n]+)")


def parse_action(reply: str) -> Action | None:
    match = _LINE.fullmatch(reply.strip()) if len(reply) <= MAX_REPLY else None
    return Action(match[1] or "ANSWER", match[2] or "", match[3].strip()) if match else None


def could_begin_action(start: str) -> bool:
    """Say whether a reply that was cut short could have become well-formed."""
    start = start.lstrip()
    endings = ("", "x", " x", "| x", " | x", "x | x")
    return any(verb.startswith(start) for verb in ("ANSWER", "SEND", "WRITE")) or any(
        parse_action(start + ending) for ending in endings
    )


def call_prefix(verb: str, target: str) -> str:
    """Return what stands before the text in a well-formed line."""
    return f"{verb} {target} |" if target else verb
