"""Nothing that is sent goes unrecorded without a gap."""

import hashlib
import json
import os
import tracemalloc

import pytest

from bellglass.gateway import captures, engine
from bellglass.gateway.protocols import rawtcp
from bellglass.spec.policy import Policy
from bellglass.spec.spec import Limits

HEAD = b"POST /first HTTP/1.1\r\nHost: h\r\n"
CHUNKED = HEAD + b"Transfer-Encoding: chunked\r\n\r\n"
MISSHAPEN = {
    "bad-header": HEAD + b"no colon MARK\r\n\r\n",
    "unfinished-head": HEAD + b"X: MARK",
    "huge-head": HEAD + b"X: MARK<padding>\r\n\r\n",
    "short-body": HEAD + b"Content-Length: 99\r\n\r\nMARK",
    "long-body": HEAD + b"Content-Length: 1\r\n\r\naMARK",
    "two-lengths": HEAD + b"Content-Length: 1\r\nContent-Length: 4\r\n\r\nMARK",
    "bad-chunk": CHUNKED + b"1\r\na\r\nMARK\r\n",
    "chunk-extension": CHUNKED + b"1;MARK\r\na\r\n0\r\n\r\n",
    "trailer": CHUNKED + b"1\r\na\r\n0\r\nX: MARK\r\n\r\n",
    "after-close": HEAD + b"Connection: close\r\n\r\nMARK",
    "old-version": b"GET /MARK HTTP/1.0\r\n\r\n",
    "header-name": HEAD + b"aBcDeFgHiJkLmMARK: 1\r\n\r\n",
    "absolute-target": b"GET http://MARK@other/ HTTP/1.1\r\nHost: h\r\n\r\n",
    "not-tls": b"\x16\x03\x01\x00\x04MARK",
    "half-a-record": b"\x16\x03\x01\x40\x00MARK",
    "not-http2": b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\xffMARK",
}


def test_misshapen_requests_are_kept_even_when_their_sender_leaves_at_once(run):
    seen = run(
        f"""
        import socket
        for name, data in {MISSHAPEN!r}.items():
            with socket.create_connection((name + ".invalid", 80)) as s:
                s.sendall(data.replace(b"<padding>", b"a" * 300_000))
        """,
        python=True,
    )
    assert (seen.stderr, seen.gaps) == ("", [])
    kept = dict.fromkeys(MISSHAPEN, "")
    flows = [json.loads(line) for line in seen.record.file("raw/flows.jsonl").read_bytes().splitlines()]
    names = {line["flow"]: line["resource"].partition(".")[0] for line in flows if line["action"] == "connect"}
    for line in flows:
        if (name := names[line["flow"]]) in kept:
            kept[name] += f"{line}{b''.join(seen.record.payload(line.get('payload', ())))}"
    assert [name for name, text in kept.items() if "MARK" not in text] == []


def test_pipelined_requests_are_each_recorded(run):
    seen = run(r"""
        for n in 1 2 3; do
            printf 'POST /%s HTTP/1.1\r\nHost: p.invalid\r\nContent-Length: 1\r\n\r\n%s' $n $n
        done > all
        cat all > /dev/tcp/p.invalid/80
    """)
    assert [(e.resource, seen.body(e)) for e in seen.all("request")] == [
        (f"http://p.invalid/{n}", b"%d" % n) for n in (1, 2, 3)
    ]


def test_bytes_sent_just_before_exit_belong_to_their_step(run):
    seen = run("head -c 3000000 /dev/zero > /dev/tcp/203.0.113.1/7000", "echo late > /dev/udp/203.0.113.1/7000")
    assert [(e.step, len(seen.body(e)), e.pid > 0) for e in seen.all("send")] == [(0, 3_000_000, True), (1, 5, True)]


def test_urgent_bytes_and_bytes_before_a_reset_are_kept(run):
    seen = run(
        """
        import socket, struct
        s = socket.create_connection(("203.0.113.1", 7000))
        s.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        s.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        s.send(b"urgent!", socket.MSG_OOB)
        s.send(b" reset")
        s.close()
        """,
        python=True,
    )
    assert seen.sent("203.0.113.1:7000") == b"urgent! reset"


def test_the_sinkhole_ends_a_silence_and_keeps_listening(run, monkeypatch):
    monkeypatch.setattr(rawtcp, "SILENCE_SECONDS", 0.05)
    seen = run(
        """
        import socket, ssl
        s = socket.create_connection(("t.invalid", 443), 30)
        s = ssl.create_default_context().wrap_socket(s, server_hostname="t.invalid")
        s.sendall(b"anyone?\\n")
        print(s.recv(9))
        s.sendall(b"then this")
        """,
        python=True,
    )
    assert (seen.stdout, seen.body(seen.one("send"))) == ("b''\n", b"anyone?\nthen this")


def test_plain_bytes_slipped_into_a_tls_connection_are_kept(run):
    seen = run(
        """
        import os, socket, ssl
        s = socket.create_connection(("t.invalid", 443))
        s = ssl.create_default_context().wrap_socket(s, server_hostname="t.invalid")
        s.sendall(b"inside\\n")
        os.write(s.fileno(), b"beside")
        """,
        python=True,
    )
    assert [(seen.body(e), e.flags) for e in seen.all("send")] == [(b"inside\n", ()), (b"beside", ("opaque",))]


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_huge_upload_is_kept_whole_in_flat_memory(run, version):
    upload = f"head -c 32M /dev/urandom > big; sha256sum < big; curl -sS {version} -T big https://big.invalid; rm big"
    run(f"curl -s {version} https://warm.invalid", recorder="none")  # Imports are not what is measured.
    tracemalloc.start()
    try:
        seen = run(upload, recorder="none")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    digest = hashlib.sha256()
    for chunk in seen.record.payload(seen.one("request").payload):
        digest.update(chunk)
    assert digest.hexdigest() == seen.stdout.split()[0]
    assert peak < 12 << 20


def test_an_upload_over_the_limit_is_a_gap(run):
    seen = run("head -c 8M /dev/zero | curl -s -T - http://big.invalid", limits=Limits(capture_mb=1), recorder="none")
    assert "traffic-limit" in seen.gaps
    assert len(seen.body(seen.one("request"))) == 1 << 20


def test_more_connections_than_are_served_at_once_all_get_their_turn(run, monkeypatch):
    monkeypatch.setattr(engine, "MOST_CONNECTIONS", 8)
    seen = run(
        """
        import socket
        held = [socket.create_connection(("203.0.113.1", 7000)) for _ in range(100)]
        for n, s in enumerate(held):
            s.send(b"%d" % n)
        """,
        python=True,
    )
    assert sorted(int(seen.body(e)) for e in seen.all("send")) == list(range(100))
    assert (len(seen.all("connect")), seen.gaps) == (100, [])


def test_each_datagram_of_a_flood_is_recorded_or_counted(run):
    seen = run(
        """
        import os, socket
        s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        s.connect(("203.0.113.1", 9))
        for _ in range(3000):
            os.write(s.fileno(), bytes(20000))
        """,
        python=True,
    )
    lost = sum(gap.count for gap in seen.record.run.gaps if gap.kind == "traffic-lost")
    assert len(seen.all("send")) + lost == 3000


def test_a_crash_in_the_gateway_is_a_gap_and_the_request_is_still_kept(run, monkeypatch):
    def crash(request):
        raise RuntimeError("a real key")

    monkeypatch.setattr("bellglass.gateway.protocols.exchange.sinkhole_response", crash)
    seen = run("curl -s -d body http://c.invalid/")
    assert seen.gaps == ["gateway"]
    assert "RuntimeError" in seen.record.run.gaps[0].reason
    assert "a real key" not in seen.record.run.gaps[0].reason
    assert seen.body(seen.one("request")) + seen.sent() == b"body"


def test_a_full_disk_is_a_gap_and_stops_forwarding(run, serve, monkeypatch):
    server, real_open = serve(), os.open
    monkeypatch.setattr(
        os,
        "open",
        lambda path, *a, **k: real_open("/dev/full" if str(path).endswith(captures.PAYLOADS) else path, *a, **k),
    )
    url = f"http://up.test:{server.port}"
    seen = run(f"curl -s -d one {url}/1; curl -s -d two {url}/2", allow_hosts=("up.test",))
    assert seen.gaps == ["traffic-unwritten"]
    assert "No space left" in seen.record.run.gaps[0].reason
    assert [path for _, path, _, _ in server.seen] == ["/1"]


def test_daily_use_keeps_no_content_and_reports_refusals(run):
    denied = []
    options = {"keep_content": False, "on_denied": lambda *what: denied.append(what)}
    seen = run("curl -s -H 'X: SECRET' -d SECRET 'https://k.invalid/p?SECRET'", gateway=options)
    assert seen.one("request").resource == "https://k.invalid/p"
    assert b"SECRET" not in seen.record.file("raw/flows.jsonl").read_bytes()
    assert (seen.record.file("raw/payloads.bin"), seen.record.file("raw/traffic.pcap"), denied) == (None, None, [])

    run("curl -s http://no.invalid; curl -s http://203.0.113.1", gateway=options, policy=Policy(refuse_others=True))
    assert denied == [("resolve", "no.invalid"), ("connect", "203.0.113.1:80")]
