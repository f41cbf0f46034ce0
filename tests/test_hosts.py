from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bellglass import hosts
from tests.jobs import rules_of, run_each


@pytest.mark.parametrize(
    ("resource", "host", "port"),
    [
        ("API.Example.com.:8080", "api.example.com", 8080),
        ("example.com", "example.com", None),
        ("https://example.com/a:1@b", "example.com", 443),
        ("HTTP://user:pass@example.com?a@b", "example.com", 80),
        ("https://bad.invalid#@example.com", "bad.invalid", 443),
        ("wss://[2001:DB8:0::1]:8443/", "2001:db8::1", 8443),
        ("https://[2001:db8::1]/", "2001:db8::1", 443),
        ("2001:db8::1", "2001:db8::1", None),
        ("[::ffff:127.0.0.1]:80", "127.0.0.1", 80),
        ("[::FFFF:7f00:1]:0", "127.0.0.1", 0),
        ("[localhost]:80", "[localhost]", 80),
        ("example.com:²", "example.com:²", None),
        ("unix:/tmp/a://localhost", "unix:/tmp/a://localhost", None),
    ],
)
def test_a_resource_has_one_host_and_port(resource, host, port):
    assert hosts.parse(resource) == (host, port)


@pytest.mark.parametrize("name", ["good.example/.bad.invalid", "good.example#.bad", "x@localhost", "a://localhost/"])
def test_a_name_that_looks_like_a_url_does_not_pass_for_another_host(name):
    assert hosts.of(SimpleNamespace(action="resolve", resource=name)) == (name, None)
    assert hosts.of(SimpleNamespace(action="connect", resource=hosts.join(name, 443))) == (name, 443)
    request = SimpleNamespace(action="request", resource=hosts.Server("https", name, 443).url + "/path")
    assert hosts.of(request).host not in ("good.example", "localhost", "a")


@given(st.text() | st.text("[]:.1f/@%\0\udc80"), st.integers(0, 65535))
def test_any_name_survives_joining_and_splitting(name, port):
    host = hosts.canonical(name)
    assert hosts.split(hosts.join(host, port)).port == port
    assert hosts.of(SimpleNamespace(action="send", resource=hosts.join(host, port))).host == host
    assert hosts.matches(name, [name])


def test_splitting_keeps_the_case_of_a_name():
    assert hosts.split("AKIAxyz.Example.com:80") == ("AKIAxyz.Example.com", 80)


@pytest.mark.parametrize(
    ("host", "pattern", "matched"),
    [
        ("Example.com.", "example.COM", True),
        ("a.b.example.com", "*.example.com", True),
        ("example.com", "*.example.com", False),
        ("badexample.com", "*.example.com", False),
        ("a.example.com", "example.com", False),
        ("2001:db8::1", "2001:DB8:0:0::1", True),
        ("xn--bcher-kva.example", "Bücher.example", True),
        ("xn--fa-hia.example", "faß.example", True),
        ("fass.example", "faß.example", False),
    ],
)
def test_patterns(host, pattern, matched):
    assert hosts.is_pattern(pattern)
    assert hosts.matches(host, [pattern]) == matched


@pytest.mark.parametrize(
    "text", ["", "*", "*.", "a.*.com", "example.com:443", "https://example.com", "1::2::3", "[::1]"]
)
def test_what_is_no_pattern(text):
    assert not hosts.is_pattern(text)


def test_only_this_machine_is_local():
    assert all(map(hosts.is_loopback, ["localhost", "127.0.0.1", "127.9.9.9", "::1"]))
    assert all(hosts.is_local(host) and not hosts.is_loopback(host) for host in ["0.0.0.0", "::"])
    assert not any(
        map(hosts.is_local, ["127.bad.invalid", "127.0.0.1.bad.invalid", "a.localhost", "::1%x", "10.0.0.1"])
    )


def test_a_resolver_gets_only_plain_names_and_addresses():
    assert all(map(hosts.is_well_formed, ["_srv.a-b.example", "::1", "10.0.0.1"]))
    assert not any(map(hosts.is_well_formed, ["", "bad.invalid\0.example.com", "a\n", "fe80::1%\0", "ü.example"]))


def test_a_domain_is_two_labels_or_a_whole_address():
    names = ["a.b.example.com", "localhost", "10.1.2.3", "2001:db8::1", "data.bad.1"]
    assert list(map(hosts.domain, names)) == ["example.com", "localhost", "10.1.2.3", "2001:db8::1", "bad.1"]


def test_the_server_of_a_url():
    assert hosts.server_of("https://user:key@Example.com./v1") == ("https", "example.com", 443)
    assert hosts.server_of("http://[0::1]:8000").url == "http://[::1]:8000"
    assert hosts.server_of("http://example.com:443").authority == "example.com:443"
    assert not any(map(hosts.server_of, ["ftp://a", "http://", "http://a:0", "http://a:99999", "http://[", "a:80"]))


def test_an_origin_holds_no_token():
    assert hosts.origins_only("at https://me:key@example.com:8443/key?key and http://me:k/ey@a") == (
        "at https://example.com:8443 and "
    )


def test_a_host_named_like_a_socket_family_is_still_a_host(tmp_path):
    lines = {name: f"echo hello > /dev/tcp/{name}/9999" for name in ("unix", "netlink", "vsock")}
    found = run_each(tmp_path, list(lines.values()))
    assert {name: rules_of(found[line], "medium") for name, line in lines.items()} == {
        name: {"network.host"} for name in lines
    }
