"""Joining the gateway's log of traffic with the system calls that caused it.

The gateway knows names, content and outcomes, and the recorder knows processes. Both sides are read through windows, so
memory is bounded.
"""

import heapq
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar

from msgspec.structs import replace

from bellglass import hosts
from bellglass.capture.addresses import LOOPBACK, RESOLVER, is_own, stand_in_number
from bellglass.capture.context import Context
from bellglass.capture.traffic.flowlog import FlowLine
from bellglass.capture.traffic.pairing import Destination, Half, Unpaired, is_spare
from bellglass.record import codec
from bellglass.record.event import Event

EVENTS_AHEAD = 4096
LINE_BYTES_AHEAD = 4 << 20
REMEMBERED = 1 << 16

K = TypeVar("K")
V = TypeVar("V")


def merge_traffic(events: Iterable[Event], flow_lines: Iterable[bytes], context: Context) -> Iterator[Event]:
    """Yield a step's events with its traffic merged in by time. Lines of other steps are skipped."""
    return _Merge(iter(events), _parse(flow_lines, context), context).run()


def _parse(lines: Iterable[bytes], context: Context) -> Iterator[tuple[FlowLine, int]]:
    start = b'{"step":'
    ours = b"%b%d," % (start, context.step)
    for raw in lines:
        if not raw.strip() or (raw.startswith(start) and not raw.startswith(ours) and raw.rstrip().endswith(b"}")):
            continue
        try:
            line: FlowLine = codec.loads(raw, FlowLine)
        except ValueError:
            context.gaps.add("traffic", "a line of the gateway's log is damaged")
            continue
        if line.step == context.step:
            yield line, len(raw)


class _Recent(Generic[K, V]):
    """A mapping that forgets what was used longest ago."""

    def __init__(self) -> None:
        self._items: OrderedDict[K, V] = OrderedDict()

    def get(self, key: K) -> V | None:
        if key in self._items:
            self._items.move_to_end(key)
        return self._items.get(key)

    def put(self, key: K, value: V) -> None:
        self._items[key] = value
        if len(self._items) > REMEMBERED:
            self._items.popitem(last=False)


class _Merge:
    def __init__(self, events: Iterator[Event], lines: Iterator[tuple[FlowLine, int]], context: Context) -> None:
        self._events, self._lines, self._step, self._origin = events, lines, context.step, context.origin
        self._ahead: deque[tuple[Event, Half | None]] = deque()
        self._heap: list[tuple[float, int, int, FlowLine, Half | None]] = []
        self._bytes_ahead = self._lines_read = 0
        self._calls, self._flows = Unpaired(), Unpaired()
        self._owners: _Recent[int, tuple[int, str, float]] = _Recent()
        self._names: _Recent[int | None, FlowLine] = _Recent()
        self._udp_lines: _Recent[tuple[Destination, int], FlowLine] = _Recent()
        self._udp_calls: _Recent[tuple[Destination, int], Event] = _Recent()

    def run(self) -> Iterator[Event]:
        self._read_lines()
        while self._heap:
            self._look_ahead()
            if not self._ahead or self._heap[0][0] < self._ahead[0][0].time:
                yield from self._next_line()
                self._read_lines()
            else:
                yield self._next_call()
        # With no line left, there is no need to look ahead.
        while self._ahead:
            yield self._next_call()
        for event in self._events:
            if event.action == "connect":
                self._ahead.append((event, self._see_call(event)))
                event = self._next_call()
            yield event

    def _look_ahead(self) -> None:
        for event in islice(self._events, EVENTS_AHEAD - len(self._ahead)):
            self._ahead.append((event, self._see_call(event) if event.action == "connect" else None))

    def _read_lines(self) -> None:
        while self._bytes_ahead < LINE_BYTES_AHEAD and (item := next(self._lines, None)):
            line, size = item
            if self._origin is None:
                self._origin = line.time
            self._bytes_ahead += size
            self._lines_read += 1
            time = round(line.time - self._origin, 6)
            heapq.heappush(self._heap, (time, self._lines_read, size, line, self._see_line(line, time)))

    def _see_call(self, event: Event) -> Half | None:
        address, port = hosts.split(event.resource)
        udp = "udp" in event.flags
        if port is None or hosts.is_local_socket(event) or (is_own(address) and (udp or address not in LOOPBACK)):
            return None
        inode = (event.detail or {}).get("inode")
        half = Half((udp, hosts.join(address, port)), inode if isinstance(inode, int) else 0, event.time, event)
        if event.outcome in ("failed", "denied") and event.error not in ("ECONNREFUSED", "ECONNRESET", "EINTR"):
            return half  # No packet was sent, so no flow is its own.
        if half.destination[0] and half.inode:
            if self._udp_calls.get((half.destination, half.inode)):
                return half  # One more datagram of a flow that an earlier call began.
            self._udp_calls.put((half.destination, half.inode), event)
        self._calls.add(half)
        if half.inode and (flow := self._flows.first(half.destination, half.inode)):
            self._pair(half, flow)
        return half

    def _see_line(self, line: FlowLine, time: float) -> Half | None:
        if line.action == "resolve" and isinstance(address := line.detail.get("address"), str):
            self._names.put(stand_in_number(address), line)
        if line.action != "connect":
            return None
        half = Half(("udp" in line.flags, line.destination), line.inode, time, line=line)
        self._flows.add(half)
        if half.inode and (call := self._calls.first(half.destination, half.inode)):
            self._pair(call, half)
        return half

    def _pair(self, call: Half, flow: Half) -> None:
        assert call.call and flow.line
        self._calls.remove(call)
        self._flows.remove(flow)
        call.line, flow.call = flow.line, call.call
        self._owners.put(flow.line.flow, (call.call.pid, call.call.program, call.call.time))
        if call.destination[0]:
            self._udp_lines.put((call.destination, call.inode or -call.call.pid), flow.line)

    def _next_call(self) -> Event:
        event, half = self._ahead.popleft()
        if half is None:
            return self._without_flow(event) if event.action == "connect" else event
        single = self._calls.first(half.destination, half.inode) is half
        if single and (flow := self._flow_in_order(half)):
            self._pair(half, flow)
        self._calls.remove(half)
        line = half.line or self._udp_lines.get((half.destination, half.inode or -event.pid))
        if line is None or not (single or half.line or event.outcome == "succeeded"):
            return self._without_flow(event)
        return replace(
            event,
            resource=line.resource,
            outcome=line.outcome,
            error=line.error or (event.error if event.outcome == "failed" and line.outcome == "denied" else ""),
            flags=_union(event.flags, line.flags),
            contained=line.contained,
            detail={**(event.detail or {}), **line.detail},
        )

    def _flow_in_order(self, call: Half) -> Half | None:
        destination, inode = call.destination, 0 if call.inode else None
        flow = self._flows.first(destination, inode)
        if flow and destination[0]:
            calls, flows = self._calls.times(destination, None), self._flows.times(destination, inode)
            return None if is_spare(calls, flows) else flow
        return flow

    def _without_flow(self, event: Event) -> Event:
        """Explain a `connect` of which the gateway saw nothing."""
        address, port = hosts.split(event.resource)
        if is_own(address):
            return replace(event, flags=_union(event.flags, ("local",)))
        if (address, port) == (RESOLVER, 53):
            return replace(event, flags=_union(event.flags, ("gateway",)))
        number = stand_in_number(address)
        lookup = None if number is None else self._names.get(number)
        if lookup is None or port is None:
            return event
        # A resolver sorts its answers by asking for a route to each. That sends nothing, and is part of the lookup.
        sorting = "udp" in event.flags and event.syscall == "connect"
        return replace(
            event,
            resource=hosts.join(hosts.canonical(lookup.resource), port),
            flags=_union(event.flags, ("gateway",) if sorting else lookup.flags),
            contained=lookup.contained,
            detail={**(event.detail or {}), "address": address},
        )

    def _next_line(self) -> Iterator[Event]:
        time, order, size, line, half = heapq.heappop(self._heap)
        if half and not half.call:
            if call := self._calls.first(half.destination, 0 if half.inode else None):
                self._pair(call, half)
            elif earlier := self._udp_calls.get((half.destination, half.inode)):
                half.call = earlier
                self._owners.put(line.flow, (earlier.pid, earlier.program, earlier.time))
            self._flows.remove(half)
        pid, program, connected = self._owners.get(line.flow) or (0, "", time)
        if time < connected:  # A guest's clock runs ahead of ours, but nothing is sent before its connection is made.
            heapq.heappush(self._heap, (connected, order, size, line, half))
            return
        self._bytes_ahead -= size
        if not (half and half.call):
            yield Event(
                *(0, time, pid, program, line.action, line.resource, line.outcome, "", self._step),
                error=line.error,
                flags=line.flags,
                contained=line.contained,
                payload=line.payload,
                detail=line.detail or None,
            )


def _union(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(first + second))
