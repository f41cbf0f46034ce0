"""Taking connections, datagrams and packets from the sockets that `sandbox/outer/wiring.py` made."""

import errno
import select
import socket
import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from msgspec import Struct

from bellglass.gateway.journal import Journal
from bellglass.gateway.packets import TCP, UDP, Packet, build_packet, family_of, logged_packets, parse_packet

Address = tuple[str, int]

LISTENERS = ("named", "direct", "loopback")
_BATCH = 64
_SO_MEMINFO, _MEMINFO_DROPS = 55, 8
_SOCK_DIAG_BY_FAMILY = 20


class Arrival(Struct, frozen=True):
    """A connection, a datagram, or a packet that no socket took."""

    time: float
    source: Address
    destination: Address
    inode: int = 0
    connection: socket.socket | None = None
    datagram: bytes = b""
    stray: Packet | None = None


class Intake:
    """Never blocks, and needs no event loop, so that the first arrivals are noted before one is loaded."""

    def __init__(self, sockets: Mapping[str, socket.socket], journal: Journal) -> None:
        self._sockets = sockets
        self._journal = journal
        self._dropped: dict[str, int] = {}
        self._deaf = {"loopback4", "loopback6"}
        self._question = 0
        if not journal.keep_content:
            self._deaf.add("packets")
        for each in sockets.values():
            each.setblocking(False)

    def watched(self) -> dict[str, socket.socket]:
        """Return the sockets to wait on."""
        kinds = (*LISTENERS, "udp", "strays", "packets")
        return {name: each for name, each in self._sockets.items() if name.startswith(kinds) and name not in self._deaf}

    def pending(self) -> bool:
        waiting = select.poll()
        for each in self.watched().values():
            waiting.register(each, select.POLLIN)
        return bool(waiting.poll(0))

    def refuse_addresses(self) -> None:
        """Stop listening for bare addresses, so that the subject's `connect` itself fails."""
        for name in {"direct4", "direct6"} & self._sockets.keys():
            self._sockets[name].shutdown(socket.SHUT_RD)
            self._deaf.add(name)

    def open_loopback(self, addresses: Iterable[str]) -> None:
        """Start listening for connections to these loopback addresses that no server of the subject takes."""
        for name in {"loopback6" if ":" in address else "loopback4" for address in addresses} & self._sockets.keys():
            self._sockets[name].listen(socket.SOMAXCONN)
            self._deaf.remove(name)

    def take(self, name: str, most: int = _BATCH) -> list[Arrival]:
        source = self._sockets[name]
        arrivals: list[Arrival] = []
        for _ in range(most):
            try:
                if name.startswith("udp"):
                    arrivals.append(self._receive(source))
                elif name in ("packets", "strays"):
                    arrivals += self._read_log(name)
                else:
                    arrivals.append(self._accept(source))
            except BlockingIOError:
                break
            except OSError as error:
                if error.errno not in (errno.ENOBUFS, errno.ECONNABORTED):  # `count_losses` reports an overflow.
                    raise
        return arrivals

    def send(self, packet: Packet) -> None:
        """Send a packet into the sandbox. As on any network, it may be lost."""
        with suppress(OSError, struct.error):
            raw = self._sockets["raw6" if ":" in packet.source else "raw4"]
            raw.sendto(build_packet(packet), (packet.destination, 0))

    def count_losses(self) -> None:
        """Report what the kernel dropped because the subject sent faster than the gateway read."""
        for name in {"udp4", "udp6", "strays", "packets"} & self.watched().keys():
            counters = self._sockets[name].getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 4 * (_MEMINFO_DROPS + 1))
            total = struct.unpack_from("=I", counters, 4 * _MEMINFO_DROPS)[0]
            lost, self._dropped[name] = total - self._dropped.get(name, 0), total
            if name == "packets":
                self._journal.packets_missed += lost
            elif lost:
                self._journal.lost_packets(lost)

    def _accept(self, listener: socket.socket) -> Arrival:
        connection, peer = listener.accept()
        source, destination = peer[:2], connection.getsockname()[:2]
        return Arrival(time.time(), source, destination, self._inode(TCP, source, destination), connection)

    def _receive(self, udp: socket.socket) -> Arrival:
        data, [(_, _, address)], _, peer = udp.recvmsg(1 << 16, 64)
        host = socket.inet_ntop(udp.family, address[4:8] if udp.family == socket.AF_INET else address[8:24])
        source, destination = peer[:2], (host, int.from_bytes(address[2:4]))
        # For UDP the kernel reads the two ends the other way round.
        return Arrival(time.time(), source, destination, self._inode(UDP, destination, source), datagram=data)

    def _read_log(self, name: str) -> Iterator[Arrival]:
        for stamp, data in logged_packets(self._sockets[name].recv(1 << 17)):
            at = stamp or time.time()
            if name == "packets":
                self._journal.keep_packet(at, data)
            elif packet := parse_packet(data):
                near, far = packet.ports or (0, 0)
                yield Arrival(at, (packet.source, near), (packet.destination, far), stray=packet)
            else:
                self._journal.gaps.add("traffic-unparsed", "a packet could not be parsed")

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
