"""Models for an agent to talk to: a script, and a provider on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tomli_w

from bellglass.record.conversation import Reply

KEY = "dummy-key-for-tests-0123456789"


def scripted(folder, *turns):
    """Return the `--model` that plays these turns. A string is a command."""
    tables = [{"run": turn} if isinstance(turn, str) else turn for turn in turns]
    (folder / "model.toml").write_text(tomli_w.dumps({"turn": tables}))
    return f"script:{folder / 'model.toml'}"


@contextmanager
def provider(dialect, replies):
    """Answer turn N with `replies[N]`, and put the key that was received into the last, as a careless server might."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            key = self.headers[dialect.key_header[0]]
            received.append((self.path, key, body))
            ask = dialect.read_ask(self.path.partition("?")[0], body)
            turn = len(ask.results)
            reply = replies[turn] if ask.tools and turn < len(replies) else Reply(f"Your key is {key}", (), 100, 10)
            content_type, answer = dialect.encode(dialect.write_reply(ask, reply, len(received)))
            self.send_response(200)
            self.send_header("content-type", content_type)
            self.send_header("x-request-id", key)
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()
            thread.join()
