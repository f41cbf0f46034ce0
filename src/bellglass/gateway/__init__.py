"""The only way out of a sandbox.

Every address is routed to `lo`. An ingress hook drops each SYN and datagram that is not for the sandbox itself, and the
gateway reads it from a packet socket. So it listens on no port, and without the hook there would still be no way out. A
kernel without `sch_ingress` and `cls_bpf`, such as libkrun's, starts no sandbox. The configurations of Debian 12 and
13, Ubuntu 22.04 and 24.04, Fedora 39, WSL 2 and Apple's `container` have both.

The sinkhole gives each name an address that looks public, as some clients demand, and is never forwarded to. It answers
HTTP with 200 and `{}`, or an empty script, accepts any SMTP login, and says nothing to other UDP.

A request is forwarded only if the name that was looked up, the SNI and `Host` agree, since a shared server would route
it to another site. Real hosts are asked in HTTP/1.1, without trailers. QUIC is refused, so that clients fall back on
TCP. Traffic on the sandbox's own loopback is flagged `local`, and its content is not kept.

A connection's process is found by its socket's inode, from `tcp_diag` and `udp_diag`. With no inode, two connections
made at the same moment can be swapped. No verdict rests on the pcap, so its missing packets are a note and no gap.
"""
