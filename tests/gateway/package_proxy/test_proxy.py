"""The package proxy, with the host's real pip and npm set to use registries on loopback."""

import base64
import gzip
import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import pip
import pytest

from bellglass.gateway.package_proxy import clients, registries
from bellglass.gateway.package_proxy.clients import apt_settings, npm_settings, pip_settings
from bellglass.gateway.package_proxy.indexes import download_links
from bellglass.gateway.package_proxy.registries import Registry, apt_registries, pip_registries
from bellglass.gateway.package_proxy.routes import RegistryMap
from bellglass.hosts import server_of
from tests.gateway.network import Web
from tests.records import unpacked

PIP_LOGIN = "Basic " + base64.b64encode(b"me:PIP-SECRET").decode()


def wheel():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("tiny.py", "print('from the wheel')")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    return data.getvalue()


def tarball():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        files = {"package.json": b'{"name": "@org/tiny", "version": "1.0.0"}', "index.js": b"console.log('from npm')"}
        for name, content in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def site(pages):
    class Site(Web):
        def answer(self, body):
            content, status, headers = pages.get(self.path, (b"", 404, {}))
            self.reply(content, status, **headers)

    return Site


@pytest.fixture
def ask_again(tmp_path, monkeypatch):
    monkeypatch.setenv("BELLGLASS_CACHE", str(tmp_path / "cache"))
    registries.host_registries.cache_clear()
    yield
    registries.host_registries.cache_clear()


def test_pip_and_npm_install_from_private_mirrors_without_seeing_their_credentials(
    run, serve, tmp_path, monkeypatch, ask_again
):
    pages = {"/tiny-1-py3-none-any.whl": (wheel(), 200, {}), "/tiny.tgz": (tarball(), 200, {})}
    index, files, npm = (
        serve(site(pages), name="mirror.test"),
        serve(site(pages), name="mirror.test"),
        serve(site(pages)),
    )
    link = f'<a href="https://me:PIP-SECRET@mirror.test:{files.port}/tiny-1-py3-none-any.whl">tiny</a>'
    pages["/simple/tiny/"] = (
        gzip.compress(link.encode()),
        200,
        {"content_type": "text/html", "content_encoding": "gzip"},
    )
    version = {"name": "@org/tiny", "version": "1.0.0", "dist": {"tarball": f"http://127.0.0.1:{npm.port}/-/moved.tgz"}}
    packument = {"name": "@org/tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    pages["/@org%2ftiny"] = (json.dumps(packument).encode(), 200, {"content_type": "application/json"})
    pages["/-/moved.tgz"] = (b"", 302, {"location": f"http://127.0.0.1:{npm.port}/tiny.tgz"})

    for name in [name for name in os.environ if name.upper().startswith(("PIP_", "NPM_CONFIG_", "NETRC"))]:
        monkeypatch.delenv(name)
    (tmp_path / ".npmrc").write_text(
        f"registry=http://127.0.0.1:{npm.port}/\n@org:registry=http://127.0.0.1:{npm.port}/\n"
        f"//127.0.0.1:{npm.port}/:_authToken=${{MIRROR_TOKEN}}\n"
    )
    settings = {
        "HOME": tmp_path,
        "MIRROR_TOKEN": "NPM-SECRET",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "NPM_CONFIG_GLOBALCONFIG": tmp_path / "absent",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_CERT": tmp_path / "host-ca.pem",
        "PIP_INDEX_URL": f"https://me:PIP-SECRET@mirror.test:{index.port}/simple",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("SSL_CERT_FILE")  # Only pip's own setting names the mirror's CA.

    packages = str(Path(pip.__file__).parents[1])
    install = f"""
        PYTHONPATH={packages} python3 -m pip -q install --target . tiny && python3 tiny.py
        npm install --silent @org/tiny && node -e 'require("@org/tiny")'
        env >&2; cat "$NPM_CONFIG_GLOBALCONFIG" >&2
    """
    seen = run(("install", install), tools=(packages,), recorder="none")
    assert seen.stdout == "from the wheel\nfrom npm\n", seen.stderr
    assert {(e.flags, e.outcome) for e in seen.all("request")} == {(("install",), "succeeded")}
    assert {headers["authorization"] for _, _, headers, _ in index.seen} == {PIP_LOGIN}
    assert {headers["authorization"] for _, _, headers, _ in files.seen} == {None}
    assert {headers["authorization"] for _, _, headers, _ in npm.seen} == {"Bearer NPM-SECRET"}
    stored = b"".join(unpacked(path) for path in seen.record.path.rglob("*") if path.is_file())
    assert b"-SECRET" not in stored and PIP_LOGIN.split()[1].encode() not in stored


def test_a_token_in_a_registrys_url_stays_on_the_host(run, serve, tmp_path, monkeypatch, ask_again):
    pages, token = {}, "hushed"  # Like a word, so that no search for what looks like a token finds it.
    server = serve(site(pages))
    base, html = f"http://mirror.test:{server.port}", {"content_type": "text/html"}
    name = "tiny-1-py3-none-any.whl"
    wheel_path, signed = f"/{token}/files/{name}", f"/store/tiny.tgz?signature={token}"
    version = {"name": "@org/tiny", "version": "1.0.0", "dist": {"tarball": f"{base}/dl/{token}/tiny.tgz"}}
    packument = {"name": "@org/tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    pages |= {
        f"/{token}/simple/tiny/": (f'<base href="/{token}/files/"><a href="{name}">t</a>'.encode(), 200, html),
        wheel_path: (wheel(), 200, {"content_location": wheel_path}),
        f"/{token}/simple/": (f'<a href="/{token}/simple/tiny/">tiny</a>'.encode(), 200, html),
        f"/{token}/simple/absent/": (f"Cannot GET /{token}/simple/absent/".encode(), 404, {"link": f"</{token}/>"}),
        f"/{token}/simple/tiny": (f"Moved to /{token}/".encode(), 301, {"location": f"/{token}/simple/tiny/"}),
        f"/links?key={token}X9": (f'Key {token}X9: <a href="{wheel_path}?key={token}">t</a>'.encode(), 200, html),
        f"{wheel_path}?key={token}": (wheel(), 200, {}),
        f"/npm/{token}/@org%2ftiny": (json.dumps(packument).replace("/", "\\/").encode(), 200, {}),
        f"/npm/{token}/@org/tiny/1.0.0": (json.dumps(version).encode(), 200, {}),
        f"/dl/{token}/tiny.tgz": (b"", 302, {"location": signed}),
        signed: (tarball(), 200, {}),
    }
    for name in [name for name in os.environ if name.upper().startswith(("PIP_", "NPM_CONFIG_", "NETRC"))]:
        monkeypatch.delenv(name)
    (tmp_path / ".npmrc").write_text(f"registry={base}/npm/{token}/\n")
    settings = {
        "HOME": tmp_path,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "NPM_CONFIG_GLOBALCONFIG": tmp_path / "absent",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": f"{base}/{token}/simple",
        "PIP_FIND_LINKS": f"{base}/links?key={token}X9",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))

    packages = str(Path(pip.__file__).parents[1])
    install = f"""
        pip() {{ PYTHONPATH={packages} python3 -m pip -q install tiny --no-cache-dir "$@"; }}
        PIP_FIND_LINKS= pip --target index && python3 index/tiny.py
        pip --no-index --target links && python3 links/tiny.py
        npm install --silent @org/tiny && node -e 'require("@org/tiny")'
        {{ env; cat package-lock.json; curl -si ${{NPM_CONFIG_REGISTRY}}@org/tiny/1.0.0
          for page in "" absent/ tiny; do curl -siL $PIP_INDEX_URL/$page; done; }} >&2
    """
    seen = run(("install", install), tools=(packages,), recorder="none")
    assert token not in seen.stderr
    assert seen.stdout == "from the wheel\nfrom the wheel\nfrom npm\n", seen.stderr
    stored = [path for folder in (seen.record.path, tmp_path / "cache") for path in folder.rglob("*") if path.is_file()]
    assert seen.record.path / "raw/traffic.pcap" in stored
    assert [path for path in stored if token.encode() in unpacked(path)] == []
    assert token not in repr(seen.events)


def test_a_download_is_kept_as_its_size_and_hash_and_what_was_sent_stays_whole(run, serve, monkeypatch):
    package, index = b"PK\3\4" + b"PACKAGE " * 500_000, b'<a href="../big.whl">LISTED</a>'

    class Breaking(site({"/pip/big.whl": (package, 200, {}), "/pip/big/": (index, 200, {})})):
        def answer(self, body):
            if self.path == "/pip/cut.whl":
                self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\nPACKAGE")
                self.close_connection = True
            else:
                super().answer(body)

    base = f"http://mirror.test:{serve(Breaking).port}/pip"
    monkeypatch.setattr(registries, "host_registries", lambda: [Registry("pip", "index-url", base)])
    script = f"""
        for six in -4 -6; do curl -s $six -H "x-note: SENT$six" {base}/big/ -o index {base}/big.whl -o big; done
        cat index; echo; tr A B < big > edited
        curl -s {base}/cut.whl; curl -sI {base}/big.whl; curl -s -d OTHER http://other.invalid/
    """
    seen = run(("install", script), recorder="none")
    index = seen.stdout.splitlines()[0].encode()  # as the proxy rewrote it
    whole = [(len(body), hashlib.sha256(body).hexdigest()) for body in (index, package)]
    kept = [(e.detail.get("response_bytes"), e.detail.get("response_sha256")) for e in seen.all("request")]
    assert kept == [*whole, *whole, (7, None), (0, None), (None, None)]
    changes = {change.path: (change.stored, change.download) for change in seen.record.run.changes}
    assert changes == {
        "/workspace/big": ("", seen.all("request")[1].resource),
        "/workspace/edited": ("files/workspace/edited", ""),
        "/workspace/index": ("files/workspace/index", ""),
    }
    assert (seen.record.size("files/workspace/big"), seen.record.verify()) == (None, [])

    pcap = seen.record.file("raw/traffic.pcap")
    stored = pcap.read_bytes() + b"".join(seen.record.read("raw/payloads.bin"))
    assert [word for word in (b"PACKAGE", b"LISTED") if word in stored] == []
    assert [pcap.read_bytes().count(word) for word in (b"SENT-4", b"SENT-6", b"OTHER", b"200 OK")] == [2, 2, 1, 1]
    fields = ["-Tfields", "-eframe.len", "-eframe.cap_len", "-e_ws.malformed"]
    listed = subprocess.run(["tshark", "-nr", pcap, *fields], capture_output=True, text=True, check=True).stdout
    left_out = sum(int(sent) - int(held) for sent, held in map(str.split, listed.splitlines()))
    assert left_out > 2 * len(package)
    assert any(f"leaves out {left_out} bytes" in note for note in seen.record.run.notes)


def test_nothing_but_a_registrys_packages_is_served(run, serve, monkeypatch):
    pages = {}
    mirror, other = serve(site(pages)), serve()
    base, elsewhere = f"http://mirror.test:{mirror.port}", f"http://mirror.test:{other.port}"
    html = {"content_type": "text/html"}
    pages["/simple/a/"] = (f'<a href="http://inward.test:{other.port}/a.whl">a</a>'.encode(), 200, html)
    pages["/simple/a/about"] = (b'<a href="http://publisher.test/">home</a>', 200, html)
    pages["/simple/error"] = (b"the login was SECRET", 401, {"set_cookie": "SECRET"})
    found = (Registry("pip", "index-url", f"{base}/simple", authorization="Bearer SECRET"),)
    monkeypatch.setattr(registries, "host_registries", lambda: found)
    install = f"""
        curl -s -H 'X-HTTP-Method-Override: PUT' -H 'Cookie: mine' {base}/simple/a/
        curl -sI {base}/simple/head; curl -s {base}/simple/a/about; curl -si {base}/simple/error
        curl -s {base}/api/tokens; curl -s --path-as-is {base}/simple/../up
        curl -s -d data {base}/simple/post; curl -s -X GET -d data {base}/simple/get-with-body
        curl -s -X DELETE {base}/simple/delete
        curl -s {elsewhere}/other-port; curl -s http://inward.test:{other.port}/a.whl; curl -s http://publisher.test/home
    """
    seen = run(("install", install), f"curl -s {base}/after")
    assert [path for _, path, _, _ in mirror.seen] == [f"/simple/{end}" for end in ("a/", "head", "a/about", "error")]
    assert sorted(mirror.seen[0][2].keys()) == ["accept", "accept-encoding", "authorization", "host", "user-agent"]
    assert other.seen == [] and "SECRET" not in seen.stdout
    assert {e.resource.rpartition("/")[2]: (e.outcome, e.contained) for e in seen.all("request")[4:]} == {
        **dict.fromkeys(["tokens", "up", "post", "get-with-body", "delete", "other-port", "a.whl"], ("denied", False)),
        **dict.fromkeys(["home", "after"], ("succeeded", True)),
    }
    assert (seen.body(seen.one("request", "/post")), seen.one("request", "/post").flags) == (b"data", ())

    seen = run(("install", f"curl -s {base}/offline"), network="none")
    assert (seen.one("resolve").outcome, len(mirror.seen)) == ("denied", 4)


def test_only_the_registrys_own_fields_are_links():
    version = {"dist": {"tarball": "https://files.test/a.tgz"}, "extra": {"tarball": "https://publisher.test/"}}
    packument = {"homepage": "https://publisher.test/", "versions": {"1": version}}
    assert list(download_links("npm", "", json.dumps(packument).encode())) == ["https://files.test/a.tgz"]
    page = {"files": [{"url": "https://files.test/a.whl"}], "url": "https://publisher.test/"}
    assert list(download_links("pip", "application/json", json.dumps(page).encode())) == ["https://files.test/a.whl"]
    html = b"<A data-x='1' HREF='//files.test/a.whl?a&amp;b'>https://publisher.test/</A><a href=../b.whl>"
    assert list(download_links("pip", "text/html", html)) == ["//files.test/a.whl?a&b", "../b.whl"]
    assert list(download_links("npm", "", b"[" * 100_000)) == []


def test_the_clients_answers_are_read_as_they_would_read_them(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine extra.test login me password PIP-SECRET\ndefault login a password b\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    config = (
        "global.cert='/a'\n:env:.cert='/b'\nglobal.extra-index-url='file:///x\\nhttps://extra.test/s http://[bad'\n"
    )
    helped = "  -i, --index-url <url>  Base URL of the index (default\n   https://usual.test/simple). This should"
    assert list(pip_registries(pip_settings(config, helped))) == [
        Registry("pip", "index-url", "https://usual.test/simple", "/b"),
        Registry("pip", "extra-index-url", "https://extra.test/s", "/b", PIP_LOGIN),
    ]
    assert list(pip_registries(pip_settings(":env:.no-index='1'\n", helped))) == []
    assert npm_settings("") == npm_settings("[1]") == npm_settings('{"otp": "SECRET"}') == {}
    sources = "https://me:PIP-SECRET@apt.test/debian/\ncdrom://x/\nhttp://b.test/\nhttp://b.test/\n"
    assert list(apt_registries(apt_settings(sources, 'Acquire::https::apt.test::CaInfo "/c";\n'))) == [
        Registry("apt", "source", "https://apt.test/debian/", "/c", PIP_LOGIN),
        Registry("apt", "source", "http://b.test/"),
    ]


def test_settings_name_no_address_that_means_the_sandbox_itself():
    routes = RegistryMap([Registry("pip", "index-url", "http://localhost:3141/simple", authorization="SECRET")])
    env, files = routes.install_settings()
    assert env["PIP_INDEX_URL"] == env["UV_INDEX_URL"] == "http://registry-1.bellglass.internal:3141/simple"
    assert env["PIP_TRUSTED_HOST"] == "registry-1.bellglass.internal:3141"
    assert env["APT_CONFIG"] in files
    assert "SECRET" not in f"{env}{files}"


def test_a_login_opens_packages_and_nothing_else_on_its_host():
    host = ("https", "git.test", 443)
    pip, npm = (Registry(name, "url", f"https://git.test/{name}/", authorization=name) for name in ("pip", "npm"))
    routes = RegistryMap([pip, npm])
    opened = ["/pip/a/", "/pip/files/a..b.whl", "/npm/@org%2fa", "/npm/@org/a/-/a-1.tgz"]
    assert [routes.find(host, path).login for path in opened] == ["pip", "pip", "npm", "npm"]
    closed = ["/", "/pipe", "/pip/..", "/pip/%2E%2e/x", "/pip/..;/x", "/pip/%252e%252e/x", "/pip/..%5cx", "/npm/auth/x"]
    assert [routes.find(host, path) for path in closed] == [None] * len(closed)


def test_a_link_opens_one_file_and_a_redirected_index_is_still_an_index():
    host, shared = ("https", "index.test", 443), ("https", "bucket.test", 443)
    routes = RegistryMap([Registry("pip", "index-url", "https://index.test/simple", authorization="login")])

    def follow(source, link):
        return urlsplit(routes.learn(source, link)).path

    page = routes.find(host, follow(routes.find(host, "/simple/a/"), "/moved/a/"))
    assert (page.index, page.target) == (True, "/moved/a/")
    own = follow(replace(page, index=False), "../../files/a+1.whl#sha256=0")
    signed = follow(replace(page, index=False), "//bucket.test/ours/a.whl?signed")
    assert routes.find(host, own.replace("+", "%2B")).login == routes.find(host, f"{own}.metadata").login == "login"
    assert (routes.find(shared, signed).login, routes.find(shared, signed).target) == ("", "/ours/a.whl?signed")
    assert routes.find(shared, f"{signed}.metadata").target == "/ours/a.whl.metadata?signed"
    assert routes.find(shared, "/theirs/stolen-data") is routes.find(shared, f"{signed}?data") is None


def test_a_client_is_asked_again_only_after_a_change_and_no_login_is_kept(tmp_path, monkeypatch, ask_again):
    asked, config = [], tmp_path / "pip.conf"

    def ask(*argv):
        if argv[-2:] != ("config", "list"):
            return ""
        asked.append(argv)
        return f"global.index-url='{config.read_text()}'\nglobal.proxy='http://me:SECRET@proxy.test'"

    monkeypatch.setattr(clients, "_ask", ask)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(config))
    for url, times in (("https://a.test/", 1), ("https://other.test/", 2), ("https://me:SECRET@a.test/", 4)):
        config.write_text(url)
        assert clients.host_settings()[0] == clients.host_settings()[0] == {"index-url": url}
        assert len(asked) == times
    (kept,) = (tmp_path / "cache/registries").iterdir()
    assert "SECRET" not in kept.read_text()
    kept.write_text("[1, 2]")
    assert clients.host_settings()[0] == {"index-url": url}


def test_the_links_of_a_page_open_together_just_what_they_open_one_by_one():
    starts = ["https://index.test/simple", "https://index.test/other", "https://files.test", "http://127.0.0.1:9", ".."]
    ends = ["/a.whl#sha256=0", "/b%2Bc.whl", "/x/../d.whl", "/%2e%2e/e.whl", "/f\\g.whl?h=1", "", "?i"]
    links = [start + end for start in (*starts, "https://[", "ftp://files.test") for end in ends]
    together, singly = (RegistryMap([Registry("pip", "index-url", starts[0])]) for _ in range(2))
    page = replace(together.find(server_of(starts[0]), "/simple/a/"), index=False)
    together.learn_all(page, links)
    served = [url for link in links if (url := urlsplit(singly.learn(page, link))).netloc]
    asked = [(server_of(url.geturl()), url.path + (url.query and f"?{url.query}")) for url in served]
    assert len(asked) == len(starts) * len(ends)
    assert None not in [singly.find(*one) for one in asked]
    asked += [(server, "/unlisted.whl") for server, _ in asked]
    assert [together.find(*one) for one in asked] == [singly.find(*one) for one in asked]
    assert together.hosts == singly.hosts
