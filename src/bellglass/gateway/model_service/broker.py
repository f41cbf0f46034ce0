"""A real provider. The key is added here, outside the sandbox, and taken out of whatever comes back."""

import base64
import json
import re
from collections.abc import AsyncIterator, Iterator
from urllib.parse import quote, urlsplit

from bellglass.errors import BellglassError
from bellglass.gateway.model_service.source import Admitted, Refusal
from bellglass.gateway.service import Forward, Request, Response, chunks_of, close_body
from bellglass.gateway.url_tokens import likely_tokens
from bellglass.models.dialect import Dialect
from bellglass.spec.endpoint import Endpoint

_RETURNED_HEADERS = {"content-type", "retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id"}
_OPENAI = "api.openai.com"
_REDACTED = b"[key removed by Bellglass]"


def _echoes(secret: str) -> Iterator[bytes]:
    escaped = json.dumps(secret)[1:-1]
    yield from (text.encode() for text in (secret, escaped, escaped.replace("/", r"\/"), quote(secret, safe="")))
    yield secret.encode().hex().encode()
    for shift in range(3):
        # The characters that depend on the secret alone, wherever it starts within the encoded text.
        encoded = base64.b64encode(bytes(shift) + secret.encode())
        yield encoded[(shift * 8 + 5) // 6 : (shift + len(secret)) * 8 // 6]


class Redactor:
    """Removes secrets from a stream, as they are and as an echo would encode them."""

    def __init__(self, *secrets: str) -> None:
        forms = {form for secret in secrets if secret for form in _echoes(secret)}
        self._forms = sorted(filter(None, forms), key=len, reverse=True) or [b""]
        self._pattern = re.compile(b"|".join(map(re.escape, filter(None, self._forms))) or b"(?!)")

    def clean(self, data: bytes) -> bytes:
        return self._pattern.sub(_REDACTED, data)

    def clean_text(self, text: str) -> str:
        return self.clean(text.encode(errors="replace")).decode(errors="replace")

    async def stream(self, response: Response) -> AsyncIterator[bytes]:
        """Pass chunks on at once, holding back only an end that could be the start of the secret."""
        held = b""
        try:
            async for chunk in chunks_of(response.body):
                data = self.clean(held + chunk)
                starts = range(max(len(data) - len(self._forms[0]), 0), len(data))
                cut = next((i for i in starts if any(form.startswith(data[i:]) for form in self._forms)), len(data))
                held = data[cut:]
                if cut:
                    yield data[:cut]
            if held:
                yield held
        finally:
            await close_body(response)


class Broker:
    def __init__(self, dialect: Dialect, endpoint: Endpoint) -> None:
        try:
            url = urlsplit(endpoint.url)
            self._port = url.port or {"http": 80, "https": 443}[url.scheme]
            if url.scheme not in ("http", "https") or not url.hostname or url.username or url.query or url.password:
                raise ValueError
        except (ValueError, KeyError):
            # The URL is not repeated: it may hold a key.
            raise BellglassError(
                f"`{endpoint.named_by}` is not an http or https URL without credentials or a query",
                "Write it as `https://HOST/PATH`, and put the key in the environment",
            ) from None
        self._dialect = dialect
        self._scheme, self._host, self._path = url.scheme, url.hostname, url.path.rstrip("/")
        self._authority = url.netloc
        self._key, self._advice = endpoint.key, endpoint.advice
        # Some gateways take a token in the path, which their error pages quote. A model's own words are left alone.
        self._redactor = Redactor(endpoint.key)
        self._error_redactor = Redactor(endpoint.key, self._path.removesuffix("/v1"), *likely_tokens(endpoint.url))

    async def answer(self, request: Admitted, forward: Forward) -> Response:
        name, prefix = self._dialect.key_header
        body = _for_openai(request.body) if self._host == _OPENAI else request.body
        headers = [
            *request.headers,
            ("host", self._authority),
            *([(name, prefix + self._key)] if self._key else []),
            ("content-type", "application/json"),
            ("content-length", str(len(body))),
            ("accept-encoding", "identity"),
        ]
        target = self._target(request.target)
        try:
            response = await forward(
                Request("POST", self._scheme, self._host, self._port, target, headers, chunks_of(body))
            )
        except OSError as error:
            cause = self._redactor.clean_text(str(error))
            raise Refusal("upstream", f"{self._authority} could not be reached: {cause}", 502) from None
        if self._advice and response.status in (401, 403):
            await close_body(response)
            raise Refusal("upstream", f"{self._authority} answered {response.status}, and {self._advice}")
        if any(name == "content-encoding" and value != "identity" for name, value in response.headers):
            await close_body(response)
            raise Refusal("upstream", "the provider compressed its answer, which could hide the key", 502)
        # With no `location`, a redirect leads nowhere.
        redactor = self._redactor if response.status == 200 else self._error_redactor
        kept = [(n, redactor.clean_text(value)) for n, value in response.headers if n in _RETURNED_HEADERS]
        return Response(response.status, kept, redactor.stream(response), response.outcome)

    def departures(self) -> list[str]:
        return []

    def _target(self, target: str) -> str:
        _, version, rest = target.split("/", 2)
        if self._path and self._dialect.versioned_base:
            return f"{self._path}/{rest}"
        return self._path.removesuffix(f"/{version}") + target


def _for_openai(data: bytes) -> bytes:
    """OpenAI's reasoning models refuse `max_tokens`, which is the only name that opencode and most providers know."""
    body = json.loads(data)
    if "max_tokens" not in body:
        return data
    body.setdefault("max_completion_tokens", body.pop("max_tokens"))
    return json.dumps(body).encode()
