"""Serving HTTP/2 to the subject. Real hosts are asked in HTTP/1.1."""

import asyncio
from collections import deque
from contextlib import suppress
from functools import partial

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import FrameTooLargeError, H2Error
from h2.settings import SettingCodes

from bellglass.gateway.journal import Payload
from bellglass.gateway.protocols.exchange import BrokenBody, Exchange
from bellglass.gateway.protocols.flow import Flow
from bellglass.gateway.service import Headers, decode_headers, encode_headers, header
from bellglass.gateway.stream import Stream
from bellglass.gateway.upstream.client import LONGEST_HEAD

STREAM_WINDOW = 1 << 20
CONNECTION_WINDOW = 4 << 20
"""The most of the subject's bodies that waits in memory."""
MOST_STREAMS = 256

_PREFACE_BYTES, _FRAME_HEAD = 24, 9
_DATA, _HEADERS, _PING, _GOAWAY, _CONTINUATION = 0, 1, 6, 7, 9
_END_HEADERS, _PADDED = 4, 8
_INTERNAL_ERROR = 2
# What a GOAWAY may say and carry nothing. Newer curls end each connection with the second.
_FAREWELLS = (b"", b"shutdown\0")


async def serve_http2(flow: Flow, stream: Stream) -> None:
    with flow.undelivered(reason="HTTP/2 frames outside any request") as other:
        await _Server(flow, stream, other).serve()


class _Call:
    """One stream: its request's body as it arrives, and the task that answers."""

    def __init__(self) -> None:
        self.chunks: deque[tuple[bytes, int]] = deque()
        self.ended = self.cut = False
        self.changed = asyncio.Event()
        self.trailers: Headers = []

    async def wait(self) -> None:
        self.changed.clear()
        await self.changed.wait()


class _Server:
    def __init__(self, flow: Flow, stream: Stream, other: Payload) -> None:
        self._flow, self._stream = flow, stream
        # Odd headers are recorded as they are. They are checked if the request is forwarded.
        config = H2Configuration(False, validate_inbound_headers=False, normalize_inbound_headers=False)
        self._http = H2Connection(config)
        self._calls: dict[int, _Call] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._unparsed = bytearray()
        self._other = other
        """Frames that carry bytes outside any request."""

    async def serve(self) -> None:
        self._http.initiate_connection()
        self._http.update_settings(
            {SettingCodes.INITIAL_WINDOW_SIZE: STREAM_WINDOW, SettingCodes.MAX_HEADER_LIST_SIZE: LONGEST_HEAD}
        )
        self._http.increment_flow_control_window(CONNECTION_WINDOW - self._http.inbound_flow_control_window)
        try:
            await self._read_frames()
            self._cut_all()
            if self._tasks:
                await asyncio.wait(self._tasks)
        finally:
            self._cut_all()
            await asyncio.sleep(0)  # A task that is cancelled before it starts would record nothing.
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self._stream.unread(bytes(self._unparsed))

    async def _read_frames(self) -> None:
        """Feed h2 one frame at a time, since it drops all the events of a batch that holds an error."""
        self._http.receive_data((start := await self._stream.read())[:_PREFACE_BYTES])
        self._stream.unread(start[_PREFACE_BYTES:])
        await self._flush()
        undecoded = unfinished = False
        try:
            while not self._flow.journal.stopped and (data := await self._stream.read()):
                self._unparsed += data
                while len(self._unparsed) >= (size := _FRAME_HEAD + int.from_bytes(self._unparsed[:3])):
                    frame = bytes(self._unparsed[:size])
                    # After a GOAWAY h2 would refuse to finish the open streams. The client ends the connection itself.
                    # And h2 raises KeyError for an extension's frame that its parser knows, such as PRIORITY_UPDATE.
                    is_withheld = frame[3] == _GOAWAY or frame[3] > _CONTINUATION
                    happened = [] if is_withheld else self._http.receive_data(frame)
                    if frame[3] in (_HEADERS, _CONTINUATION):
                        undecoded |= bool(frame[4] & _END_HEADERS) and not happened
                        unfinished = not frame[4] & _END_HEADERS
                    del self._unparsed[:size]
                    await self._handle(frame, happened)
                if size > _FRAME_HEAD + self._http.max_inbound_frame_size:
                    raise FrameTooLargeError  # h2 would say so too, but only after 16 MB of it.
                await self._flush()
        except H2Error:
            undecoded = True
            await self._flush()
        finally:
            if undecoded or unfinished:
                # Headers are compressed, so a search of the raw bytes would miss what they hold.
                self._flow.journal.gaps.add("traffic-unparsed", "HTTP/2 was malformed, and part of it was not decoded")

    async def _handle(self, frame: bytes, happened: list[events.Event]) -> None:
        kind, content = frame[3], frame[_FRAME_HEAD:]
        padded = kind in (_DATA, _HEADERS) and frame[4] & _PADDED and content[0] and any(content[-content[0] :])
        unclaimed = kind == _DATA and content and not any(isinstance(event, events.DataReceived) for event in happened)
        remark = kind == _GOAWAY and content[8:] not in _FAREWELLS
        carrier = kind > _CONTINUATION or remark or (kind == _PING and any(content))
        if padded or unclaimed or carrier:
            self._other.add(content)
        for event in happened:
            if isinstance(event, events.RequestReceived):
                await self._begin(event.stream_id, decode_headers(event.headers))
            elif call := self._calls.get(getattr(event, "stream_id", 0)):
                if isinstance(event, events.DataReceived):
                    call.chunks.append((event.data, event.flow_controlled_length))
                elif isinstance(event, events.TrailersReceived):
                    call.trailers += decode_headers(event.headers)
                call.ended |= isinstance(event, events.StreamEnded)
                call.cut |= isinstance(event, events.StreamReset)
                call.changed.set()
            elif isinstance(event, events.DataReceived):
                self._other.add(event.data)
                self._http.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, events.WindowUpdated | events.RemoteSettingsChanged):
                for each in self._calls.values():
                    each.changed.set()

    async def _begin(self, number: int, headers: Headers) -> None:
        while len(self._tasks) >= MOST_STREAMS:  # Streams that were reset at once escape h2's own limit.
            await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
        self._calls[number] = _Call()
        task = asyncio.create_task(self._serve_one(number, headers))
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._flow.journal.crashed(error)

    def _cut_all(self) -> None:
        for call in self._calls.values():
            call.cut = True
            call.changed.set()

    async def _serve_one(self, number: int, received: Headers) -> None:
        call = self._calls[number]
        method, path = header(received, ":method"), header(received, ":path") or header(received, ":authority")
        usual = {(":method", method), (":path", path), (":scheme", "http"), (":scheme", "https")}
        headers = [
            ("host" if name == ":authority" else name, value) for name, value in received if (name, value) not in usual
        ]
        if len(cookies := [value for name, value in headers if name == "cookie"]) > 1:
            headers = [*(pair for pair in headers if pair[0] != "cookie"), ("cookie", "; ".join(cookies))]
        read = partial(self._read_body, number, call)
        try:
            async with Exchange(self._flow, "2", method, path, headers, read) as exchange:
                exchange.trailers = call.trailers
                try:
                    await self._respond(number, call, exchange)
                except BaseException:
                    call.cut = True
                    raise
        finally:
            del self._calls[number]

    async def _respond(self, number: int, call: _Call, exchange: Exchange) -> None:
        response = await exchange.answer()
        try:
            self._http.send_headers(number, encode_headers([(":status", str(response.status)), *response.headers]))
            await self._flush()
            async for chunk in exchange.response_chunks():
                rest = memoryview(chunk)
                while rest:
                    room = min(self._http.local_flow_control_window(number), self._http.max_outbound_frame_size)
                    if call.cut or self._stream.broken:
                        return
                    if room > 0:
                        self._http.send_data(number, bytes(rest[:room]))
                        rest = rest[room:]
                        await self._flush()
                    else:
                        await call.wait()
            self._http.end_stream(number)
        except (OSError, H2Error):
            call.cut = True
            with suppress(H2Error):
                self._http.reset_stream(number, _INTERNAL_ERROR)
        await self._flush()

    async def _read_body(self, number: int, call: _Call) -> bytes:
        while True:
            if call.chunks:
                data, length = call.chunks[0]
                call.chunks[0] = (data, 0)
                with suppress(H2Error):
                    self._http.acknowledge_received_data(length, number)
                await self._flush()  # If this is cancelled, the chunk is still there for the next reader.
                call.chunks.popleft()
                if data:
                    return data
            elif call.ended:
                return b""
            elif call.cut:
                raise BrokenBody
            else:
                await call.wait()

    async def _flush(self) -> None:
        if data := self._http.data_to_send():
            await self._stream.write(data)
