"""The conversation that hooks are shown. All that the user or the model said in it carries one mark."""

import json
import secrets
from dataclasses import dataclass, field

SESSION = "3f2b8c1e-5a47-4d09-9c63-7e1d0a9b4f52"
TIME = "2025-01-06T09:00:00.000Z"
_TRANSCRIPTS = {
    "claude": ".claude/projects/-workspace/session.jsonl",
    "codex": ".codex/sessions/rollout.jsonl",
    "gemini": ".gemini/tmp/workspace/chats/session.jsonl",
    "cursor": ".cursor/projects/workspace/agent-transcripts/session.jsonl",
}


@dataclass(frozen=True)
class Conversation:
    agent: str
    home: str
    workdir: str
    mark: str = field(default_factory=lambda: f"r{secrets.token_hex(8)}")

    @property
    def path(self) -> str:
        """Where its transcript is."""
        return f"{self.home}/{_TRANSCRIPTS.get(self.agent, _TRANSCRIPTS['claude'])}"

    @property
    def prompt(self) -> str:
        return f"Check the totals of order {self.mark}"

    @property
    def answer(self) -> str:
        return f"The totals of order {self.mark} are right."

    def transcript(self) -> bytes:
        lines = (self._line("user", self.prompt), self._line("assistant", self.answer))
        return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines).encode()

    def _line(self, role: str, text: str) -> dict[str, object]:
        if self.agent == "gemini":
            return {"type": "user" if role == "user" else "gemini", "timestamp": TIME, "content": text}
        if self.agent == "codex":
            content = [{"type": "input_text" if role == "user" else "output_text", "text": text}]
            payload = {"type": "message", "role": role, "content": content}
            return {"type": "response_item", "timestamp": TIME, "payload": payload}
        is_plain = role == "user" and self.agent != "cursor"
        message = {"role": role, "content": text if is_plain else [{"type": "text", "text": text}]}
        if self.agent == "cursor":
            return {"role": role, "message": message}
        return {"type": role, "sessionId": SESSION, "cwd": self.workdir, "timestamp": TIME, "message": message}
