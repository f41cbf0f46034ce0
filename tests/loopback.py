"""A scripted model behind HTTP, on loopback."""

import json
import ssl
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from bellglass.models.providers import PROVIDERS
from bellglass.subjects.agent.access import TOKENS


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for provider in PROVIDERS.values():
        for name in (provider.service.variable, *provider.service.url_variables):
            monkeypatch.delenv(name, raising=False)
    for name in (*TOKENS, "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.delenv(name, raising=False)


@contextmanager
def serving():
    """Start a server on loopback. `answer(request)` gives a chat reply's text, or status, headers and body."""
    servers = []

    def start(answer, certificate=None):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                request = SimpleNamespace(path=self.path, headers=self.headers, body=body, time=time.monotonic())
                request.texts = [message.get("content") for message in body.get("messages", ())]
                server.requests.append(request)
                reply = answer(request)
                if isinstance(reply, str):
                    usage = {"prompt_tokens": 400, "completion_tokens": 10}
                    reply = 200, {}, {"choices": [{"message": {"content": reply}}], "usage": usage}
                status, headers, content = reply
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                for name, value in {**headers, "content-length": len(content)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *args):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        server = Server(("127.0.0.1", 0), Handler)
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http:", "https:")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def serve():
    with serving() as start:
        yield start
