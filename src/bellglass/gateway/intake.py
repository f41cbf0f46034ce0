"""Taking connections, datagrams and packets from the sockets that `sandbox/outer/wiring.py` made."""

import array
import errno
import select
import socket
import struct
import time
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from msgspec import Struct

from bellglass.capture.addresses import LOOPBACK, RESOLVER, stand_in_number
from bellglass.gateway.fragments import Fragments
from bellglass.gateway.handshake import Syn, establish, parse_refusal, parse_syn, refusal
from bellglass.gateway.journal import Journal
from bellglass.gateway.packets import TCP, UDP, Address, Packet, build_packet, family_of, parse_packet

_BATCH = 64
_LARGEST_PACKET = 1 << 17
_REMEMBERED_SYNS = 4096
_INIT_PATIENCE_SECONDS = 30
_UNUSABLE_ENDS = (errno.EADDRNOTAVAIL, errno.EINVAL, errno.ENETUNREACH)
"""Ends that are in use already, or that TCP cannot have."""
_SO_MEMINFO, _MEMINFO_DROPS = 55, 8
_SOCK_DIAG_BY_FAMILY = 20


class Arrival(Struct, frozen=True):
    """A connection, a datagram, or a packet that goes no further."""

    time: float
    source: Address
    destination: Address
    inode: int = 0
    connection: socket.socket | None = None
    datagram: bytes = b""
    stray: Packet | None = None


class Intake:
    """Never waits for the subject, and needs no event loop, so that the first arrivals are noted before one loads."""

    def __init__(self, sockets: Mapping[str, socket.socket], journal: Journal) -> None:
        self._sockets = sockets
        self._journal = journal
        names = ["syns", "datagrams", *["packets"] * journal.keep_content]
        self._watched = {name: sockets[name] for name in names if name in sockets}
        self._fragments = Fragments(journal.lost_packets)
        self._unconnected: dict[int, list[socket.socket]] = {socket.AF_INET: [], socket.AF_INET6: []}
        self._answers: OrderedDict[tuple[Address, Address, int], Packet] = OrderedDict()
        self._dropped: dict[str, int] = {}
        self._names_only = False
        self._question = 0
        self._buffer = memoryview(bytearray(_LARGEST_PACKET))
        for name, each in sockets.items():
            each.settimeout(_INIT_PATIENCE_SECONDS if name == "init" else 0)

    def watched(self) -> Mapping[str, socket.socket]:
        """Return the sockets to wait on."""
        return self._watched

    def connects(self, name: str) -> bool:
        """Tell whether taking from a socket makes connections."""
        return name == "syns" or name in LOOPBACK

    def pending(self) -> bool:
        waiting = select.poll()
        for each in self._watched.values():
            waiting.register(each, select.POLLIN)
        return bool(waiting.poll(0))

    def refuse_addresses(self) -> None:
        """Refuse connections to bare addresses at once, so that the subject's `connect` itself fails."""
        self._names_only = True

    def open_loopback(self, addresses: Iterable[str]) -> None:
        """Start taking the connections to these loopback addresses that no server of the subject takes."""
        for address in addresses:
            [self._watched[address]] = self._ask_init(f"loopback {address}")
            self._watched[address].setblocking(False)

    def take(self, name: str, most: int = _BATCH) -> list[Arrival]:
        source = self._watched[name]
        arrivals: list[Arrival] = []
        for _ in range(most):
            try:
                size, stamps, _, _ = source.recvmsg_into([self._buffer], 64)
            except BlockingIOError:
                break
            if name == "packets":
                seconds, microseconds = struct.unpack("ll", stamps[0][2])
                self._journal.keep_packet(seconds + microseconds / 1e6, self._buffer[:size])
            elif (packet := parse_packet(data := bytes(self._buffer[:size]))) is None:
                self._journal.gaps.add("traffic-unparsed", "a packet could not be parsed")
            elif arrival := self._receive(data, packet) if name == "datagrams" else self._accept(name, packet):
                arrivals.append(arrival)
        return arrivals

    def send(self, packet: Packet) -> None:
        """Send a packet into the sandbox. As on any network, it may be lost."""
        with suppress(OSError, struct.error, KeyError):
            raw = self._sockets["raw6" if ":" in packet.source else "raw4"]
            raw.sendto(build_packet(packet), (packet.destination, 0))

    def count_losses(self) -> None:
        """Report what the kernel dropped because the subject sent faster than the gateway read."""
        self._fragments.give_up()
        for name, source in self._watched.items():
            counters = source.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 4 * (_MEMINFO_DROPS + 1))
            total = struct.unpack_from("=I", counters, 4 * _MEMINFO_DROPS)[0]
            lost, self._dropped[name] = total - self._dropped.get(name, 0), total
            if name == "packets":
                self._journal.captures.packets_missed += lost
            elif lost:
                self._journal.lost_packets(lost)

    def close(self) -> None:
        """Close the sockets that were asked for here."""
        for name in self._watched.keys() - self._sockets.keys():
            self._watched[name].close()
        for spare in self._unconnected.values():
            while spare:
                spare.pop().close()

    def _ask_init(self, request: str) -> list[socket.socket]:
        """A socket belongs to the network namespace of the process that made it, and only init is in there."""
        self._sockets["init"].send(request.encode())
        said, passed, _, _ = self._sockets["init"].recvmsg(1024, 1024, socket.MSG_CMSG_CLOEXEC)
        if not passed:
            raise OSError(f"init made no socket: {said.decode(errors='replace')}")
        return [socket.socket(fileno=fd) for fd in array.array("i", passed[0][2])]

    def _accept(self, name: str, packet: Packet) -> Arrival | None:
        syn = parse_syn(packet) if name == "syns" else parse_refusal(packet)
        if syn is None:
            return _stray(packet) if name == "syns" else None
        key = syn.source, syn.destination, syn.sequence
        if key in self._answers:  # It was sent again while it waited.
            self.send(self._answers[key])
            return None
        at, inode = time.time(), self._inode(TCP, syn.source, syn.destination)
        connection, self._answers[key] = self._answer(syn)
        self.send(self._answers[key])
        if len(self._answers) > _REMEMBERED_SYNS:
            self._answers.popitem(last=False)
        return Arrival(at, syn.source, syn.destination, inode, connection, stray=None if connection else packet)

    def _answer(self, syn: Syn) -> tuple[socket.socket | None, Packet]:
        host = syn.destination[0]
        if self._names_only and (stand_in_number(host) or -1) < 0 and syn.destination != (RESOLVER, 53):
            return None, refusal(syn)
        spare = self._unconnected[family_of(host)]
        try:
            spare += [] if spare else self._ask_init(f"tcp {family_of(host):d}")
            answer = establish(spare[-1], syn)
        except OSError as error:
            if spare:
                spare.pop().close()
            if error.errno not in _UNUSABLE_ENDS:
                self._journal.crashed(error)
            return None, refusal(syn)
        return spare.pop(), answer

    def _receive(self, data: bytes, part: Packet) -> Arrival | None:
        packet = self._fragments.add(data, part)
        if packet is None:
            return None
        if packet.protocol != UDP or len(packet.content) < 8 or _is_multicast(packet.destination):
            return _stray(packet)
        source, destination = packet.ends
        # For UDP the kernel reads the two ends the other way round.
        inode = self._inode(UDP, destination, source)
        return Arrival(time.time(), source, destination, inode, datagram=packet.content[8:])

    def _inode(self, protocol: int, near: Address, far: Address) -> int:
        """Ask the kernel for the inode of the subject's socket (`man 7 sock_diag`). 0 if it is closed or a guest's."""
        family = family_of(near[0])
        self._question += 1
        try:
            hosts = (socket.inet_pton(family, host) for host, _ in (near, far))
            ends = struct.pack("!HH16s16s", near[1], far[1], *hosts)
            question = struct.pack("=BBxxi", family, protocol, -1) + ends + struct.pack("=Iq", 0, -1)
            header = struct.pack("=IHHII", 16 + len(question), _SOCK_DIAG_BY_FAMILY, 1, self._question, 0)
            self._sockets["owners"].send(header + question)
            answer = self._sockets["owners"].recv(4096)
        except OSError:
            return 0
        kind, _, number = struct.unpack_from("=HHI", answer, 4)
        found = kind == _SOCK_DIAG_BY_FAMILY and number == self._question
        return int(struct.unpack_from("=I", answer, 16 + 68)[0]) if found else 0


def _stray(packet: Packet) -> Arrival:
    return Arrival(time.time(), *packet.ends, stray=packet)


def _is_multicast(address: str) -> bool:
    """Broadcasts and the reserved block count too."""
    family = family_of(address)
    return socket.inet_pton(family, address)[0] >= (0xFF if family == socket.AF_INET6 else 224)
