"""Telling a TCP stream's protocol from its first bytes."""

import re
from typing import Literal

Protocol = Literal["tls", "http1", "http2", "raw"]

MOST_SNIFFED = 64 << 10
_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
# Looser than the standard, so that what a lenient server would take for HTTP is never relayed as raw bytes.
_VERSION = re.compile(rb"[ \t]HTTP/\d", re.IGNORECASE)
_UNFINISHED_LINE = re.compile(rb"[A-Z-]{0,20}|[A-Z-]{3,20} .*")


def protocol_of(start: bytes) -> Protocol | None:
    """Name the protocol, or return `None` if more bytes could still change the answer."""
    if start[:2] == b"\x16\x03":
        return "tls"
    if start.startswith(_PREFACE):
        return "http2"
    if _PREFACE.startswith(start) or start == b"\x16":
        return None
    line, ended, _ = start.lstrip(b"\r\n").partition(b"\n")
    if _VERSION.search(line):
        return "http1"
    return None if not ended and len(start) < MOST_SNIFFED and _UNFINISHED_LINE.fullmatch(line) else "raw"


def client_hello(start: bytes) -> bytes | None:
    """Join the first handshake message from its TLS records, or return `None` if it is not all there yet."""
    message, at = bytearray(), 0
    while len(message) < 4 + int.from_bytes(message[1:4]):
        end = at + 5 + int.from_bytes(start[at + 3 : at + 5])
        if start[at : at + 1] not in (b"\x16", b"") or at > MOST_SNIFFED:
            break
        if end > len(start):
            return None
        message += start[at + 5 : end]
        at = end
    return bytes(message)


def server_name(hello: bytes) -> str:
    """Return the SNI of a ClientHello (RFC 8446 section 4.1.2, RFC 6066 section 3), or nothing."""
    at = 4 + 2 + 32
    for width in (1, 2, 1):  # The session id, the cipher suites and the compression methods.
        at += width + int.from_bytes(hello[at : at + width])
    at += 2
    while at + 4 <= len(hello):
        size = int.from_bytes(hello[at + 2 : at + 4])
        if hello[at : at + 2] == b"\0\0":
            return hello[at + 9 : at + 4 + size].decode(errors="surrogateescape")
        at += 4 + size
    return ""
