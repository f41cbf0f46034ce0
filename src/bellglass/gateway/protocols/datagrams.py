"""UDP, and the packets that no socket takes: pings, other protocols, and connections that the kernel refused."""

import asyncio
import socket
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from bellglass.capture.addresses import RESOLVER, endpoint
from bellglass.capture.traffic.packets import ICMP, ICMP6, TCP, UDP, Packet, echo_reply, udp_packet
from bellglass.gateway.intake import Address, Arrival, Intake
from bellglass.gateway.journal import Journal
from bellglass.gateway.protocols.dns import Names
from bellglass.gateway.routing import OWN_RESOLVER, REFUSE, Route, Router
from bellglass.record.event import Outcome

MOST_FLOWS = 128
MOST_WAITING = 256
_QUIC = 443


@dataclass
class _Flow:
    number: int
    inode: int
    host: str
    route: Route
    outcome: Outcome
    relay: socket.socket | None = None


class Datagrams:
    def __init__(
        self, intake: Intake, journal: Journal, router: Router, names: Names, resolver: Callable[[str], list[str]]
    ) -> None:
        self._intake, self._journal, self._router = intake, journal, router
        self._names, self._resolver = names, resolver
        self._flows: OrderedDict[tuple[Address, Address], _Flow] = OrderedDict()
        self._waiting: dict[tuple[Address, Address], list[Arrival]] = {}
        self.dialling: set[asyncio.Task[None]] = set()

    def receive(self, arrival: Arrival) -> None:
        if arrival.stray:
            return self._receive_stray(arrival, arrival.stray)
        ends = (arrival.source, arrival.destination)
        if ends in self._waiting:
            if len(self._waiting[ends]) < MOST_WAITING:
                return self._waiting[ends].append(arrival)
            return self._journal.gaps.add("traffic-lost", "packets came faster than the gateway could record them")
        flow = self._flows.get(ends)
        if flow is None or arrival.inode not in (0, flow.inode):
            host, port = self._names.host_at(arrival.destination[0]), arrival.destination[1]
            route = OWN_RESOLVER if arrival.destination == (RESOLVER, 53) else self._router.route(host)
            # QUIC cannot be read, and a client that gets no answer to it falls back on TCP.
            if port != 53 and (route.kind in ("service", "door") or (route.kind == "forward" and port == _QUIC)):
                route = Route("refuse", route.flags)
            flow = _Flow(self._journal.new_flow(), arrival.inode, host, route, route.outcome)
            if route.kind == "forward" and port != 53:
                if len(self._waiting) < MOST_FLOWS:
                    self._waiting[ends] = [arrival]
                    task = asyncio.create_task(self._dial(flow, arrival))
                    self.dialling.add(task)
                    return task.add_done_callback(self.dialling.discard)
                flow.outcome = "failed"
            self._open(flow, arrival)
        return self._deliver(flow, arrival)

    def forget(self) -> None:
        """End every flow, as the processes behind them are gone."""
        while self._flows:
            self._close(self._flows.popitem()[1])

    async def _dial(self, flow: _Flow, first: Arrival) -> None:
        from bellglass.gateway.protocols.link import failure
        from bellglass.gateway.upstream.connect import Target, Upstream

        flow.outcome = "failed"
        try:
            target = Target(flow.host, first.destination[1], "any" if flow.route.named else "public")
            address = (await Upstream(self._resolver).addresses(target))[0]
            flow.relay = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
            flow.relay.setblocking(False)
            flow.relay.connect((address, target.port))
            asyncio.get_running_loop().add_reader(flow.relay, self._pass_back, flow.relay, first)
            flow.outcome = "succeeded"
        except OSError as error:
            flow.outcome = failure(error)[0]
        finally:
            self._open(flow, first)
            for arrival in self._waiting.pop((first.source, first.destination)):
                self._deliver(flow, arrival)

    def _pass_back(self, relay: socket.socket, first: Arrival) -> None:
        with suppress(OSError):
            self._intake.send(udp_packet(first.destination, first.source, relay.recv(1 << 16)))

    def _open(self, flow: _Flow, arrival: Arrival) -> None:
        ends = (arrival.source, arrival.destination)
        if ends in self._flows:
            self._close(self._flows.pop(ends))
        self._flows[ends] = flow
        if len(self._flows) > MOST_FLOWS:
            self._close(self._flows.popitem(last=False)[1])
        self._announce(flow, arrival, "udp")

    def _close(self, flow: _Flow) -> None:
        if flow.relay:
            asyncio.get_running_loop().remove_reader(flow.relay)
            flow.relay.close()

    def _announce(self, flow: _Flow, arrival: Arrival, *flags: str) -> None:
        self._journal.write(
            *(flow.number, arrival.time, "connect", endpoint(flow.host, arrival.destination[1]), flow.outcome),
            flags=flags + flow.route.flags,
            contained=flow.route.contained,
            detail={"address": arrival.destination[0]},
            destination=endpoint(*arrival.destination),
            inode=arrival.inode,
        )

    def _deliver(self, flow: _Flow, arrival: Arrival) -> None:
        self._flows.move_to_end((arrival.source, arrival.destination))
        if arrival.destination[1] == 53:
            if reply := self._names.answer(flow.number, arrival.time, arrival.datagram):
                return self._intake.send(udp_packet(arrival.destination, arrival.source, reply))
            if not flow.route.contained:
                flow = _Flow(flow.number, flow.inode, flow.host, flow.route, "denied")
        self._record(flow, arrival, arrival.datagram, "udp")
        if flow.relay and flow.outcome == "succeeded" and not self._journal.stopped:
            with suppress(OSError):
                flow.relay.send(arrival.datagram)
        return None

    def _record(self, flow: _Flow, arrival: Arrival, data: bytes, *flags: str, **detail: int) -> None:
        self._journal.write(
            *(flow.number, arrival.time, "send", endpoint(flow.host, arrival.destination[1]), flow.outcome),
            flags=flags + flow.route.flags,
            contained=flow.route.contained,
            payload=self._journal.keep(data),
            detail={"bytes": len(data), **detail},
        )

    def _receive_stray(self, arrival: Arrival, packet: Packet) -> None:
        """Record a packet that is never forwarded. The sinkhole answers a ping."""
        host = self._names.host_at(packet.destination)
        route = self._router.route(host)
        if packet.protocol == TCP:
            route = REFUSE
        elif not route.contained:
            route = Route("refuse", route.flags)
        flow = _Flow(self._journal.new_flow(), 0, host, route, route.outcome)
        if packet.protocol == TCP:
            self._announce(flow, arrival)
            if data := packet.content[max(int.from_bytes(packet.content[12:13]) >> 4, 5) * 4 :]:
                self._record(flow, arrival, data)
            return
        # A ping is sent on a datagram socket, so its system call is recorded as UDP's are.
        flags = ("udp", "icmp") if packet.protocol in (ICMP, ICMP6) else ("udp",)
        self._announce(flow, arrival, *flags)
        data = packet.content[8:] if packet.protocol == UDP else packet.content
        self._record(flow, arrival, data, *flags, protocol=packet.protocol)
        if route.contained and (reply := echo_reply(packet)):
            self._intake.send(reply)
