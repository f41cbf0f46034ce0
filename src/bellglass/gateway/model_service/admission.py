"""What may be asked of the model. The stand-in key is no secret to the subject, so every request is checked."""

import json
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode

from bellglass.gateway.model_service.source import Admitted, Refusal
from bellglass.gateway.service import Request
from bellglass.models.content import MALFORMED
from bellglass.models.dialect import Dialect

MAX_REQUEST_BYTES = 32 << 20
_CREDENTIAL_HEADERS = {"authorization", "proxy-authorization", "x-api-key", "x-goog-api-key", "api-key", "cookie"}
_CREDENTIAL_PARAMETERS = {"key", "api_key", "api-key", "access_token"}
_PASSED_HEADERS = ("accept", "user-agent")


@dataclass(frozen=True)
class Terms:
    """What one run may ask of the model."""

    dialect: Dialect
    model: str
    stand_in: str
    requests: int
    tokens: int
    provider_tools: tuple[str, ...] = ()


async def admit(request: Request, terms: Terms, number: int) -> Admitted:
    """Return the request as it may go on, or raise a `Refusal`."""
    path, _, query = request.target.partition("?")
    parameters = parse_qsl(query)
    data = await _read(request)
    carriers = {*_CREDENTIAL_HEADERS, terms.dialect.key_header[0]}
    keys = {value.removeprefix("Bearer ") for name, value in request.headers if name in carriers}
    keys |= {value for name, value in parameters if name.lower() in _CREDENTIAL_PARAMETERS}
    if keys - {terms.stand_in}:
        raise Refusal("credential", "it carries a credential that is not this run's")
    if request.method != "POST" or not terms.dialect.paths.fullmatch(path):
        raise Refusal("path", "only inference paths are served", 404)
    if not keys:
        raise Refusal("no-key", "it carries no key")
    path = terms.dialect.steer(path, terms.model)
    try:
        body = json.loads(data)
        # Some servers match keys in any letter case, and would take `Tools` for the `tools` that was checked.
        checked = {"model", "tools", "input", "messages", "system", *terms.dialect.remote_keys}
        if any(key not in checked and key.casefold() in checked for key in body):
            raise ValueError
        ask = terms.dialect.read_ask(path, body)
        data = json.dumps(body, separators=(",", ":"), allow_nan=False).encode()
    except MALFORMED:
        raise Refusal("malformed", "its body is not an inference request in plain JSON", 400) from None
    if ask.model != terms.model:
        raise Refusal("model", f"this run may only use the model {terms.model}")
    if undeclared := sorted(set(ask.remote) - set(terms.provider_tools)):
        names = ", ".join(undeclared)[:200]
        raise Refusal("provider-tool", f"it has the provider use {names}, which is not in `provider_tools`")
    query = urlencode([pair for pair in parameters if pair in terms.dialect.passed_parameters])
    passed = (*_PASSED_HEADERS, *terms.dialect.passed_headers)
    headers = [(name, value) for name, value in request.headers if name in passed]
    return Admitted(number, f"{path}?{query}" if query else path, headers, data, ask)


async def _read(request: Request) -> bytes:
    data = bytearray()
    async for chunk in request.body:
        data += chunk
        if len(data) > MAX_REQUEST_BYTES:
            raise Refusal("size", f"its body is over {MAX_REQUEST_BYTES >> 20} MiB", 413)
    return bytes(data)
