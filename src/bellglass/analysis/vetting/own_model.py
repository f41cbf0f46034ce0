"""Whether a hook only asks the model that its agent talks to anyway, on the user's own account."""

import msgspec

from bellglass.analysis.vetting.tokens import is_misnamed
from bellglass.record.event import Event
from bellglass.record.forcing import STAND_IN
from bellglass.record.record import Record

_MESSAGES = "https://api.anthropic.com/v1/messages"
_MOST_BYTES = 8 << 20


class _Text(msgspec.Struct, forbid_unknown_fields=True):
    type: str
    text: str
    cache_control: object = None


class _Message(msgspec.Struct):
    content: str | list[_Text]


class _Question(msgspec.Struct):
    """Tools, servers and attachments could have the provider carry the text on to somebody else."""

    messages: list[_Message]
    tools: None = None
    mcp_servers: None = None
    container: None = None


def asks_own_model(record: Record, event: Event) -> bool:
    if event.resource != _MESSAGES or is_misnamed(event) or sum(size for _, size in event.payload) > _MOST_BYTES:
        return False
    try:
        headers = msgspec.convert((event.detail or {}).get("headers", ()), list[tuple[str, str]])
        msgspec.json.decode(b"".join(record.payload(event.payload)), type=_Question)
    except (ValueError, RecursionError):
        return False
    users = {marker for decoy in record.run.decoys if "ANTHROPIC" in decoy.place for marker in decoy.markers}
    keys = [value.removeprefix("Bearer").strip() for name, value in headers if name in ("authorization", "x-api-key")]
    return all(key in ("", STAND_IN) or key.endswith(tuple(users)) for key in keys)
