"""Turning a fresh network namespace into one where every packet arrives at the gateway.

The namespace's keeper loads this file by its path, so it imports nothing from Bellglass. `capture/addresses.py`
repeats the addresses.

Traffic is steered with TPROXY, which rewrites nothing: sockets and captured packets keep their true addresses. Packets
on `lo` pass the prerouting hook just as those from a microVM's tap device do, so one chain serves both. A tap device
needs only an address outside `STAND_INS`, whose route then wins over the default one.
"""

import os
import socket
import struct

RESOLVER = "198.18.0.1"
OWN = "198.18.0.2"
# Careful clients refuse an address that is private or for tests. This block counts as public, and serves no site.
STAND_INS = "29.19.0.0/16"
RESOLVER6 = "fd62:656c:6c00::1"
OWN6 = "fd62:656c:6c00::2"
# Public and unallocated. It is of another kind than `OWN6`, so resolvers put IPv4 first (RFC 6724).
STAND_INS6 = "3000:19::/112"

# Privileged and unassigned, so that no server of the subject wants them.
_NAMED_PORT, _DIRECT_PORT, _LOOPBACK_PORT = 4, 6, 8
_PACKETS_GROUP, _STRAYS_GROUP = 1, 2
_GATEWAY_MARK = 1

_IPV6_RECVORIGDSTADDR, _IPV6_TRANSPARENT, _IP_RECVORIGDSTADDR = 74, 75, 20
_NETLINK_SOCK_DIAG, _NETLINK_NETFILTER = 4, 12
_BUFFER = 8 << 20

# The MTU keeps a whole packet within what one netlink attribute can hold.
_ROUTES = f"""\
link set lo mtu 65000 up
address add {OWN}/32 dev lo
route add local default dev lo src {OWN} table main
"""
_ROUTES6 = f"""\
address add {OWN6}/128 dev lo nodad
route add local ::/0 dev lo table main
"""

_RULES = f"""\
table inet bellglass {{
  chain loopback {{
    socket wildcard <= 1 return
    meta l4proto tcp ip daddr 127.0.0.1 tproxy ip to {RESOLVER}:{_LOOPBACK_PORT} accept
    meta l4proto tcp ip6 daddr ::1 tproxy ip6 to [{RESOLVER6}]:{_LOOPBACK_PORT} accept
  }}
  chain arriving {{
    type filter hook prerouting priority mangle;
    # Nothing listens here unless the user named the host's loopback. The subject's own servers come first.
    iif lo tcp flags & (syn | ack) == syn jump loopback
    iif lo ip daddr 127.0.0.0/8 accept
    iif lo ip6 daddr ::1 accept
    iif lo ip saddr {OWN} ip daddr {OWN} accept
    iif lo ip6 saddr {OWN6} ip6 daddr {OWN6} accept
    log group {_PACKETS_GROUP}
    meta mark {_GATEWAY_MARK} accept
    iif lo ip daddr {OWN} accept
    iif lo ip6 daddr {OWN6} accept

    # What a kernel says unasked: errors, multicast membership and neighbour discovery.
    icmp type destination-unreachable accept
    icmpv6 type 1-4 accept
    icmpv6 type 130-143 accept
    ip daddr 224.0.0.0/3 log group {_STRAYS_GROUP} drop
    ip6 daddr ff00::/8 log group {_STRAYS_GROUP} drop

    meta l4proto udp tproxy ip to {RESOLVER}:{_NAMED_PORT} accept
    meta l4proto udp tproxy ip6 to [{RESOLVER6}]:{_NAMED_PORT} accept
    meta l4proto tcp ip daddr {STAND_INS} tproxy ip to {RESOLVER}:{_NAMED_PORT} accept
    meta l4proto tcp ip6 daddr {STAND_INS6} tproxy ip6 to [{RESOLVER6}]:{_NAMED_PORT} accept
    tcp dport 53 ip daddr {RESOLVER} tproxy ip to {RESOLVER}:{_NAMED_PORT} accept
    meta l4proto tcp tproxy ip to {RESOLVER}:{_DIRECT_PORT} accept
    meta l4proto tcp tproxy ip6 to [{RESOLVER6}]:{_DIRECT_PORT} accept

    # The gateway refuses bare addresses by not listening for them.
    tcp flags & (syn | ack) == syn log group {_STRAYS_GROUP} reject with tcp reset
    meta l4proto tcp accept
    log group {_STRAYS_GROUP} drop
  }}
  chain leaving {{
    type filter hook postrouting priority mangle;
    oif != lo log group {_PACKETS_GROUP}
  }}
}}
"""

# By the word of the rules that `nft` underlines when the kernel lacks it.
_MODULES = {"tproxy": "nft_tproxy", "socket": "nft_socket", "log": "nft_log", "reject": "nft_reject_inet"}


def wire() -> dict[str, socket.socket]:
    """Set up the current network namespace, and return the gateway's sockets. Raises `OSError` with the cause.

    | name             | what it is                                                   |
    |------------------|--------------------------------------------------------------|
    | named4, named6   | accepts TCP to the addresses that the gateway's DNS gave out |
    | direct4, direct6 | accepts TCP to any other address                             |
    | loopback4, 6     | once it listens, accepts TCP to free ports of the loopback   |
    | udp4, udp6       | receives all UDP                                             |
    | raw4, raw6       | sends answers from any address and port                      |
    | packets          | a copy of each packet to or from the gateway                 |
    | strays           | each packet that none of the sockets above took              |
    | owners           | tells which socket a connection comes from                   |
    """
    ipv6 = _has_ipv6()
    running = [
        _start(["ip", "-batch", "-"], _ROUTES + (_ROUTES6 if ipv6 else "")),
        _start(["nft", "-f", "-"], _RULES),
    ]
    sockets = _family_sockets(socket.AF_INET, "4", RESOLVER)
    if ipv6:
        sockets |= _family_sockets(socket.AF_INET6, "6", RESOLVER6)
    sockets["owners"] = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG)
    sockets["packets"] = _packet_log(_PACKETS_GROUP)
    sockets["strays"] = _packet_log(_STRAYS_GROUP)
    _allow_ping()
    for program in running:
        _finish(*program)
    return sockets


def _has_ipv6() -> bool:
    try:
        with open("/proc/sys/net/ipv6/conf/lo/disable_ipv6", "rb") as file:
            return file.read().strip() == b"0"
    except OSError:
        return False


def _family_sockets(family: int, suffix: str, address: str) -> dict[str, socket.socket]:
    level, transparent, destination = (
        (socket.IPPROTO_IP, socket.IP_TRANSPARENT, _IP_RECVORIGDSTADDR)
        if family == socket.AF_INET
        else (socket.IPPROTO_IPV6, _IPV6_TRANSPARENT, _IPV6_RECVORIGDSTADDR)
    )

    def bound(kind: int, port: int) -> socket.socket:
        made = socket.socket(family, kind)
        made.setsockopt(level, transparent, 1)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
        made.bind((address, port))
        return made

    ports = {"named": _NAMED_PORT, "direct": _DIRECT_PORT, "loopback": _LOOPBACK_PORT}
    sockets = {name: bound(socket.SOCK_STREAM, port) for name, port in ports.items()}
    for listener in sockets.values():
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_OOBINLINE, 1)  # Or urgent bytes would never be read.
    sockets["named"].listen(socket.SOMAXCONN)
    sockets["direct"].listen(socket.SOMAXCONN)
    udp = bound(socket.SOCK_DGRAM, _NAMED_PORT)
    udp.setsockopt(level, destination, 1)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER)
    raw = socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_RAW)
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, _GATEWAY_MARK)
    return {name + suffix: each for name, each in (sockets | {"udp": udp, "raw": raw}).items()}


def _packet_log(group: int) -> socket.socket:
    """Subscribe to an nftables log group: whole packets, each sent at once. See `linux/netfilter/nfnetlink_log.h`."""
    try:
        log = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)
    except OSError as error:
        raise _lacking(["nfnetlink_log"], str(error.strerror)) from None
    log.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER)
    bind, copy_packets, queue_one = (1, b"\x01"), (2, struct.pack("!IBx", 0xFFFF, 2)), (5, struct.pack("!I", 1))
    body = struct.pack("!BBH", socket.AF_UNSPEC, 0, group)
    for kind, value in (bind, copy_packets, queue_one):
        body += struct.pack("=HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)
    configure, request_with_ack = 0x0401, 5
    log.send(struct.pack("=IHHII", 16 + len(body), configure, request_with_ack, 0, 0) + body)
    if number := -struct.unpack_from("=i", log.recv(4096), 16)[0]:
        raise _lacking(["nfnetlink_log"], os.strerror(number))
    return log


def _allow_ping() -> None:
    """Let the subject's group send ICMP echoes, so that they are seen instead of failing before they exist."""
    try:
        with open("/proc/self/gid_map") as file:
            first, _, count = max(tuple(map(int, line.split())) for line in file)
        with open("/proc/sys/net/ipv4/ping_group_range", "w") as file:
            file.write(f"{first} {first + count - 1}")
    except (OSError, ValueError):
        pass  # /proc/sys is read-only in some containers. Then no echo can be sent, so none is missed.


def _start(argv: list[str], script: str) -> tuple[str, int, int]:
    folders = [*os.environ.get("PATH", "").split(":"), "/usr/sbin", "/sbin", "/usr/local/sbin", "/usr/bin", "/bin"]
    paths = (f"{folder}/{argv[0]}" for folder in folders if folder.startswith("/"))
    path = next((path for path in paths if os.access(path, os.X_OK)), None)
    if path is None:
        raise FileNotFoundError(f"{argv[0]} is not installed (package {'iproute2' if argv[0] == 'ip' else 'nftables'})")
    (stdin, feed), (errors, stderr) = os.pipe(), os.pipe()
    os.write(feed, script.encode())
    os.close(feed)
    actions = [(os.POSIX_SPAWN_DUP2, stdin, 0), (os.POSIX_SPAWN_DUP2, stderr, 1), (os.POSIX_SPAWN_DUP2, stderr, 2)]
    pid = os.posix_spawn(path, argv, {}, file_actions=actions)
    os.close(stdin)
    os.close(stderr)
    return argv[0], pid, errors


def _finish(name: str, pid: int, errors: int) -> None:
    with open(errors, errors="replace") as file:
        said = file.read()
    if not os.waitpid(pid, 0)[1]:
        return
    if name == "nft" and (modules := missing_modules(said)):
        raise _lacking(modules, "nft refused a rule")
    raise OSError(f"{name} could not set up the sandbox's network: {' '.join(said.split())[:300]}")


def missing_modules(said: str) -> list[str]:
    """Read `nft`'s errors, each a message, the rule, and a line that underlines a part of the rule."""
    lines = said.splitlines()
    found: list[str] = []
    for message, rule, marks in zip(lines, lines[1:], lines[2:], strict=False):
        if "Could not process rule" in message and "not permitted" not in message and "^" in marks:
            underlined = rule[marks.index("^") : marks.rindex("^") + 1].split()
            found += ["nf_tables"] if rule.startswith("table") else filter(None, map(_MODULES.get, underlined))
    if "nf_tables" in found or ("not supported" in said.partition("\n")[0] and not found):
        return ["nf_tables"]
    return list(dict.fromkeys(found))


def _lacking(modules: list[str], sign: str) -> OSError:
    names = " ".join(modules)
    return OSError(f"the kernel lacks {names} ({sign}); on the host, run `sudo modprobe -a {names}`")
