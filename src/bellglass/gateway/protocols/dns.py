"""The sandbox's DNS. Each name gets a stand-in address, by which its connections are known, and no query leaves."""

import re

from bellglass import hosts
from bellglass.capture.addresses import LOOPBACK, stand_in, stand_in_number
from bellglass.gateway.journal import Journal
from bellglass.gateway.routing import OWN_RESOLVER, Router

STAND_INS = 65534
_TTL = 60
_NO_OPTIONS = re.compile(rb"(\0\0\x29..\0\0.\0\0\0)?", re.DOTALL)
_OUR_REVERSE = re.compile(r"\d{1,3}\.\d{1,3}\.(18\.198|19\.29|\d{1,3}\.127)\.in-addr\.arpa")
"""Asking for the name of one of the sandbox's own addresses names no outside host."""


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
        from dns import exception, flags, message, rcode, rdatatype, rrset

        try:
            query = message.from_wire(wire, question_only=True)
            if len(query.question) != 1 or query.flags & flags.QR:
                return None
            reply = message.make_response(query, recursion_available=True)
        except (exception.DNSException, ValueError):
            return None
        question = query.question[0]
        name = b".".join(question.name.labels[:-1]).decode(errors="surrogateescape") or "."
        host, kind = hosts.canonical(name), rdatatype.to_text(question.rdtype)
        route = OWN_RESOLVER if _OUR_REVERSE.fullmatch(host) else self._router.route(host)

        # A resolver asks for A and AAAA together. That is one lookup.
        second = self._asked.pop(flow, None) == (name, "A") and kind == "AAAA"
        self._asked[flow] = (name, kind)
        if len(self._asked) > 1024:
            del self._asked[next(iter(self._asked))]

        detail = {"type": kind}
        if route.kind == "refuse":
            reply.set_rcode(rcode.NXDOMAIN)
        elif kind in ("A", "AAAA") and question.rdclass == 1:
            address = stand_in(self._number(host), kind == "AAAA")
            reply.answer.append(rrset.from_text(question.name, _TTL, "IN", kind, address))
            detail["address"] = address

        after_question = 12 + len(question.name.to_wire() or b"") + 4
        payload = () if _NO_OPTIONS.fullmatch(wire, after_question) else self._journal.keep(wire)
        if payload or not second:
            fields = {"flags": route.flags, "contained": route.contained, "payload": payload, "detail": detail}
            self._journal.write(flow, at, "resolve", name, route.outcome, **fields)
        return reply.to_wire()

    def _number(self, host: str) -> int:
        if host not in self._numbers:
            number = self._given % STAND_INS + 1
            self._given += 1
            if number in self._names:
                del self._numbers[self._names[number]]
            self._names[number], self._numbers[host] = host, number
        return self._numbers[host]
