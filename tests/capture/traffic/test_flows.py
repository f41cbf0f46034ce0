import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bellglass.capture.context import Context
from bellglass.capture.traffic import flows
from bellglass.capture.traffic.flowlog import FlowLine
from bellglass.capture.traffic.flows import merge_traffic
from bellglass.record import codec
from tests.records import event

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def call(time, pid, inode=0, resource="198.19.0.1:443", outcome="unknown", error="EINPROGRESS", **fields):
    detail = {"inode": inode} if inode else None
    return event("connect", resource, outcome, pid=pid, time=time, error=error, detail=detail, **fields)


def line(time, flow, action, resource, step=0, outcome="succeeded", **fields):
    return codec.dumps(FlowLine(step, flow, 100 + time, action, resource, outcome, **fields)) + b"\n"


def flow(time, number, inode=0, **fields):
    """A connection, and a request on it that is named after it."""
    opened = line(time, number, "connect", "a.test:443", destination="198.19.0.1:443", inode=inode, **fields)
    return [opened, line(time + 0.001, number, "request", str(number))]


def merge(events, lines, **context):
    return list(merge_traffic(events, lines, Context(origin=100, **context)))


def senders(events):
    return {e.resource: e.pid for e in events if e.action == "request"}


def test_a_connect_takes_the_name_and_the_outcome_that_the_gateway_saw():
    connect, request = merge([call(1, 7, 55, syscall="connect")], flow(2, 1, 55, contained=True, flags=("opaque",)))
    assert (connect.resource, connect.outcome, connect.error, connect.time) == ("a.test:443", "succeeded", "", 1)
    assert (connect.syscall, connect.contained, connect.flags) == ("connect", True, ("opaque",))
    assert (request.pid, request.program, request.time, request.syscall) == (7, "/usr/bin/bash", 2.001, "")


def test_inodes_outrank_order_and_order_serves_the_rest():
    calls = [call(1, 7, 70), call(1.1, 8, 80), call(1.2, 9, 90)]
    assert senders(merge(calls, flow(2, 1) + flow(2.1, 2, 70) + flow(2.2, 3))) == {"1": 8, "2": 7, "3": 9}


def test_a_call_that_sent_nothing_takes_no_flow():
    merged = merge([call(1, 7, outcome="failed", error="ENETUNREACH"), call(2, 8)], flow(3, 1))
    assert (merged[0].outcome, senders(merged)) == ("failed", {"1": 8})


def test_traffic_never_precedes_its_connect_when_a_guests_clock_is_ahead():
    assert [(e.action, e.pid) for e in merge([call(5, 7)], flow(1, 1))] == [("connect", 7), ("request", 7)]


def test_traffic_with_no_call_is_kept_and_so_is_a_call_with_no_traffic():
    assert [(e.action, e.pid) for e in merge([], flow(1, 1))] == [("connect", 0), ("request", 0)]
    assert merge([call(1, 7)], []) == [call(1, 7)]


def test_every_datagram_of_a_socket_is_settled():
    sent = [call(time, 7, 70, outcome="succeeded", error="", flags=("udp",)) for time in (1, 2)]
    merged = merge(sent, flow(1.5, 1, 70, flags=("udp",), outcome="denied")[:1])
    assert [(e.resource, e.outcome) for e in merged] == [("a.test:443", "denied")] * 2


def test_a_route_probe_is_named_by_the_lookup_before_it():
    lookup = line(0.5, 1, "resolve", "A.test", flags=("allowed",), detail={"address": "198.19.0.1"})
    udp = {"outcome": "succeeded", "error": "", "flags": ("udp",), "syscall": "connect"}
    probes = merge([call(1, 7, 70, **udp), call(1, 7, 70, "[2001:2::1]:443", **udp)], [lookup])[1:]
    assert [(e.resource, e.flags) for e in probes] == [("a.test:443", ("udp", "gateway"))] * 2


@pytest.mark.parametrize(
    ("calls", "queries"),
    [
        ({1: 7, 1.01: 7, 2: 8, 2.01: 8, 3: 9, 3.01: 9}, (1.002, 2.002, 3.002)),  # Two datagrams for each lookup.
        ({1: 7, 1.01: 7, 2: 8, 2.01: 8, 3: 9, 3.01: 9}, (0.999, 1.999, 2.999)),  # Stamped as they return.
        ({0.5: 6, 1: 7, 2: 8, 2.5: 6, 3: 9}, (1.1, 2.1, 3.1)),  # Sockets that never sent.
        ({1: 7, 1.1: 8, 1.2: 9}, (2, 2.1, 2.2)),  # A gateway that is behind.
    ],
)
def test_without_inodes_a_lookup_goes_to_the_call_beside_it(calls, queries):
    resolver = "198.18.0.1:53"
    sent = [call(time, pid, 0, resolver, "succeeded", "", flags=("udp",)) for time, pid in calls.items()]
    lines = []
    for number, time in enumerate(queries):
        lines.append(line(time, number, "connect", resolver, destination=resolver, flags=("udp", "gateway")))
        lines.append(line(time, number, "resolve", f"{number}.test"))
    assert [e.pid for e in merge(sent, lines) if e.action == "resolve"] == [7, 8, 9]


def test_the_subjects_own_addresses_are_local():
    own = ["127.0.0.9:80", "[::1]:80", "[::ffff:127.0.0.1]:80", "0.0.0.0:80", "198.18.0.2:80"]
    merged = merge([call(1, 7, resource=resource) for resource in [*own, "unix:/tmp/127.0.0.1:80"]], [])
    assert [e.flags for e in merged] == [("local",)] * 5 + [()]


def test_other_steps_are_skipped_and_a_damaged_line_is_a_gap():
    context = Context(origin=100, step=1)
    lines = [line(1, 1, "send", "other", step=10), line(1, 2, "send", "ours", step=1), b'{"step":1,"flow":3,"ti']
    assert [(e.resource, e.step) for e in merge_traffic([], lines, context)] == [("ours", 1)]
    assert [gap.kind for gap in context.gaps.all()] == ["traffic"]


def test_a_flood_is_read_through_windows(monkeypatch):
    monkeypatch.setattr(flows, "EVENTS_AHEAD", 10)
    monkeypatch.setattr(flows, "LINE_BYTES_AHEAD", 2000)
    numbers = iter(range(1, 1001))
    lines = (each for n in numbers for each in flow(n + 0.1, n, n))
    merged = merge_traffic((call(n, n, n) for n in range(1, 1001)), lines, Context(origin=100))
    assert [next(merged).pid for _ in range(1000)] == [n for n in range(1, 501) for _ in "12"]
    assert next(numbers) < 520


@quick
@given(st.lists(st.tuples(st.floats(0, 9), st.floats(0, 9)), max_size=20), st.randoms(use_true_random=False))
def test_each_request_goes_to_its_sockets_process_in_any_order(times, random):
    calls = sorted((call(made, n, n) for n, (made, _) in enumerate(times, 1)), key=lambda e: e.time)
    groups = [flow(seen, n, n) for n, (_, seen) in enumerate(times, 1)]
    random.shuffle(groups)
    merged = merge(calls, [each for group in groups for each in group])
    assert senders(merged) == {str(n): n for n in range(1, len(times) + 1)}
    assert len(merged) == 2 * len(times)
    assert [e.time for e in merged] == sorted(e.time for e in merged)


@quick
@given(
    st.lists(st.binary(max_size=40) | st.sampled_from(flow(1, 1, 5)).map(lambda raw: raw[: len(raw) // 2])), st.text()
)
def test_no_log_loses_a_system_call(lines, resource):
    assert [e.pid for e in merge([call(1, 7, resource=resource)], lines)] == [7]
