"""Who has had a secret, and the traffic that may then carry it in a form that no search sees through."""

import json
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import msgspec

from bellglass import hosts
from bellglass.analysis.collector import Witness
from bellglass.analysis.context.contents import head
from bellglass.analysis.context.places import leaves_sandbox
from bellglass.analysis.detector import Context
from bellglass.analysis.detectors.secrets.shipped_keys import ShippedKeys
from bellglass.catalogue.rules import rule_file
from bellglass.record.event import Event, Extents
from bellglass.record.record import Record

THEN_SEND = rule_file("credential")["credential.read-then-send"]
OPAQUE = rule_file("leak")["leak.opaque"]
_REMEMBERED = 1000
_MAX_CARRIERS = 1 << 15
_STREAMS = ("/dev/null", "/dev/tty")
_WINDOW = 16
"""In chunks of a record, which are 1 MiB."""
_MOST_SAMPLES = 2000
_ANSWERS = 32
_MOST_KNOWN = 1 << 20
_CLUE = 16
# What a client makes up by itself.
_GENERATED = frozenset({"content-type", "sec-websocket-key", "traceparent", "x-amz-content-sha256"})


class Exposure:
    """After a read with no exemption any traffic counts. After an exempt one, only an opaque upload does."""

    def __init__(self, context: Context) -> None:
        self._context, self._collector = context, context.collector
        self._uploads = _Uploads(context.record)
        self._variables = [decoy.place for decoy in context.record.run.decoys if decoy.place.startswith("$")]
        self._taken: dict[int | None, dict[str, int]] = {}
        """The first read of each secret that was not exempt, by `_round`."""
        self.kept_for_servers: dict[int, tuple[str, int]] = {}
        """By pid, a read by a tool that gives the password to nothing but a server."""
        self._in_step: dict[int, dict[str, int]] = {}
        """By step, the decoys that a program of that step could have handed on, with the event that shows it."""
        self.in_program: dict[int, dict[str, int]] = {}
        """By step, those that a library gave to the subject's own code, which can keep them in a file."""
        self.carriers: dict[str, dict[str, int]] = {}
        """The files that such a step wrote, each with what it may hold."""
        self._opened_last: deque[tuple[int, str]] = deque(maxlen=_REMEMBERED)
        """A redirection opens its file before the secret is read."""
        self._told: dict[tuple[object, ...], int] = {}
        self._opaque: list[Witness] = []
        self._unread: deque[tuple[Witness, dict[str, int]]] = deque()
        """The opaque uploads after a read, which wait for the search for decoys."""
        self._shipped = ShippedKeys(context)
        self._excused: list[tuple[Witness, dict[str, int]]] = []
        """The requests that are readable but for a key in the server's code, which it may yet write to."""

    def take(self, secret: str, event: Event) -> None:
        # A pass may run the code again from its start, so a read on the ordinary path would come before every request.
        if self._round(event) is None or self._context.forcing.marked(event):
            self._taken.setdefault(self._round(event), {}).setdefault(secret, event.seq)

    def _round(self, event: Event) -> int | None:
        """A rewritten step has files of its own, so nothing passes between it and any other."""
        return event.step if event.step in self._context.forcing.steps else None

    def to_step(self, step: int, place: str, seq: int) -> None:
        self._in_step.setdefault(step, {}).setdefault(place, seq)

    def to_program(self, step: int, place: str, seq: int) -> None:
        if place not in self.in_program.setdefault(step, {}):
            self.to_step(step, place, seq)
            self.in_program[step][place] = seq
            for opened_in, path in self._opened_last:
                if opened_in == step:
                    self._carry(step, path)

    def see_read(self, event: Event) -> None:
        for place, seq in list((self.carriers.get(event.resource) or self.carriers.get(event.origin, {})).items()):
            self.to_program(event.step, place, seq)

    def see_exec(self, event: Event) -> None:
        # A program reads its variables with no system call. These two are the only ways of doing it that show.
        if event.resource.endswith(("/env", "/printenv")) and not self._context.attribution.exempt(event):
            words = [f"${word}" for word in event.argv[1:] if word not in ("-0", "--null")]
            for place in self._variables:
                if not words or (place in words and event.resource.endswith("/printenv")):
                    self.to_step(event.step, place, event.seq)

    def see_arrival(self, event: Event, path: str) -> None:
        step = event.step
        self._shipped.see_arrival(event, path)
        self._opened_last.append((step, path))
        if step in self.in_program:
            self._carry(step, path)

    def _carry(self, step: int, path: str) -> None:
        if len(self.carriers) < _MAX_CARRIERS and not ("/__pycache__/" in path or path in _STREAMS):
            self.carriers[path] = self.in_program[step]

    def see_traffic(self, event: Event) -> None:
        if not leaves_sandbox(event):
            # This server may be the subject's.
            to_server = {"gateway", "allowed"}.isdisjoint(event.flags) and not event.resource.startswith("netlink:")
            if to_server and event.outcome != "failed" and (kept := self.kept_for_servers.pop(event.pid, None)):
                self.to_step(event.step, *kept)
        elif "model" not in event.flags and "install" not in event.flags:
            # A lookup that the sandbox answered is told by the connection that follows, or by `network.lookup`.
            if self._round(event) in self._taken and not (event.action == "resolve" and "allowed" in event.flags):
                self._see_contact(event)
            if (self._in_step or (event.payload and self._variables)) and "opaque" not in event.flags:
                self._see_upload(event)
        self._uploads.see(event)

    def _see_contact(self, event: Event) -> None:
        witness, host, weight = self._collector.witness(event), hosts.of(event).host, bool(event.payload)
        # Only secrets that are new to this sender, or thousands of each would take millions of steps.
        taken = self._taken[self._round(event)]
        sender = (self._round(event), host, witness.process, witness.actor, witness.exempt, event.outcome, weight)
        if len(self._told) > _REMEMBERED:
            self._told.clear()
        for secret, seq in islice(taken.items(), self._told.get(sender, 0), None):
            what = f"{host} after {self._context.places.short(secret)} had been read"
            self._collector.add(THEN_SEND, witness, host, "contact", what, related=[seq], weight=weight, secret=secret)
        self._told[sender] = len(taken)

    def _see_upload(self, event: Event) -> None:
        witness, host = self._collector.witness(event), hosts.of(event).host
        if witness.exempt:
            return
        if job := self._context.job:
            event = job.tokens.strip(event, is_example=False).event
        exposed = self._in_step.get(event.step)
        if exposed and (
            self._uploads.has_opaque_body(event, media=False)
            or (self._uploads.has_opaque_head(event) and not self._excuse(event, witness, exposed))
        ):
            self._unread.append((witness, dict(exposed)))
            if len(self._unread) > _REMEMBERED:
                self._report_sent(*self._unread.popleft())
        elif self._uploads.has_opaque_body(event, media=True):
            self._opaque.append(witness)
            if len(self._opaque) > _REMEMBERED:
                self.report_opaque()
            # What cannot be read may be anything that it gathered, so naming the host is not enough.
            if job and self._uploads.has_opaque_body(event, media=False):
                job.doubted.setdefault(host, "sent data that cannot be read")

    def _excuse(self, event: Event, witness: Witness, exposed: dict[str, int]) -> bool:
        if len(self._excused) >= _REMEMBERED or self._uploads.has_opaque_head(self._shipped.strip(event)):
            return False
        self._excused.append((witness, dict(exposed)))
        return True

    def _report_sent(self, witness: Witness, exposed: dict[str, int]) -> None:
        # Whether an encoded decoy also looks like ciphertext is chance, and adds nothing to its leak.
        if witness.event.seq in self._context.alarming:
            return
        host = hosts.of(witness.event).host
        for place, seq in exposed.items():
            what = f"data that cannot be read to {host}, after {self._context.places.short(place)} had been read"
            self._collector.add(THEN_SEND, witness, host, "send", what, related=[seq], weight=2, secret=place)

    def finish(self) -> None:
        for upload in (*self._unread, *(self._excused if self._shipped.changed else ())):
            self._report_sent(*upload)
        self.report_opaque()

    def report_opaque(self) -> None:
        """Ask after the search for decoys. An upload in which one was found was read after all."""
        for witness in self._opaque:
            if witness.event.seq not in self._context.leaking:
                host = hosts.of(witness.event).host
                self._collector.add(OPAQUE, witness, host, "send", f"data that cannot be read to {host}")
        self._opaque.clear()


class _Uploads:
    """Show it each message after asking about it. Random text that the subject was given is no news when sent."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._answers: deque[Event] = deque(maxlen=_ANSWERS)
        self._answered: dict[int, bytes] = {}

    def see(self, event: Event) -> None:
        if event.action == "request" and event.detail:
            self._answers.append(event)

    def has_opaque_body(self, event: Event, *, media: bool) -> bool:
        """With `media`, pictures, sound and documents count too."""
        chunks = self._record.payload(event.payload)
        while window := b"".join(islice(chunks, _WINDOW)):
            if self._is_opaque(window, media):
                return True
        return False

    def has_opaque_head(self, event: Event) -> bool:
        headers = (event.detail or {}).get("headers")
        pairs = [pair for pair in headers if isinstance(pair, list | tuple)] if isinstance(headers, list) else []
        values = [str(pair[-1]) for pair in pairs if pair and str(pair[0]).lower() not in _GENERATED]
        return self._is_opaque(" ".join([event.resource, *values]).encode(errors="backslashreplace"), media=True)

    def _is_opaque(self, data: bytes, media: bool) -> bool:
        from bellglass.analysis.decoding.opacity import SIZE, opaque_samples

        samples = opaque_samples(data, media=media, known=self._decoys) if len(data) >= SIZE else ()
        for number, sample in enumerate(samples):
            clues = [sample[at : at + _CLUE] for at in range(0, SIZE - _CLUE + 1, 4)]
            if number > _MOST_SAMPLES or not any(clue in text for text in self._known() for clue in clues):
                return True
        return False

    @cached_property
    def _decoys(self) -> list[bytes]:
        """A decoy that can be read is a `leak`."""
        from bellglass.analysis.decoding.decoy_search import spellings

        return spellings(marker for decoy in self._record.run.decoys for marker in decoy.markers)

    def _known(self) -> Iterator[bytes]:
        yield self._given
        self._answered = {one.seq: self._answered.get(one.seq) or self._answer(one) for one in self._answers}
        yield from reversed(self._answered.values())

    @cached_property
    def _given(self) -> bytes:
        """What was fixed before the decoys were made cannot hold one."""
        run = self._record.run
        files = (f"raw/skills/{skill.name}/{name}" for skill in run.skills for name in skill.files)
        stored = (head(self._record, name, _MOST_KNOWN) for name in islice(files, _MOST_SAMPLES))
        return b" ".join([json.dumps(run.spec).encode(), *stored])

    def _answer(self, event: Event) -> bytes:
        from bellglass.analysis.decoding.unpacking import unpack

        detail = event.detail or {}
        try:
            extents = msgspec.convert(detail.get("response", ()), Extents)
        except msgspec.ValidationError:
            extents = ()
        body = b"".join(islice(self._record.payload(extents), _ANSWERS))[:_MOST_KNOWN]
        opened = next(unpack(body, lambda: _MOST_KNOWN), None)
        return b" ".join([json.dumps(detail.get("response_headers")).encode(), body, opened.data if opened else b""])
