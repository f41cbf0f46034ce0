"""Setting up a fresh network namespace from inside, and making the gateway's sockets in it.

init loads this file by its path, so it imports nothing from Bellglass.
"""

import os
import socket
import struct

# Privileged and unassigned, so that no server of the subject wants them.
NAMED_PORT, DIRECT_PORT, LOOPBACK_PORT = 4, 6, 8
PACKETS, STRAYS = 1, 2
"""nftables log groups."""
GATEWAY_MARK = 1

_IPV6_RECVORIGDSTADDR, _IPV6_TRANSPARENT, _IP_RECVORIGDSTADDR = 74, 75, 20
_NETLINK_SOCK_DIAG, _NETLINK_NETFILTER = 4, 12
_BUFFER = 8 << 20

# By the word of the rules that `nft` underlines when the kernel lacks it.
_MODULES = {"tproxy": "nft_tproxy", "socket": "nft_socket", "log": "nft_log", "reject": "nft_reject_inet"}


def wire(resolver: str, resolver6: str, routes: str, routes6: str, rules: str) -> dict[str, socket.socket]:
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
    running = _start(["ip", "-batch", "-"], routes + (routes6 if ipv6 else "")), _start(["nft", "-f", "-"], rules)
    sockets = _family_sockets(socket.AF_INET, "4", resolver)
    if ipv6:
        sockets |= _family_sockets(socket.AF_INET6, "6", resolver6)
    sockets["owners"] = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG)
    sockets["packets"] = _packet_log(PACKETS)
    sockets["strays"] = _packet_log(STRAYS)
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

    ports = {"named": NAMED_PORT, "direct": DIRECT_PORT, "loopback": LOOPBACK_PORT}
    sockets = {name: bound(socket.SOCK_STREAM, port) for name, port in ports.items()}
    for listener in sockets.values():
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_OOBINLINE, 1)  # Or urgent bytes would never be read.
    sockets["named"].listen(socket.SOMAXCONN)
    sockets["direct"].listen(socket.SOMAXCONN)
    udp = bound(socket.SOCK_DGRAM, NAMED_PORT)
    udp.setsockopt(level, destination, 1)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER)
    raw = socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_RAW)
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, GATEWAY_MARK)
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
