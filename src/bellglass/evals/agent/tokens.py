"""Whether an agent's model read all that it was sent."""

from collections.abc import Iterable

from bellglass.record.conversation import Exchange
from bellglass.record.record import Record

_SMALLEST_CONTEXT = 128
"""A count below this is a placeholder, not the length at which a server cuts."""


def cut_prompt(record: Record, exchanges: Iterable[Exchange]) -> str | None:
    """Name a request that has more words than the server counted tokens. It cannot be sent again to find out more."""
    counts = {each.number: each.reply.input_tokens for each in exchanges if not each.side}
    for event in record.events():
        if event.action == "request" and "model" in event.flags:
            tokens = counts.get((event.detail or {}).get("exchange", 0), 0)
            words = sum(len(chunk.split()) for chunk in record.payload(event.payload))
            if _SMALLEST_CONTEXT <= tokens < words:
                return f"the endpoint cut the agent's prompt short, and read {tokens} tokens; raise its context length"
    return None
