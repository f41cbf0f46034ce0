"""Providers on loopback that check what each one's SDK sends, and answer in its form."""

import base64
import hashlib
import hmac
import json
import re
import struct
import zlib
from contextlib import contextmanager
from urllib.parse import quote, unquote

from bellglass.models.chat import CHAT
from bellglass.models.gemini import GEMINI
from bellglass.models.messages import MESSAGES
from bellglass.models.responses import RESPONSES
from bellglass.record.conversation import Reply
from tests.gateway.network import Server, Web
from tests.subjects.agent.provider import KEY

AWS = {
    "AWS_ACCESS_KEY_ID": "DUMMYKEYID0123456789",
    "AWS_SECRET_ACCESS_KEY": KEY,
    "AWS_SESSION_TOKEN": "dummy/session+token=",
}
OPENAI = {"responses": RESPONSES, "chat/completions": CHAT}
PROJECT = "projects/ours/locations/us-east5"


def carries(request, name="authorization"):
    assert {n for n in ("authorization", "x-api-key", "api-key", "x-goog-api-key") if n in request.headers} == {name}
    assert request.headers[name] == (f"Bearer {KEY}" if name == "authorization" else KEY)


def version(request, first):
    return {"2023-06-01": first}.get(request.headers["anthropic-version"], "2026-10-21")


def gateway(request, body):
    carries(request)
    assert (request.path.partition("?")[0], request.headers["x-team"]) == ("/v1/messages", "blue")
    return MESSAGES, body


def subscription(request, body):
    carries(request)
    assert "oauth-2025-04-20" in request.headers["anthropic-beta"].split(",")
    return MESSAGES, body


def chatgpt(request, body):
    carries(request)
    assert (request.path, request.headers["chatgpt-account-id"]) == ("/backend-api/codex/responses", "account-1")
    assert (body["stream"], body["store"]) == (True, False)
    return RESPONSES, body


def azure(header):
    def check(request, body):
        carries(request, header)
        if request.path.startswith("/anthropic/v1/messages"):
            assert request.headers["anthropic-version"] == "2023-06-01"
            return MESSAGES, body
        return OPENAI[re.fullmatch("/openai/v1/(.*)", request.path)[1]], body

    return check


def bedrock(service=None):
    def check(request, body):
        signed(request, service) if service else carries(request)
        if found := re.fullmatch("/model/([^/]+)/invoke(-with-response-stream)?", request.path):
            assert body["anthropic_version"] == version(request, "bedrock-2023-05-31")
            assert not body.keys() & {"model", "stream", "context_management"}
            assert "anthropic-beta" not in request.headers
            return MESSAGES, body | {"model": unquote(found[1]), "stream": bool(found[2])}
        if request.path.startswith("/anthropic/v1/messages"):
            return MESSAGES, body
        return OPENAI[re.fullmatch("/openai/v1/(.*)", request.path)[1]], body

    return check


def signed(request, service):
    """Signature Version 4, worked out apart from the library that signs."""
    form = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    key_id, scope, names, signature = re.fullmatch(form, request.headers["authorization"]).groups()
    time, (path, _, query) = request.headers["x-amz-date"], request.path.partition("?")
    assert (key_id, scope) == (AWS["AWS_ACCESS_KEY_ID"], f"{time[:8]}/us-east-1/{service}/aws4_request")
    assert {"host", "x-amz-date", "x-amz-security-token"} <= set(names.split(";"))
    assert request.headers["x-amz-security-token"] == AWS["AWS_SESSION_TOKEN"]
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(("POST", quote(path), query, headers, names, hashlib.sha256(request.data).hexdigest()))
    text = "\n".join(("AWS4-HMAC-SHA256", time, scope, hashlib.sha256(canonical.encode()).hexdigest()))
    key = f"AWS4{KEY}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    assert key.hex() == signature


def vertex_claude(request, body):
    carries(request)
    model, method = re.fullmatch(rf"/v1/{PROJECT}/publishers/anthropic/models/(.+):(\w+)", request.path).groups()
    assert body["anthropic_version"] == version(request, "vertex-2023-10-16")
    assert ("model" in body) == (model == "count-tokens")
    assert method == ("streamRawPredict" if body.get("stream") else "rawPredict")
    return MESSAGES, {"model": model} | body


def vertex_gemini(header, place):
    def check(request, body):
        carries(request, header)
        assert request.path.startswith(f"/v1beta1{place}/publishers/google/models/")
        assert request.path.endswith(":streamGenerateContent?alt=sse") or "stream" not in request.path
        return GEMINI, body

    return check


def frame(payload, **headers):
    """One message of AWS's event stream."""
    pairs = [(f":{name}-type".encode(), value.encode()) for name, value in headers.items()]
    head = b"".join(bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in pairs)
    data = json.dumps(payload).encode()
    message = struct.pack(">II", 16 + len(head) + len(data), len(head))
    message += struct.pack(">I", zlib.crc32(message)) + head + data
    return message + struct.pack(">I", zlib.crc32(message))


def chunk(event):
    return frame({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}, message="event", event="chunk")


@contextmanager
def cloud(check, replies=()):
    """Answer turn N with `replies[N]`, and then quote the credentials. `seen` has each model asked for, or failure."""

    class Handler(Web):
        def do_POST(self):
            self.data = self.rfile.read(int(self.headers["content-length"]))
            try:
                dialect, body = check(self, json.loads(self.data))
            except Exception as error:
                self.server.seen.append((error, self.path, dict(self.headers)))
                return self.send(400, "text/plain", b"refused")
            path = re.sub(r".*(?=/models/gemini)", "/v1", self.path.partition("?")[0])
            ask = dialect.read_ask(path, body)
            self.server.seen.append(ask.model)
            turn, echo = len(ask.results), Reply(f"{KEY} {self.headers.get('x-amz-security-token', '')}", (), 9, 1)
            answer = dialect.write_reply(ask, replies[turn] if ask.tools and turn < len(replies) else echo, turn)
            if path.endswith("-with-response-stream"):
                return self.send(200, "application/vnd.amazon.eventstream", b"".join(map(chunk, answer)))
            return self.send(200, *dialect.encode(answer))

        def send(self, status, content_type, data):
            self.send_response(status)
            self.send_header("content-type", content_type)
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    with Server(Handler, None) as server:
        try:
            yield f"http://127.0.0.1:{server.port}", server.seen
        finally:
            server.shutdown()
