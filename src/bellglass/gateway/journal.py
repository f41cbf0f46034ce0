"""What the gateway writes into a record's `raw/`: its log, the payloads and the pcap."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bellglass.capture.gaps import Gaps
from bellglass.capture.traffic.flowlog import FLOWS, FlowLine
from bellglass.gateway.captures import Captures, GrowingFile
from bellglass.gateway.packets import PCAP_HEADER, pcap_record, tcp_headers
from bellglass.record import codec
from bellglass.record.event import Extents, Outcome

PCAP_BYTES = 256 << 20
_BLOCK = 64 << 10


class Unrecordable(Exception):
    """The journal cannot keep what was sent, so it must not be passed on. The gap is already counted."""


class Journal:
    def __init__(
        self,
        raw: Path,
        gaps: Gaps,
        most: int,
        keep_content: bool,
        on_denied: Callable[[str, str], None] | None,
        shared: Captures | None = None,
    ) -> None:
        self.gaps = gaps
        self.keep_content = keep_content
        self.step = 0
        self.over_limit = False
        self.stopped = False
        """Something could not be kept. From then on nothing is forwarded."""
        self.downloads: dict[bytes, float] = {}
        """Since when the package proxy has answered in each `direction`, in this step. The pcap has only headers."""
        self._most = most
        self._on_denied = on_denied
        self.captures = shared or Captures(raw)
        self._lines, self._handed = GrowingFile(raw / FLOWS), 0
        self._own = [self._lines] if shared else [self._lines, self.captures.payloads, self.captures.pcap]
        self._append(self._lines, b"")
        if keep_content and not shared:
            self._append(self.captures.pcap, PCAP_HEADER)

    def new_flow(self) -> int:
        return next(self.captures.flows)

    def write(self, flow: int, at: float, action: str, resource: str, outcome: Outcome, **fields: Any) -> None:
        line = FlowLine(self.step, flow, at, action, resource, outcome, **fields)
        self._add_line(line)
        if outcome == "denied" and self._on_denied:
            self._on_denied(action, resource)

    def new_lines(self) -> bytes:
        with self.captures.lock:
            start, self._handed = self._handed, self._lines.size
            return self._lines.read_from(start) if start < self._handed else b""

    def adopt(self, lines: bytes, shift: int) -> None:
        for raw in lines.splitlines():
            line: FlowLine = codec.loads(raw, FlowLine)
            self._add_line(replace(line, step=line.step + shift))

    def _add_line(self, line: FlowLine) -> None:
        with self.captures.lock:
            self._append(self._lines, codec.dumps(line) + b"\n")

    def keep(self, data: bytes | bytearray) -> Extents:
        """Store a payload, or as much of it as the limit leaves room for."""
        with self.captures.lock:
            payloads = self.captures.payloads
            start = payloads.size
            if data and self.keep_content:
                room = self._most - start
                self._append(payloads, data if len(data) <= room else data[:room])
                if len(data) > room:
                    self._pass_limit()
            return ((start, payloads.size - start),) if payloads.size > start else ()

    def keep_packet(self, at: float, packet: memoryview) -> None:
        """Add to the pcap. No verdict rests on it, so what it misses is counted and is not a gap."""
        kept = len(packet)
        if self.downloads:
            way, headers = tcp_headers(packet)
            if way in self.downloads and at >= self.downloads[way]:
                kept = min(headers, kept)
        captures = self.captures
        with captures.lock:
            if captures.pcap.size + kept > min(self._most, PCAP_BYTES):
                captures.packets_missed += 1
                return
            # A packet on its way to a guest is stamped only when it is read, so the next one may seem older.
            captures.last_packet = max(at, captures.last_packet)
            try:
                captures.pcap.append(pcap_record(captures.last_packet, packet, kept))
                captures.bytes_left_out += len(packet) - kept
            except OSError:
                captures.packets_missed += 1

    def lost_packets(self, count: int) -> None:
        self.gaps.add("traffic-lost", "packets came faster than the gateway could record them", count)

    def crashed(self, error: BaseException) -> None:
        if isinstance(error, Unrecordable):
            return
        # An exception's text may quote a header that holds a real key, so only its type and place are kept.
        frame = error.__traceback__
        while frame and frame.tb_next:
            frame = frame.tb_next
        place = f" at {Path(frame.tb_frame.f_code.co_filename).name}:{frame.tb_lineno}" if frame else ""
        self.gaps.add("gateway", f"the gateway failed with {type(error).__name__}{place}")

    def close(self) -> None:
        for file in self._own:
            file.close()

    def _append(self, file: GrowingFile, data: bytes | bytearray) -> None:
        if file.size + len(data) > self._most:
            self._pass_limit()
            return
        try:
            file.append(data)
        except OSError as error:
            self.stopped = True
            self.gaps.add("traffic-unwritten", f"traffic could not be written to the record: {error.strerror}")

    def _pass_limit(self) -> None:
        if not self.over_limit:
            self.gaps.add("traffic-limit", "there was more traffic than `capture_mb` allows, and the rest was not kept")
        self.over_limit = self.stopped = True


class Download:
    """An answer of the package proxy. The registry has it, so only its size and hash are kept."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._size = 0
        self.whole = False

    def add(self, data: bytes) -> None:
        self._hash.update(data)
        self._size += len(data)

    def detail(self) -> dict[str, Any]:
        """The hash of a part would pass for that of another package, so a broken download has none."""
        return {"response_bytes": self._size} | ({"response_sha256": self._hash.hexdigest()} if self.whole else {})


class Payload:
    """One body or stream on its way into the journal. It goes in blocks, so it has few extents even among others."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._block = bytearray()
        self._extents: list[tuple[int, int]] = []
        self.size = 0
        self.time = time.time()
        """When its last byte came."""

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self.time = time.time()
        if len(data) >= _BLOCK:
            self._flush()
            self._keep(data)
        else:
            self._block += data
            if len(self._block) >= _BLOCK:
                self._flush()
        if self._journal.stopped:
            raise Unrecordable

    def extents(self) -> Extents:
        self._flush()
        return tuple(self._extents)

    def _flush(self) -> None:
        self._keep(self._block)
        self._block.clear()

    def _keep(self, data: bytes | bytearray) -> None:
        for start, length in self._journal.keep(data):
            if self._extents and sum(self._extents[-1]) == start:
                self._extents[-1] = (self._extents[-1][0], self._extents[-1][1] + length)
            else:
                self._extents.append((start, length))
