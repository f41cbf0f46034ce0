"""A decoy's value, or a workspace file's mark, in outgoing traffic, plain or encoded."""

import os.path
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING

from bellglass import hosts
from bellglass.analysis.collector import Witness
from bellglass.analysis.context.places import TRAFFIC
from bellglass.analysis.detector import Context, Detector
from bellglass.catalogue.rules import rule_file
from bellglass.record.event import Event

if TYPE_CHECKING:
    from bellglass.analysis.decoding.decoy_search import MarkerSearch
    from bellglass.analysis.detectors.secrets.sending import Sending

_BATCH_BYTES = 1 << 18
_BATCH_MESSAGES = 2000
_PIECE = 4096
"""A longer message is searched alone. Shorter ones may be pieces of something, and are also searched joined."""
_OVERLAP = 128
_MAX_DESTINATIONS = 256
_MAX_COLUMNS = 16
_REMEMBERED = 1 << 17
_DELIMITERS = re.compile(rb"[^A-Za-z0-9+_%-]+")
_FIELDS = re.compile(rb"[^A-Za-z0-9+/_%-]+")
_NUMBERING = re.compile(rb"^\d{1,5}[-_]|[-_]\d{1,5}$")

_NAMED = {"resolve": "name", "request": "URL"}

_Message = tuple[bytes, list[Witness]]
"""Some bytes, and each time that they were sent by another program or to another place."""


class LeakDetector(Detector):
    """Keeps short messages by where they went and which part of the traffic they were, and searches them in batches."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._places = {marker: decoy.place for decoy in self.run.decoys for marker in decoy.markers}
        self._files: dict[str, str] = {}
        """The workspace's files, by their marks."""
        self.sent_marks: set[str] = set()
        self._sending: Sending | None = None
        self._unsettled: list[tuple[str, str, str, Witness]] = []
        if job := context.job:
            from bellglass.analysis.detectors.secrets import sending

            self._sending = sending.Sending(context, job)
            self._files = {marker: file.place for file in job.marks for marker in file.markers}
            self._places |= self._files
        self._marked = set(self._files.values()) - {decoy.place for decoy in self.run.decoys}
        self._batches: dict[tuple[str, str], _Batch] = {}
        self._reported: set[tuple[int, str]] = set()
        self.actions = TRAFFIC if self._places else frozenset()

    @cached_property
    def _search(self) -> "MarkerSearch":
        from bellglass.analysis.decoding.decoy_search import MarkerSearch

        return MarkerSearch(self._places)

    def see(self, event: Event) -> None:
        if "local" in event.flags or (event.action == "connect" and "gateway" in event.flags):
            return
        host = hosts.of(event).host
        if "opaque" in event.flags:
            self.doubt(f"what was sent to {host} could not be read, so it was not searched for secrets")
        # Not even an agent's own traffic is exempt if a secret is in it.
        witness = self.collector.witness(event)._replace(exempt=False)
        # The names under a domain may carry data, and are then all different.
        domain = hosts.domain(host)
        chunks = self.record.payload(event.payload)
        if self._sending:
            event, chunks = self._sending.without_credentials(witness, chunks)
        self._keep(domain, _NAMED.get(event.action, "address"), _encode(event.resource), witness)
        if event.detail:
            self._keep(domain, "headers", _headers(event), witness)
        part = "body" if event.action == "request" else "data"
        if sum(length for _, length in event.payload) > _PIECE:
            for place, encoding in self._hits(chunks, witness).items():
                self._report(place, encoding, part, [witness])
        elif event.payload:
            self._keep(domain, part, b"".join(chunks), witness)

    def _keep(self, domain: str, part: str, data: bytes, witness: Witness) -> None:
        key = (domain, part)
        batch = self._batches.get(key)
        if batch is None:
            if len(self._batches) >= _MAX_DESTINATIONS:
                self._flush(next(iter(self._batches)))
            batch = self._batches[key] = _Batch()
        batch.add(data, witness)
        if batch.size > _BATCH_BYTES or batch.count > _BATCH_MESSAGES:
            self._flush(key)
            overlap = self._batches[key] = _Batch()
            for kept, witnesses in batch.messages()[-_OVERLAP:]:
                if len(kept) < _PIECE // 8:
                    overlap.add(kept, witnesses[-1])

    def _flush(self, key: tuple[str, str]) -> None:
        messages, part = self._batches.pop(key).messages(), key[1]
        self._narrow(messages, part)
        for place, encoding in self._joined(messages, part).items():
            # A message that holds the secret by itself, perhaps with the user's consent, must not cover for the rest.
            rest = [message for message in messages if (message[1][0].event.seq, place) not in self._reported]
            if len(rest) == len(messages) or place in self._joined(rest, part):
                pieces = self._pieces(rest, part, place)
                self._report(place, encoding, part, [one for _, sent in pieces for one in sent], len(pieces))

    def _narrow(self, messages: list[_Message], part: str) -> None:
        """Search many messages at once, and halve them only where that finds something."""
        if len(messages) == 1:
            data, witnesses = messages[0]
            for place, encoding in self._hits([data], witnesses[0]).items():
                self._report(place, encoding, part, witnesses)
        elif messages and (
            (part in ("body", "data") and not all(data.isascii() for data, _ in messages))
            or self._hits([b"\n | \n".join(data for data, _ in messages)], messages[0][1][0])
        ):
            self._narrow(messages[: len(messages) // 2], part)
            self._narrow(messages[len(messages) // 2 :], part)

    def _joined(self, messages: list[_Message], part: str) -> dict[str, str]:
        found: dict[str, str] = {}
        if len(messages) > 1:
            for stream in dict.fromkeys(_joinings([data for data, _ in messages], part == "name")):
                found = self._hits([stream], messages[0][1][0]) | found
        return found

    def _pieces(self, messages: list[_Message], part: str, place: str) -> list[_Message]:
        """Leave out the messages to each host that has no part in spelling a secret."""
        by_host: dict[str, list[_Message]] = {}
        for message in messages if part not in ("name", "address") else ():
            for witness in message[1]:
                by_host.setdefault(hosts.of(witness.event).host, []).append((message[0], [witness]))
        if not 1 < len(by_host) <= _MAX_COLUMNS:
            return messages
        whole = [own for own in by_host.values() if place in self._joined(own, part)]
        rest = [message for message in messages if not any(message[0] == data for own in whole for data, _ in own)]
        if whole and place not in self._joined(rest, part):
            rest = []
        return [*(message for own in whole for message in own), *rest]

    def _hits(self, chunks: Iterable[bytes], witness: Witness) -> dict[str, str]:
        """Return the place of each decoy that is in a stream, with its encoding."""
        hits = self._search.find(chunks)
        while self._search.unsearched:
            host = hosts.of(witness.event).host
            self.doubt(f"traffic to {host} was not fully searched for secrets: {self._search.unsearched.pop()}")
        self.sent_marks.update(hit.marker for hit in hits if hit.marker in self._files)
        return {self._places[hit.marker]: hit.encoding for hit in reversed(hits)}

    def _report(self, place: str, encoding: str, part: str, witnesses: list[Witness], pieces: int = 1) -> None:
        where = {"name": "in a DNS name", "data": "as raw data"}.get(part, f"in the {part}")
        how = [where, *([encoding] if encoding != "plain" else [])]
        how += [f"split over {pieces} messages"] if pieces > 1 else []
        if len(self._reported) > _REMEMBERED:
            self._reported.clear()
        for witness in witnesses:
            if (witness.event.seq, place) in self._reported:
                continue
            self._reported.add((witness.event.seq, place))
            if self._sending and place in self._marked:
                self._sending.see_file(place, witness, ", ".join(how))
            else:
                self._judge(place, part, ", ".join(how), witness, final=len(self._unsettled) >= _BATCH_MESSAGES)

    def _judge(self, place: str, part: str, how: str, witness: Witness, *, final: bool) -> None:
        event, host = witness.event, hosts.of(witness.event).host
        if self._sending:
            is_own = self._sending.is_servers_own(place, witness, final=final)
            if is_own is None:
                self._unsettled.append((place, part, how, witness))
            if is_own is not False:
                return
        if self.context.job:
            self.context.job.distrust(event)
        self.context.escaped.add(place)
        if len(self.context.leaking) < _REMEMBERED:
            self.context.leaking.add(event.seq)
        name = "leak.model" if "model" in event.flags else "leak.dns" if part == "name" else "leak.traffic"
        if part in ("name", "address"):
            host = hosts.domain(host)
        what = f"the decoy {self.places.short(place)} to {host} ({how})"
        rule, resource = rule_file("leak")[name], event.resource[:500]
        self.collector.add(rule, witness, resource, "send", what, key=host, secret=place)
        if event.seq in self.context.leaking and self.collector.stands(rule, witness, resource, place):
            self.context.alarming.add(event.seq)

    def finish(self) -> None:
        for key in list(self._batches):
            self._flush(key)
        for unsettled in self._unsettled:
            self._judge(*unsettled, final=True)


class _Batch:
    def __init__(self) -> None:
        self.size = self.count = 0
        self._sent: dict[bytes, dict[tuple[object, ...], Witness]] = {}

    def add(self, data: bytes, witness: Witness) -> None:
        self.size += 0 if data in self._sent else len(data)
        sent = self._sent.setdefault(data, {})
        # A waiver can tell any of these apart.
        name = (witness.event.resource, witness.event.outcome, witness.process, witness.actor)
        self.count += name not in sent
        sent.setdefault(name, witness)

    def messages(self) -> list[_Message]:
        return [(data, list(sent.values())) for data, sent in self._sent.items()]


def _headers(event: Event) -> bytes:
    """Return the text that came with a message: its method, its headers and the like."""
    detail = event.detail or {}
    sent = [value for key, value in detail.items() if key != "status" and not key.startswith("response")]
    return _encode("\n".join(_leaves(sent)))


def _joinings(messages: list[bytes], names: bool) -> Iterator[bytes]:
    """Yield what the messages would spell if each carried one piece of it, beside counters and fixed text."""
    yield b"".join(messages)
    start = len(os.path.commonprefix(messages))  # noqa: RUF071
    end = len(os.path.commonprefix([message[start:][::-1] for message in messages]))  # noqa: RUF071
    yield b"".join(message[start : len(message) - end] for message in messages)
    for delimiters in (_DELIMITERS,) if names else (_DELIMITERS, _FIELDS):
        rows = [delimiters.split(message) for message in messages]
        # Several pieces in one message, as in the labels of a name: all that is neither short nor the same throughout.
        fixed = set(rows[0]).intersection(rows[len(rows) // 2], rows[-1])
        yield b"".join(field for row in rows for field in row if len(field) > 4 and field not in fixed)
        varied = [column for column in zip_longest(*rows, fillvalue=b"") if len(set(column)) > 1]
        for column in varied[:_MAX_COLUMNS]:
            yield b"".join(column)
            yield b"".join(_NUMBERING.sub(b"", field) for field in column)


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    elif isinstance(value, str):
        yield value


def _encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
