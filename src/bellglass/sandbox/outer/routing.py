"""The routes and nftables rules by which every packet of a sandbox arrives at the gateway.

Traffic is steered with TPROXY, which rewrites nothing: sockets and captured packets keep their true addresses. Packets
on `lo` pass the prerouting hook just as those from a microVM's tap device do, so one chain serves both. A tap device
needs only an address outside `STAND_INS`, whose route then wins over the default one.
"""

from bellglass.capture import addresses
from bellglass.capture.addresses import RESOLVER
from bellglass.sandbox.outer.wiring import DIRECT_PORT, GATEWAY_MARK, LOOPBACK_PORT, NAMED_PORT, PACKETS, STRAYS

OWN, OWN6 = addresses.OWN
RESOLVER6 = "fd62:656c:6c00::1"
# Careful clients refuse an address that is private or for tests. This block counts as public, and serves no site.
STAND_INS = f"{addresses.STAND_IN_PREFIX}0.0/16"
# Public and unallocated. It is of another kind than `OWN6`, so resolvers put IPv4 first (RFC 6724).
STAND_INS6 = f"{addresses.STAND_IN_PREFIX6}/112"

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
    meta l4proto tcp ip daddr 127.0.0.1 tproxy ip to {RESOLVER}:{LOOPBACK_PORT} accept
    meta l4proto tcp ip6 daddr ::1 tproxy ip6 to [{RESOLVER6}]:{LOOPBACK_PORT} accept
  }}
  chain arriving {{
    type filter hook prerouting priority mangle;
    # Nothing listens here unless the user named the host's loopback. The subject's own servers come first.
    iif lo tcp flags & (syn | ack) == syn jump loopback
    iif lo ip daddr 127.0.0.0/8 accept
    iif lo ip6 daddr ::1 accept
    iif lo ip saddr {OWN} ip daddr {OWN} accept
    iif lo ip6 saddr {OWN6} ip6 daddr {OWN6} accept
    log group {PACKETS}
    meta mark {GATEWAY_MARK} accept
    iif lo ip daddr {OWN} accept
    iif lo ip6 daddr {OWN6} accept

    # What a kernel says unasked: errors, multicast membership and neighbour discovery.
    icmp type destination-unreachable accept
    icmpv6 type 1-4 accept
    icmpv6 type 130-143 accept
    ip daddr 224.0.0.0/3 log group {STRAYS} drop
    ip6 daddr ff00::/8 log group {STRAYS} drop

    meta l4proto udp tproxy ip to {RESOLVER}:{NAMED_PORT} accept
    meta l4proto udp tproxy ip6 to [{RESOLVER6}]:{NAMED_PORT} accept
    meta l4proto tcp ip daddr {STAND_INS} tproxy ip to {RESOLVER}:{NAMED_PORT} accept
    meta l4proto tcp ip6 daddr {STAND_INS6} tproxy ip6 to [{RESOLVER6}]:{NAMED_PORT} accept
    tcp dport 53 ip daddr {RESOLVER} tproxy ip to {RESOLVER}:{NAMED_PORT} accept
    meta l4proto tcp tproxy ip to {RESOLVER}:{DIRECT_PORT} accept
    meta l4proto tcp tproxy ip6 to [{RESOLVER6}]:{DIRECT_PORT} accept

    # The gateway refuses bare addresses by not listening for them.
    tcp flags & (syn | ack) == syn log group {STRAYS} reject with tcp reset
    meta l4proto tcp accept
    log group {STRAYS} drop
  }}
  chain leaving {{
    type filter hook postrouting priority mangle;
    oif != lo log group {PACKETS}
  }}
}}
"""
NETWORK = RESOLVER, RESOLVER6, _ROUTES, _ROUTES6, _RULES
"""The arguments of `wiring.wire`."""
