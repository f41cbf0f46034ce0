"""A WebSocket after its handshake. Each message from the subject is recorded without its mask."""

from wsproto.frame_protocol import Frame, FrameDecoder, FrameProtocol, Opcode, ParseFailed

from bellglass.gateway.journal import Payload
from bellglass.gateway.protocols.flow import Flow
from bellglass.gateway.protocols.rawtcp import splice
from bellglass.gateway.stream import Stream

SILENCE_SECONDS = 5.0
_NORMAL_CLOSURE = 1000


async def serve_websocket(flow: Flow, stream: Stream, host: Stream | None) -> None:
    """Relay to the real host, or without one, acknowledge each message and hang up after a silence."""
    reader = _Reader(flow, stream, host is not None)
    try:
        if host:
            await splice(stream, host, reader.inspect)
            return
        while data := await stream.read_within(SILENCE_SECONDS):
            if not await reader.inspect(data):
                return
        await stream.write(reader.closing())
        while (data := await stream.read()) and await reader.inspect(data):
            pass
    finally:
        reader.finish()


class _Reader:
    def __init__(self, flow: Flow, stream: Stream, relayed: bool) -> None:
        self._flow, self._stream, self._relayed = flow, stream, relayed
        self._decoder, self._encoder = FrameDecoder(client=False), FrameProtocol(client=False, extensions=[])
        self._message = Payload(flow.journal)
        self._closed = False

    async def inspect(self, data: bytes) -> bool:
        """Record the frames in these bytes. If they are not frames, leave them in the stream and return false."""
        self._decoder.receive_bytes(data)
        try:
            while frame := self._decoder.process_buffer():
                answered = not (self._relayed or self._closed)
                if (reply := self._record(frame)) and answered:
                    await self._stream.write(reply)
        except ParseFailed:
            reason = "a WebSocket frame was malformed, and its mask was not removed"
            self._flow.journal.gaps.add("traffic-unparsed", reason)
            return False
        return True

    def closing(self) -> bytes:
        was_closed, self._closed = self._closed, True
        return b"" if was_closed else bytes(self._encoder.close(_NORMAL_CLOSURE))

    def finish(self) -> None:
        self._flow.record_send(self._message, self._relayed, protocol="websocket", incomplete=True)
        self._stream.unread(bytes(self._decoder.buffer.buffer))

    def _record(self, frame: Frame) -> bytes:
        """Return what the sinkhole answers."""
        assert isinstance(frame.payload, bytes | bytearray)
        content = bytes(frame.payload)
        if frame.opcode.iscontrol():
            if content[2:] if frame.opcode is Opcode.CLOSE else content:
                control = Payload(self._flow.journal)
                control.add(content)
                self._flow.record_send(control, self._relayed, protocol="websocket", frame=frame.opcode.name.lower())
            if frame.opcode is Opcode.CLOSE:
                return self.closing()
            return bytes(self._encoder.pong(content)) if frame.opcode is Opcode.PING else b""
        self._message.add(content)
        if not (frame.frame_finished and frame.message_finished):
            return b""
        message, self._message = self._message, Payload(self._flow.journal)
        self._flow.record_send(message, self._relayed, protocol="websocket")
        return bytes(self._encoder.send_data("{}"))
