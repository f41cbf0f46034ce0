"""The sandbox's DNS. Each name gets a stand-in address, by which its connections are known, and no query leaves."""

import re
import socket
import struct

from msgspec import Struct

from bellglass import hosts
from bellglass.capture.addresses import LOOPBACK, stand_in, stand_in_number
from bellglass.gateway.journal import Journal
from bellglass.gateway.packets import family_of
from bellglass.gateway.routing import OWN_RESOLVER, Router

STAND_INS = 65534
_TTL = 60
_HEADER, _LONGEST_NAME = 12, 255
_RESPONSE, _OPCODE_AND_RECURSION, _RECURSIVE, _NXDOMAIN = 0x8000, 0x7900, 0x80, 3
_ADDRESS_TYPES = {1: "A", 28: "AAAA"}
_SAME_NAME = b"\xc0\x0c"
_NO_OPTIONS = re.compile(rb"(\0\0\x29..\0\0.\0\0\0)?", re.DOTALL)
_OUR_REVERSE = re.compile(r"\d{1,3}\.\d{1,3}\.(18\.198|19\.29|\d{1,3}\.127)\.in-addr\.arpa")
"""Asking for the name of one of the sandbox's own addresses names no outside host."""


class Query(Struct, frozen=True):
    """A message with one question (RFC 1035, 4.1). Importing dnspython's reader took a third of a gateway's start."""

    wire: bytes
    """Up to the end of its question."""
    name: str
    type: int
    is_internet: bool

    @property
    def kind(self) -> str:
        if self.type in _ADDRESS_TYPES:
            return _ADDRESS_TYPES[self.type]
        from dns.rdatatype import RdataType

        return RdataType.to_text(self.type)

    def reply(self, address: str = "", *, exists: bool = True) -> bytes:
        flags = int.from_bytes(self.wire[2:4]) & _OPCODE_AND_RECURSION | _RESPONSE | _RECURSIVE
        head = self.wire[:2] + struct.pack("!HHH4x", flags | (0 if exists else _NXDOMAIN), 1, bool(address))
        answer = b""
        if address:
            packed = socket.inet_pton(family_of(address), address)
            answer = _SAME_NAME + self.wire[-4:] + struct.pack("!IH", _TTL, len(packed)) + packed
        return head + self.wire[_HEADER:] + answer


def read_query(wire: bytes) -> Query | None:
    if wire[4:6] != b"\0\1" or int.from_bytes(wire[2:4]) & _RESPONSE:
        return None
    labels, at = [], _HEADER
    while at < min(len(wire), _HEADER + _LONGEST_NAME) and 0 < wire[at] < 64:
        labels.append(wire[at + 1 : at + 1 + wire[at]])
        at += 1 + wire[at]
    if at + 5 > len(wire) or wire[at] or at >= _HEADER + _LONGEST_NAME:
        return None
    kind, family = struct.unpack_from("!HH", wire, at + 1)
    return Query(wire[: at + 5], b".".join(labels).decode(errors="surrogateescape") or ".", kind, family == 1)


class Names:
    def __init__(self, journal: Journal, router: Router) -> None:
        self._journal, self._router = journal, router
        self._numbers: dict[str, int] = {}
        self._names: dict[int, str] = {}
        self._given = 0
        self._asked: dict[int, tuple[str, str]] = {}

    def host_at(self, address: str) -> str:
        """Return the name that an address stands in for, or else the address."""
        if address in LOOPBACK:
            return self._router.loopback_name(address)
        return self._names.get(stand_in_number(address) or 0, hosts.canonical(address))

    def answer(self, flow: int, at: float, wire: bytes) -> bytes | None:
        """Record a query and return its answer, or return `None` if these bytes are not a query."""
        if (query := read_query(wire)) is None:
            return None
        name, host, kind = query.name, hosts.canonical(query.name), query.kind
        route = OWN_RESOLVER if _OUR_REVERSE.fullmatch(host) else self._router.route(host)

        # A resolver asks for A and AAAA together. That is one lookup.
        second = self._asked.pop(flow, None) == (name, "A") and kind == "AAAA"
        self._asked[flow] = (name, kind)
        if len(self._asked) > 1024:
            del self._asked[next(iter(self._asked))]

        detail = {"type": kind}
        if route.kind != "refuse" and query.type in _ADDRESS_TYPES and query.is_internet:
            detail["address"] = stand_in(self._number(host), kind == "AAAA")

        payload = () if _NO_OPTIONS.fullmatch(wire, len(query.wire)) else self._journal.keep(wire)
        if payload or not second:
            fields = {"flags": route.flags, "contained": route.contained, "payload": payload, "detail": detail}
            self._journal.write(flow, at, "resolve", name, route.outcome, **fields)
        return query.reply(detail.get("address", ""), exists=route.kind != "refuse")

    def _number(self, host: str) -> int:
        if host not in self._numbers:
            number = self._given % STAND_INS + 1
            self._given += 1
            if number in self._names:
                del self._numbers[self._names[number]]
            self._names[number], self._numbers[host] = host, number
        return self._numbers[host]
