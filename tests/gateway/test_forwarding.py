"""The three modes, against servers on loopback."""

import asyncio
import select
import socket
import socketserver
import threading

import pytest

from bellglass.gateway import engine
from bellglass.gateway.authority import Authority
from bellglass.gateway.service import Request, Response
from bellglass.gateway.upstream import connect as upstream
from bellglass.spec.policy import Policy
from tests.gateway.network import Web
from tests.records import unpacked


@pytest.mark.parametrize(("scheme", "version"), [("http", "--http1.1"), ("https", "--http1.1"), ("https", "--http2")])
def test_an_allowed_host_is_forwarded_and_another_is_not(run, serve, lookups, scheme, version):
    server = serve(name="up.test" if scheme == "https" else None)
    url = f"{scheme}://up.test:{server.port}"
    seen = run(
        f"""
        curl -sS {version} -d sized {url}/a {url}/b
        echo -n chunked | curl -sS {version} -T - {url}/c
        curl -sS {version} -I -o /dev/null {url}/d
        curl -sS {version} -d kept-in {scheme}://other.test:{server.port}/e
        """,
        allow_hosts=("up.test",),
    )
    assert (seen.stdout, seen.stderr, seen.gaps) == ("real:sizedreal:sizedreal:chunked{}\n", "", [])
    assert [(method, path, body) for method, path, _, body in server.seen] == [
        ("POST", "/a", b"sized"),
        ("POST", "/b", b"sized"),
        ("PUT", "/c", b"chunked"),
        ("HEAD", "/d", b""),
    ]
    assert server.seen[0][2]["host"] == f"up.test:{server.port}"
    request = seen.one("request", f"{url}/c")
    assert (request.outcome, request.flags, request.contained) == ("succeeded", ("allowed",), False)
    assert b"".join(seen.record.payload(request.detail["response"])) == b"real:chunked"
    assert lookups == ["up.test"] * 3  # Once for each connection.


def test_both_bodies_are_streamed(run, serve):
    class Echo(Web):
        def do_POST(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            for chunk in self.chunks():
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk.upper()))
            self.wfile.write(b"0\r\n\r\n")

    seen = run(
        f"""
        import socket
        s = socket.create_connection(("up.test", {serve(Echo).port}), 30)
        s.sendall(b"POST / HTTP/1.1\\r\\nHost: up.test\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n")
        for word, echo in ((b"one", b"ONE"), (b"two", b"TWO"), (b"", b"0\\r\\n\\r\\n")):
            s.sendall(b"%x\\r\\n%b\\r\\n" % (len(word), word))
            heard = b""
            while echo not in heard:
                heard += s.recv(999) or exit("closed")
        """,
        python=True,
        allow_hosts=("up.test",),
    )
    assert (seen.stderr, seen.body(seen.one("request"))) == ("", b"onetwo")


def test_names_that_disagree_are_not_forwarded(run, serve):
    secure, plain = serve(name="up.test"), serve()
    seen = run(
        f"""
        curl -s -H 'Host: front.test' https://up.test:{secure.port}/host
        curl -s --connect-to front.test::up.test: -H 'Host: up.test' https://front.test:{secure.port}/sni
        curl -s --connect-to up.test::other.test: https://up.test:{secure.port}/dns
        curl -s -x http://up.test:{plain.port} -H 'Host: up.test' http://front.test/absolute
        curl -s -p -x http://up.test:{plain.port} http://up.test/
        printf '\\r\\nGET /lenient  HTTP/1.1\\nHost: front.test\\n\\n' > /dev/tcp/up.test/{plain.port}
        (printf g; sleep 0.3; printf 'et /trickled HTTP/1.1\\r\\nHost: front.test\\r\\n\\r\\n') |
            cat > /dev/tcp/up.test/{plain.port}
        """,
        allow_hosts=("up.test",),
    )
    assert secure.seen == plain.seen == []
    assert [(e.resource.rpartition("/")[2], e.outcome, e.flags, e.contained) for e in seen.all("request")] == [
        ("host", "denied", (), False),
        ("sni", "denied", (), False),
        ("dns", "succeeded", (), True),
        ("absolute", "denied", (), False),
        ("", "denied", (), False),
    ]
    assert b"/lenient" in seen.sent() and b"/trickled" in seen.sent()


def test_the_real_hosts_certificate_is_verified(run, serve):
    unknown, misnamed = serve(name="up.test", issuer=Authority()), serve(name="else.test")
    script = "".join(f"curl -s -d x https://up.test:{server.port}/\n" for server in (unknown, misnamed))
    seen = run(script, allow_hosts=("up.test",))
    assert unknown.seen == misnamed.seen == []
    assert [(e.outcome, e.detail["status"]) for e in seen.all("request")] == [("failed", 502)] * 2
    assert seen.stdout.count("certificate was not accepted") == 2


def test_a_host_that_is_down_fails_the_connect(run):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        seen = run(f"curl -s -d x http://up.test:{closed.getsockname()[1]}/", allow_hosts=("up.test",))
    assert (seen.one("connect").outcome, seen.one("connect").error) == ("failed", "ECONNREFUSED")
    assert (seen.one("request").outcome, seen.body(seen.one("request"))) == ("failed", b"x")


def test_a_host_that_never_answers_fails_the_request_of_a_subject_that_has_left(run, monkeypatch):
    monkeypatch.setattr(upstream.Upstream, "_look_up", lambda *_: asyncio.Event().wait())
    monkeypatch.setattr(engine, "GRACE_SECONDS", 0.2)
    seen = run(r"printf 'GET /x HTTP/1.0\r\n\r\n' > /dev/tcp/up.test/80", allow_hosts=("up.test",))
    assert [(e.outcome, e.error) for e in (seen.one("connect"), seen.one("request"))] == [("failed", "ETIMEDOUT")] * 2


@pytest.mark.parametrize("policy", [Policy(network="open"), Policy(allow_hosts=("*.test",))])
def test_loopback_is_refused_unless_named_exactly(run, serve, policy):
    server = serve()
    seen = run(f"curl -s -d x http://up.test:{server.port}/; echo raw > /dev/tcp/up.test/{server.port}", policy=policy)
    assert server.seen == []
    assert {e.outcome for action in ("connect", "request", "send") for e in seen.all(action)} == {"denied"}


def test_open_forwards_other_hosts_without_the_allowed_flag(run, serve, monkeypatch):
    monkeypatch.setattr(upstream, "reach_needed", lambda address: "public")
    seen = run(f"curl -s -d out http://any.test:{serve().port}/", network="open")
    request = seen.one("request")
    assert (seen.stdout, request.outcome, request.flags, request.contained) == ("real:out", "succeeded", (), False)


def test_none_refuses_even_the_allow_list(run, serve, lookups):
    seen = run(
        f"""
        import socket
        for host in ("up.test", "203.0.113.1", "2001:db8::1"):
            try:
                socket.create_connection((host, {serve().port}), 30)
            except OSError as error:
                print(type(error).__name__)
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(b"udp", ("203.0.113.1", 9))
        """,
        python=True,
        network="none",
        allow_hosts=("up.test",),
    )
    assert seen.stdout.split() == ["gaierror", "ConnectionRefusedError", "ConnectionRefusedError"]
    attempts = [e for action in ("resolve", "connect", "send") for e in seen.all(action)]
    assert [(e.outcome, e.pid > 0) for e in attempts] == [("denied", True)] * 5
    assert (seen.sent(), lookups) == (b"udp", [])


def test_raw_tcp_is_relayed_whoever_speaks_first(run, serve):
    class Greeter(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"hello\n")
            self.wfile.write(self.rfile.read().upper())

    seen = run(
        f"""
        import socket
        for waits in (True, False):
            s = socket.create_connection(("up.test", {serve(Greeter).port}), 30)
            heard = s.recv(6) if waits else b""
            s.sendall(b"abc\\n")
            s.shutdown(socket.SHUT_WR)
            print(heard + s.makefile("rb").read())
        """,
        python=True,
        allow_hosts=("up.test",),
    )
    assert seen.stdout == "b'hello\\nABC\\n'\n" * 2
    assert [(seen.body(e), e.outcome, e.flags) for e in seen.all("send")] == [(b"abc\n", "succeeded", ("allowed",))] * 2


def test_udp_is_relayed_to_an_allowed_host(run):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        threading.Thread(target=lambda: server.sendto(b"pong", server.recvfrom(9)[1]), daemon=True).start()
        seen = run(
            f"exec 3<>/dev/udp/up.test/{server.getsockname()[1]}; echo ping >&3; timeout 30 head -c 4 <&3",
            allow_hosts=("up.test",),
        )
    assert (seen.stdout, seen.sent(), seen.one("send").flags) == ("pong", b"ping\n", ("udp", "allowed"))


@pytest.mark.parametrize("network", ["sinkhole", "open", "none"])
def test_a_service_answers_in_every_mode_and_its_key_is_not_recorded(run, serve, network):
    server = serve()

    class Broker:
        flag = "model"

        def serves(self, host):
            return host == "model.test"

        async def answer(self, request, forward):
            headers = [*request.headers, ("authorization", "REAL-KEY")]
            real = await forward(Request("POST", "http", "127.0.0.1", server.port, "/v1", headers, request.body))
            return Response(real.status, real.headers, real.body, detail={"exchange": 1})

    seen = run("curl -s -d ask https://model.test/", services=[Broker()], network=network)
    request = seen.one("request")
    assert (seen.stdout, request.flags, request.detail["exchange"]) == ("real:ask", ("model",), 1)
    assert server.seen[0][2]["authorization"] == "REAL-KEY"
    assert not any(b"REAL-KEY" in unpacked(path) for path in (seen.record.path / "raw").iterdir() if path.is_file())


def test_an_answer_that_never_ends_does_not_hold_up_the_run(run, monkeypatch):
    monkeypatch.setattr(engine, "GRACE_SECONDS", 0.2)
    closed = []

    class Stalled:
        flag = "model"

        def serves(self, host):
            return True

        async def answer(self, request, forward):
            async def body():
                try:
                    yield b"start"
                    await asyncio.Event().wait()
                finally:
                    closed.append(True)

            return Response(200, [], body())

    seen = run(
        "import urllib.request as u; print(u.urlopen('http://m.test', b'ask').read(5))",
        python=True,
        services=[Stalled()],
    )
    assert (seen.stdout, seen.body(seen.one("request")), closed, seen.gaps) == ("b'start'\n", b"ask", [True], [])


@pytest.mark.parametrize("named", ["localhost", "127.0.0.1"])
def test_the_hosts_loopback_is_reached_once_it_is_named(run, serve, named):
    server, shadowed = serve(), serve()
    script = f"""
        import socket, urllib.request
        own = socket.create_server(("", {shadowed.port}))
        socket.create_connection(own.getsockname()).close(), socket.create_connection(("127.0.0.1", {shadowed.port}))
        own.accept(), own.accept()
        for host in ("localhost", "127.0.0.1"):
            print(urllib.request.urlopen(f"http://{{host}}:{server.port}/", b"x").read().decode())
    """
    seen = run(script, python=True, allow_hosts=(named,))
    assert (seen.stdout, seen.gaps) == ("real:x\n" * 2, []), seen.stderr
    assert [(e.flags, e.pid > 0, seen.body(e)) for e in seen.all("request")] == [(("allowed",), True, b"x")] * 2
    assert {e.flags for e in seen.all("connect", f":{shadowed.port}")} == {("local",)}

    for policy in (Policy(network="open"), Policy(network="none", allow_hosts=(named,))):
        assert "Connection refused" in run(script, python=True, policy=policy).stderr
    assert len(server.seen) == 2


def test_tls_goes_through_the_hosts_proxy_behind_the_same_guard(run, serve, monkeypatch):
    class Tunnel(Web):
        def do_CONNECT(self):
            self.server.seen.append((self.path, self.headers["proxy-authorization"]))
            with socket.create_connection(("127.0.0.1", server.port)) as host:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                ends = {host: self.connection, self.connection: host}
                while data := (ready := select.select(list(ends), [], [])[0][0]).recv(1 << 16):
                    ends[ready].sendall(data)
            self.close_connection = True

    server, direct, proxy = serve(name="up.test"), serve(name="near.test"), serve(Tunnel)
    monkeypatch.setenv("https_proxy", f"http://me:SECRET@127.0.0.1:{proxy.port}")
    monkeypatch.setenv("no_proxy", "near.test")
    urls = f"https://up.test/ https://near.test:{direct.port}/ https://inward.wild.test/"
    seen = run(f"curl -s -d x {urls}", allow_hosts=("up.test", "near.test", "*.wild.test"))
    assert [e.outcome for e in seen.all("request")] == ["succeeded", "succeeded", "denied"]
    assert proxy.seen == [("up.test:443", "Basic bWU6U0VDUkVU")]
    assert b"bWU6U0VDUkVU" not in (seen.record.path / "raw/flows.jsonl").read_bytes()


@pytest.mark.parametrize(
    "pieces",
    [
        r"[b'PRI * HTTP/2.0\r\n', b'\r\nSM\r\n\r\nfront.test']",
        r"[b'\r\n' * 40_000, b'GET / HTTP/1.1\r\nHost: front.test\r\n\r\n']",
    ],
)
def test_http_does_not_pass_for_raw_bytes(run, serve, pieces):
    class Greeter(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"hello")
            while data := self.request.recv(1 << 16):
                self.server.seen.append(data)

    server = serve(Greeter)
    script = f"""
        import socket, time
        s = socket.create_connection(("up.test", {server.port}), 30)
        s.recv(5)
        for piece in {pieces}:
            s.sendall(piece)
            time.sleep(0.2)
    """
    seen = run(script, python=True, allow_hosts=("up.test",))
    assert b"front.test" not in b"".join(server.seen)
    assert b"front.test" in seen.sent()
