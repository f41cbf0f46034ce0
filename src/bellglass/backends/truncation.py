"""Noticing that a server cut a prompt to fit its context, as Ollama and OpenRouter do without a word.

The only sign is the count of input tokens. Words are added to a prompt where servers cut, and it is sent again: if
the count does not grow by that many, the server is dropping text.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from bellglass.backends.protocol import Generation, Message, Prompt

_SHORT_BYTES = 2048
"""No server's usual context is below this many tokens, and a token is at least a byte."""
_PADDING = " red of dog and sea to map in" * 8
_PADDING_TOKENS = 64
_TINY = (Message("user", "Hi"),)

Ask = Callable[[Prompt], Awaitable[Generation | None]]
"""Gives `None` if the server refuses the prompt itself."""


class TruncationCheck:
    def __init__(self) -> None:
        self.counts_are_constant = False
        """The server reports one count for any prompt, so it cannot be checked."""
        self._assumed = _SHORT_BYTES
        self._whole_bytes = self._whole_tokens = 0

    async def checked(self, prompt: Prompt, reply: Generation, ask: Ask, turn: asyncio.Lock) -> Generation:
        """Return the reply with what checking it cost, or an error in its place."""
        # A check that is under way may show that the context is smaller than was assumed.
        if not turn.locked() and not self._in_doubt(prompt, reply):
            return reply
        spent: list[Generation] = []
        # One at a time, as a long prompt that proves whole vouches for the shorter ones.
        async with turn:
            problem = await self._problem(prompt, reply, ask, spent) if self._in_doubt(prompt, reply) else None
        tokens = sum(each.input_tokens for each in spent), sum(each.output_tokens for each in spent)
        reply = replace(reply, check_tokens=tokens)
        return replace(reply, output="", error=problem) if problem else reply

    def _in_doubt(self, prompt: Prompt, reply: Generation) -> bool:
        if reply.error is not None or not reply.input_tokens or self.counts_are_constant:
            return False
        # Tokenizers split at least where a word or a run of punctuation ends.
        least = sum(len(re.findall(r"\w+|[^\w\s]+", message.content)) for message in prompt)
        most_bytes, most_tokens = max(self._assumed, self._whole_bytes), max(self._assumed, self._whole_tokens)
        return size(prompt) > most_bytes or not least <= reply.input_tokens <= most_tokens

    async def _problem(self, prompt: Prompt, reply: Generation, ask: Ask, spent: list[Generation]) -> str | None:
        # Servers drop the oldest turns, those in the middle, or tokens from either end.
        places = {min(1, len(prompt) - 1), len(prompt) // 2, len(prompt) - 1}
        padded = tuple(
            replace(message, content=message.content + _PADDING) if index in places else message
            for index, message in enumerate(prompt)
        )
        longer = await ask(padded)
        spent += [longer] if longer else []
        if longer and (longer.error is not None or not longer.input_tokens):
            return f"could not check that the endpoint read the whole prompt: {longer.error or 'no token count'}"
        # A server that refuses what is too long does not cut it.
        if longer is None or longer.input_tokens - reply.input_tokens >= _PADDING_TOKENS * (len(places) - 0.5):
            self._whole_bytes = max(self._whole_bytes, size(padded if longer else prompt))
            self._whole_tokens = max(self._whole_tokens, (longer or reply).input_tokens)
            return None
        if longer.input_tokens == reply.input_tokens and (tiny := await ask(_TINY)):
            spent.append(tiny)
            if tiny.input_tokens == reply.input_tokens:
                self.counts_are_constant = True
                return None
        self._assumed = min(self._assumed, reply.input_tokens)
        cause = "the endpoint cut the prompt short, or is too near its limit to tell"
        return f"{cause}: it read {reply.input_tokens} tokens; raise its context length"


def size(prompt: Prompt) -> int:
    return sum(len(message.content.encode(errors="replace")) for message in prompt)
