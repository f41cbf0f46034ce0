"""IP packets, as a packet socket gives them and as a pcap file holds them."""

import socket
import struct

from msgspec import Struct

Address = tuple[str, int]

ICMP, TCP, UDP, ICMP6 = 1, 6, 17, 58

PCAP_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, 101)
"""Link type 101 is IP with no link layer."""


class Packet(Struct, frozen=True):
    source: str
    destination: str
    protocol: int
    content: bytes
    """All that follows the IP header."""

    @property
    def ends(self) -> tuple[Address, Address]:
        """Return where it is from and for. The ports are 0 if it has none."""
        ports = self.content if self.protocol in (TCP, UDP) and len(self.content) >= 4 else b""
        return (self.source, int.from_bytes(ports[:2])), (self.destination, int.from_bytes(ports[2:4]))


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def pcap_record(time: float, packet: memoryview, kept: int) -> bytes:
    """It states the packet's true length beside that of the part which is kept."""
    seconds, microseconds = divmod(int(time * 1e6), 1_000_000)
    return struct.pack("<IIII", seconds, microseconds, kept, len(packet)) + packet[:kept]


def direction(source: Address, destination: Address) -> bytes:
    """Name one way of a TCP connection, as `tcp_headers` does."""
    family = family_of(source[0])
    addresses = socket.inet_pton(family, source[0]) + socket.inet_pton(family, destination[0])
    return addresses + struct.pack("!HH", source[1], destination[1])


def tcp_headers(packet: memoryview) -> tuple[bytes, int]:
    """Return a packet's `direction`, and where its data starts. What is not TCP has no direction."""
    if len(packet) >= 40 and packet[0] == 0x45 and packet[9] == TCP:
        return bytes(packet[12:24]), 20 + (packet[32] >> 4) * 4
    if len(packet) >= 60 and packet[0] >> 4 == 6 and packet[6] == TCP:
        return bytes(packet[8:44]), 40 + (packet[52] >> 4) * 4
    return b"", len(packet)


def parse_packet(data: bytes) -> Packet | None:
    if len(data) >= 20 and data[0] >> 4 == 4:
        return Packet(socket.inet_ntoa(data[12:16]), socket.inet_ntoa(data[16:20]), data[9], data[(data[0] & 15) * 4 :])
    if len(data) >= 40 and data[0] >> 4 == 6:
        source, destination = (socket.inet_ntop(socket.AF_INET6, data[at : at + 16]) for at in (8, 24))
        return Packet(source, destination, data[6], data[40:])
    return None


def build_packet(packet: Packet) -> bytes:
    """Serialise a TCP, UDP or ICMP packet, filling in its checksum. The kernel fills in that of an IPv4 header."""
    size, family = len(packet.content), family_of(packet.source)
    addresses = socket.inet_pton(family, packet.source) + socket.inet_pton(family, packet.destination)
    at = {TCP: 16, UDP: 6}.get(packet.protocol, 2)
    before, after = packet.content[:at], packet.content[at + 2 :]
    pseudo_header = b"" if packet.protocol == ICMP else addresses + struct.pack("!HH", packet.protocol, size)
    # The ones' complement sum of 16-bit words is the whole number modulo 65535.
    checksum = 0xFFFF - int.from_bytes(pseudo_header + before + after + bytes(size % 2)) % 0xFFFF
    if family == socket.AF_INET6:
        header = struct.pack("!IHBB", 6 << 28, size, packet.protocol, 64)
    else:
        header = struct.pack("!BxH4xBB2x", 0x45, 20 + size, 64, packet.protocol)
    return header + addresses + before + checksum.to_bytes(2) + after


def udp_packet(source: Address, destination: Address, data: bytes) -> Packet:
    header = struct.pack("!HHH2x", source[1], destination[1], 8 + len(data))
    return Packet(source[0], destination[0], UDP, header + data)


def echo_reply(packet: Packet) -> Packet | None:
    """Answer a ping. Anything else has no answer."""
    kind = {(ICMP, b"\x08"): b"\x00", (ICMP6, b"\x80"): b"\x81"}.get((packet.protocol, packet.content[:1]))
    if kind is None or len(packet.content) < 8:
        return None
    return Packet(packet.destination, packet.source, packet.protocol, kind + packet.content[1:])
