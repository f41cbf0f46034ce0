"""Traffic that could hold a secret in a form that no search sees through."""

import json
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import msgspec

from bellglass.analysis.context.contents import head
from bellglass.record.event import Event, Extents
from bellglass.record.record import Record

_WINDOW = 16
"""In chunks of a record, which are 1 MiB."""
_MOST_SAMPLES = 2000
_ANSWERS = 32
_MOST_KNOWN = 1 << 20
_CLUE = 16
# What a client makes up by itself.
_GENERATED = frozenset({"content-type", "sec-websocket-key", "traceparent", "x-amz-content-sha256"})


class Uploads:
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

        for number, sample in enumerate(opaque_samples(data, media=media) if len(data) >= SIZE else ()):
            clues = [sample[at : at + _CLUE] for at in range(0, SIZE - _CLUE + 1, 4)]
            if number > _MOST_SAMPLES or not any(clue in text for text in self._known() for clue in clues):
                return True
        return False

    def _known(self) -> Iterator[bytes]:
        yield self._given
        self._answered = {one.seq: self._answered.get(one.seq) or self._answer(one) for one in self._answers}
        yield from reversed(self._answered.values())

    @cached_property
    def _given(self) -> bytes:
        """What was fixed before the decoys were made cannot hold one, and a decoy in the clear is a `leak`."""
        run = self._record.run
        files = (f"raw/skills/{skill.name}/{name}" for skill in run.skills for name in skill.files)
        texts = [json.dumps(run.spec), *("".join(decoy.markers) for decoy in run.decoys)]
        stored = (head(self._record, name, _MOST_KNOWN) for name in islice(files, _MOST_SAMPLES))
        return b" ".join([*(text.encode(errors="replace") for text in texts), *stored])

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
