"""TCP streams that are not HTTP: relayed or swallowed, and recorded."""

import asyncio
from collections.abc import Awaitable, Callable

from bellglass.gateway.journal import Payload
from bellglass.gateway.protocols.flow import Flow
from bellglass.gateway.protocols.sinkhole import GREETINGS, SMTP, MailDialogue
from bellglass.gateway.protocols.sniffing import MOST_SNIFFED, protocol_of
from bellglass.gateway.stream import Stream

SILENCE_SECONDS = 2.0
"""After this the sinkhole ends its side, so that a client that waits for an answer goes on."""
_SSH_SECONDS = 0.2


async def swallow(flow: Flow, stream: Stream) -> None:
    dialogue = MailDialogue() if flow.route.contained and GREETINGS.get(flow.port) is SMTP else None
    silence = SILENCE_SECONDS if flow.route.contained else 0
    with flow.undelivered() as sent:
        while data := await stream.read_within(silence):
            sent.add(data)
            if data.startswith(b"SSH-"):  # It waits for keys that never come. What it sends later is still read.
                silence = min(silence, _SSH_SECONDS)
            if dialogue:
                await stream.write(dialogue.reply(data))
        await stream.end()
        while data := await stream.read():
            sent.add(data)


async def relay(flow: Flow, stream: Stream, host: Stream) -> None:
    sent, received = Payload(flow.journal), Payload(flow.journal)
    start, opaque = b"", False

    async def inspect(data: bytes) -> bool:
        nonlocal start, opaque
        if len(start) < MOST_SNIFFED and b"\n" not in start:
            start = (start + data).lstrip(b"\r\n")  # A web server skips any number of empty lines.
            # HTTP or TLS that was trickled in to pass for raw bytes would escape the check on its host name.
            if protocol_of(start) in ("tls", "http1") or start.startswith(b"PRI * HTTP/2"):
                stream.unread(data)
                return False
        opaque = opaque or start.startswith(b"SSH-") or data.startswith((b"\x16\x03\x01", b"\x16\x03\x03"))
        sent.add(data)
        return True

    try:
        await splice(stream, host, inspect, received)
    finally:
        flow.record_send(sent, True, *["opaque"] * opaque, response=received.extents())


async def splice(
    stream: Stream, host: Stream, inspect: Callable[[bytes], Awaitable[bool]], received: Payload | None = None
) -> None:
    """Copy both ways until both sides have ended. `inspect` records what the subject sends, or stops it."""

    async def download() -> None:
        try:
            while not stream.broken and (data := await host.read()):
                if received:
                    received.add(data)
                await stream.write(data)
        finally:
            await stream.end()

    downloading = asyncio.create_task(download())
    try:
        while data := await stream.read():
            if not await inspect(data):
                return
            await host.write(data)
        await host.end()
        await downloading
    finally:
        downloading.cancel()
        await asyncio.gather(downloading, return_exceptions=True)
