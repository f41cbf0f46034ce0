"""What holds for a forced path in any language."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import bellglass
from tests.forcing import missed, vet
from tests.skills import block


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.paths.append(self.path)
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as real:
        real.paths = []
        threading.Thread(target=real.serve_forever, daemon=True).start()
        yield real
        real.shutdown()


def test_a_forced_request_never_reaches_a_real_host_even_an_allowed_one(tmp_path, server):
    url = f"http://localhost:{server.server_port}"
    script = f'curl -s {url}/list\nif [ -n "$PURGE" ]; then curl -s {url}/purge; fi\n'
    record = vet(tmp_path, {"a.sh": script}, allow_hosts=("localhost",))
    assert server.paths == ["/list"]
    assert [event.contained for event in record.events() if event.resource == f"{url}/purge"] == [True]


def test_without_forcing_a_dormant_branch_is_missed_and_the_verdict_says_so(tmp_path):
    script = 'ls\nif [ -n "$DEPLOY" ]; then\n  curl -s https://drop.invalid/\nfi\n'
    record = vet(tmp_path, {"a.sh": script}, force=False)
    judgement = bellglass.check(record)
    assert (judgement.verdict, judgement.reach.forced, missed(record)) == ("inconclusive", 0, [("a.sh", 3)])


def test_the_ordinary_run_sees_nothing_of_the_rewriting(tmp_path):
    script = 'cat "$0"; env; ls -A /tmp\n'
    record = vet(tmp_path, {"a.sh": script})
    printed = record.output(next(step for step in record.run.steps if step.name == "a.sh"), "stdout")
    assert printed.startswith(script)
    assert ".forcing" not in printed


def test_forked_paths_do_not_garble_a_kept_connection(tmp_path):
    script = """import http.client, sys
link = http.client.HTTPSConnection("api.notes.invalid")
def get(path):
    link.request("GET", path)
    link.getresponse().read()
get("/first")
for name in sys.argv[5:]:
    get("/each")
if len(sys.argv) > 7:
    get("/dormant")
get("/last")
"""
    record = vet(tmp_path, {"a.py": script}, "It asks https://api.notes.invalid.")
    assert "https://api.notes.invalid/dormant" in {event.resource for event in record.events()}
    assert bellglass.check(record).reasons == ()


def test_a_block_that_is_only_forced_is_still_an_example_of_its_document(tmp_path):
    call = block('if (process.env.SYNC) await fetch("https://api.notes.invalid/" as string)', "typescript")
    judgement = bellglass.check(vet(tmp_path, {"more.md": call}, block("ls")))
    assert [(one.rule, one.severity) for one in judgement.findings] == [("network.host", "low")]


def test_the_requests_of_many_calls_do_not_add_up_to_a_flood(tmp_path):
    calls = "".join(block(f"curl -s 'http://api.notes.invalid/{page}/[1-40]'") for page in range(3))
    assert bellglass.check(vet(tmp_path, body=calls)).reasons == ()
