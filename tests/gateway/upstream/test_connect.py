"""The guard on addresses, with a made-up resolver and no socket."""

import asyncio

import pytest

from bellglass.gateway.routing import Router
from bellglass.gateway.upstream.connect import Forbidden, Target, Upstream, guard, proxy_for, reach_needed
from bellglass.spec.policy import Policy

NEEDS = {
    "public": ["93.184.215.14", "2606:2800:21f::1", "::ffff:93.184.215.14", "64:ff9b::5db8:d70e"],
    "private": [
        "10.0.0.1",
        "172.16.0.1",
        "192.168.1.1",
        "100.64.0.1",
        "198.18.0.1",
        "fd00::1",
        "fec0::1",
        "2002:a00:1::",
    ],
    "machine": [
        "168.63.129.16",
        "127.0.0.1",
        "0.0.0.0",
        "169.254.1.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "fe80::1",
        "ff02::1",
    ],
}
NEEDS["machine"] += ["::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::a9fe:101", "2002:7f00:1::"]
NEEDS["private"] += ["29.19.0.0", "29.19.255.255", "::ffff:29.19.0.1", "64:ff9b::1d13:1", "3000:19::", "3000:0019:0::A"]


def test_each_kind_of_address_needs_its_reach():
    assert {reach: {reach_needed(address) for address in found} for reach, found in NEEDS.items()} == {
        reach: {reach} for reach in NEEDS
    }


@pytest.mark.parametrize(("reach", "address"), [("public", "10.0.0.1"), ("private", "127.0.0.1")])
def test_one_address_out_of_reach_refuses_the_host(reach, address):
    with pytest.raises(Forbidden):
        guard(Target("h.test", 80, reach), ["93.184.215.14", address])
    assert guard(Target("h.test", 80, "machine"), [address]) == [address]


def test_a_name_is_not_looked_up_again_once_it_has_passed():
    answers = [["127.0.0.1"], ["93.184.215.14"]]
    upstream, target = Upstream(lambda host: answers.pop()), Target("h.test", 80)

    async def twice():
        return [await upstream.addresses(target), await upstream.addresses(target)]

    assert asyncio.run(twice()) == [["93.184.215.14"]] * 2


def test_a_name_that_a_resolver_would_cut_short_is_never_forwarded():
    name = "other.test\0.b.test"
    assert Router(Policy(allow_hosts=("*.b.test",)), ()).route(name).kind == "sinkhole"
    assert Router(Policy(network="open"), ()).route(name).kind == "refuse"


def test_only_an_exact_mention_names_a_host():
    router = Router(Policy(allow_hosts=("A.test.", "*.b.test", "2001:DB8:0::1", "bücher.test")), ())
    routes = [router.route(host) for host in ("a.test", "x.b.test", "2001:db8::1", "xn--bcher-kva.test", "b.test")]
    assert [(route.kind, route.named) for route in routes] == [
        ("forward", True),
        ("forward", False),
        ("forward", True),
        ("forward", True),
        ("sinkhole", False),
    ]


def test_only_this_machine_is_reached_without_the_hosts_proxy(monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", "near.test")
    assert not any(map(proxy_for, ("localhost", "127.0.0.2", "::1", "near.test")))
    assert proxy_for("127.far.test") == "http://proxy.test:3128"
