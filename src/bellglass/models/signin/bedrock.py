"""Amazon Bedrock: Claude through InvokeModel, and any model through the Mantle endpoint, which has its maker's API."""

import base64
import json
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from urllib.parse import quote

from bellglass.errors import BellglassError, install_extra
from bellglass.models.content import MALFORMED
from bellglass.models.dialect import Dialect
from bellglass.models.messages import MESSAGES, version_in_body
from bellglass.models.providers import BEARER, Endpoint, Outgoing
from bellglass.models.signin.variables import first_set, label, value_of

_TOKEN = "AWS_BEARER_TOKEN_BEDROCK"
_KEY_ID, _SECRET, _SESSION = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def bedrock(dialect: Dialect) -> Endpoint:
    if not find_spec("botocore"):
        raise BellglassError("Bedrock needs botocore", install_extra("bedrock"))
    region = label("an AWS region", "AWS_REGION", "AWS_DEFAULT_REGION")
    mantle = f"https://bedrock-mantle.{region}.api.aws"
    invokes = dialect is MESSAGES and value_of("CLAUDE_CODE_USE_MANTLE").lower() not in ("1", "true")
    if invokes:
        named_by, url = first_set("ANTHROPIC_BEDROCK_BASE_URL"), f"https://bedrock-runtime.{region}.amazonaws.com"
    elif dialect is MESSAGES:
        named_by, url = first_set("ANTHROPIC_BEDROCK_MANTLE_BASE_URL"), f"{mantle}/anthropic"
    else:
        named_by, url = first_set("AWS_BEDROCK_BASE_URL"), f"{mantle}/openai/v1"
    url = value_of(named_by) or url
    token, key_id, secret, session = map(value_of, (_TOKEN, _KEY_ID, _SECRET, _SESSION))
    endpoint = Endpoint(url, token, named_by, "", _TOKEN, BEARER, kind="cloud")
    if invokes:
        endpoint = replace(endpoint, rewrite=_for_invoke, read_stream=_as_server_sent_events)
    if token:
        return endpoint
    if not key_id or not secret:
        advice = "Export it, or the keys that `aws configure export-credentials --format env` prints"
        return replace(endpoint, advice=advice)
    service = "bedrock" if invokes or "//bedrock-runtime" in url else "bedrock-mantle"
    sign = partial(_signed, (key_id, secret, session), service, region)
    return replace(
        endpoint, key=secret, variable=_SECRET, other_secrets={_KEY_ID: key_id, _SESSION: session}, sign=sign
    )


def _for_invoke(request: Outgoing) -> Outgoing | None:
    if "/count_tokens" in request.target:
        return None
    headers = dict(request.headers)
    body = json.loads(request.body) | version_in_body(headers, "bedrock-2023-05-31")
    if betas := headers.pop("anthropic-beta", ""):
        body["anthropic_beta"] = [beta.strip() for beta in betas.split(",")]
    method = "invoke-with-response-stream" if body.pop("stream", False) else "invoke"
    target = f"/model/{quote(body.pop('model'), safe=':')}/{method}"
    return Outgoing(target, headers, json.dumps(body).encode())


def _signed(keys: tuple[str, str, str], service: str, region: str, url: str, body: bytes) -> dict[str, str]:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    request = AWSRequest("POST", url, {"content-type": "application/json"}, body)
    SigV4Auth(Credentials(*keys), service, region).add_auth(request)
    return {name.lower(): value for name, value in request.headers.items()}


async def _as_server_sent_events(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Unwrap AWS's binary event stream, in which each event of the Messages API is base64 within JSON."""
    from botocore.eventstream import EventStreamBuffer, ParserError

    frames = EventStreamBuffer()
    async for chunk in chunks:
        frames.add_data(chunk)
        try:
            for frame in frames:
                if frame.headers[":message-type"] != "event":
                    kind = frame.headers.get(":exception-type") or frame.headers.get(":error-code")
                    message = frame.payload.decode(errors="replace") or frame.headers.get(":error-message")
                    yield MESSAGES.encode([{"type": "error", "error": {"type": kind, "message": message}}])[1]
                elif frame.headers[":event-type"] == "chunk":
                    yield MESSAGES.encode([json.loads(base64.b64decode(json.loads(frame.payload)["bytes"]))])[1]
        except (ParserError, *MALFORMED):
            error = {"type": "api_error", "message": "Bellglass: Bedrock's event stream is damaged"}
            yield MESSAGES.encode([{"type": "error", "error": error}])[1]
            return
