import struct

from hypothesis import given, settings
from hypothesis import strategies as st

from bellglass.gateway.packets import build_packet, echo_reply, logged_packets, parse_packet, udp_packet

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
ports = st.integers(0, 65535)


@quick
@given(st.sampled_from([("203.0.113.1", "198.18.0.2"), ("2001:db8::1", "fd00::2")]), ports, ports, st.binary())
def test_a_datagram_reads_back_with_a_checksum_that_adds_up(hosts, first, second, data):
    wire = build_packet(udp_packet((hosts[0], first), (hosts[1], second), data))
    packet = parse_packet(wire)
    assert (packet.source, packet.destination, packet.ports, packet.content[8:]) == (*hosts, (first, second), data)
    summed = wire[8 if ":" in hosts[0] else 12 :] + bytes(len(data) % 2)
    assert (sum(struct.unpack(f"!{len(summed) // 2}H", summed)) + 17 + len(packet.content)) % 0xFFFF == 0


@quick
@given(st.lists(st.binary(max_size=30), max_size=4))
def test_packets_come_out_of_log_messages(packets):
    def message(packet):
        body = bytes(4) + struct.pack("=HH", 20, 3) + struct.pack("!QQ", 5, 500_000)
        body += struct.pack("=HH", 4 + len(packet), 9) + packet + bytes(-len(packet) % 4)
        return struct.pack("=IHHII", 16 + len(body), 0x400, 0, 0, 0) + body

    assert list(logged_packets(b"".join(map(message, packets)))) == [(5.5, packet) for packet in packets]


@quick
@given(st.sampled_from([b"", b"\x45", b"\x4f", b"\x60", b"\x40\0\0\0\0\4"]), st.binary(max_size=80))
def test_any_bytes_parse_to_parts_of_themselves(start, rest):
    data = start + rest
    assert all(packet in data for _, packet in logged_packets(data))
    if packet := parse_packet(data):
        assert data.endswith(packet.content)
        assert echo_reply(packet) is None or packet.protocol in (1, 58)
