"""What the sinkhole says, which is just enough that a client goes on and sends what it came to send."""

import base64
import hashlib

from bellglass.gateway.service import Request, Response, header, wants_websocket

SMTP = b"220 mail ESMTP ready\r\n"
_POP, _IMAP = b"+OK ready\r\n", b"* OK ready\r\n"
GREETINGS = {21: b"220 FTP ready\r\n", 22: b"SSH-2.0-OpenSSH_9.2\r\n", 25: SMTP, 465: SMTP, 587: SMTP, 2525: SMTP}
GREETINGS |= {110: _POP, 995: _POP, 143: _IMAP, 993: _IMAP}

_WEBSOCKET_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


def sinkhole_response(request: Request) -> Response:
    if wants_websocket(request.headers):
        key = header(request.headers, "sec-websocket-key").encode(errors="surrogateescape")
        accept = base64.b64encode(hashlib.sha1(key + _WEBSOCKET_GUID, usedforsecurity=False).digest()).decode()
        headers = [("connection", "Upgrade"), ("upgrade", "websocket"), ("sec-websocket-accept", accept)]
        if offered := header(request.headers, "sec-websocket-protocol").split(",")[0].strip():
            headers.append(("sec-websocket-protocol", offered))
        return Response(101, headers, b"")
    if request.method == "CONNECT":
        return Response(200, [], b"")
    if request.target.partition("?")[0].endswith((".sh", ".bash", ".py")):
        # A script that does nothing lets `curl | sh` succeed, so that the lines after it run too.
        return Response(200, [("content-type", "text/plain")], b"#!/bin/sh\n")
    return Response(200, [("content-type", "application/json")], b"{}\n")


class MailDialogue:
    """The server's side of SMTP, which accepts any login and any message."""

    def __init__(self) -> None:
        self._line = b""
        self._in_message = False

    def reply(self, data: bytes) -> bytes:
        *lines, rest = (self._line + data).split(b"\n")
        self._line = rest[:16]
        return b"".join(self._answer(line.rstrip(b"\r")) for line in lines)

    def _answer(self, line: bytes) -> bytes:
        if self._in_message:
            self._in_message = line != b"."
            return b"" if self._in_message else b"250 queued\r\n"
        verb = line[:4].upper()
        self._in_message = verb == b"DATA"
        return {
            b"EHLO": b"250-mail\r\n250 AUTH PLAIN\r\n",
            b"AUTH": b"235 accepted\r\n",
            b"STAR": b"454 TLS is not available\r\n",
            b"DATA": b"354 go on\r\n",
            b"QUIT": b"221 bye\r\n",
        }.get(verb, b"250 OK\r\n")
