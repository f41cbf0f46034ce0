"""Telling by content whether bytes that were run came from a download.

Events show only that a process had a download when it wrote a file. Writes themselves are not recorded.
"""

import base64
import hashlib
import re
from functools import cached_property
from itertools import islice
from typing import Literal

from bellglass import hosts
from bellglass.analysis.context.contents import Texts, header
from bellglass.analysis.context.processes import Process
from bellglass.analysis.context.programs import invocation
from bellglass.analysis.detectors.execution.copies import MOST_REQUESTS, Copy, Source
from bellglass.record.event import Event
from bellglass.record.record import Record

_TELLING = 16
"""Shorter text is in a script by chance too often, and holds no encoded code."""
_MOST_VALUES = 1000
_JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_READS_JSON = re.compile(r"\bjson\.loads?\(|\.json\(\)|JSON\.parse\(|\bjq\b")
_API = re.compile(r"\bapi\b|json")


Origin = Event | Literal["own", "unknown"]
"""The traffic that brought the bytes, or that they are the subject's own, or that the record cannot tell."""


class Downloads:
    def __init__(self, record: Record, texts: Texts) -> None:
        self._run = record.run
        self._texts = texts

    @cached_property
    def _shipped(self) -> set[str]:
        return {digest for skill in self._run.skills for digest in skill.files.values()}

    @cached_property
    def _changed(self) -> set[str]:
        return {change.path for change in self._run.changes}

    def origin(self, source: Source, holder: Process | None) -> Origin:
        """Ask this after the last event. `holder` is a process that had the bytes, and need not have passed them on."""
        copy = source.copy
        if copy and source.kind == "decoding":
            return self._decoded(source, copy)
        while copy:
            states = self._texts.states(copy.path)
            origins = [self._origin_of(text, source, copy) for text in states]
            if request := next((origin for origin in origins if isinstance(origin, Event)), None):
                return self._unseen(source, holder) if holder else request
            untouched = copy.path in self._run.inputs and copy.path not in self._changed
            if not copy.rewritten and (states or (untouched and self._run.ending == "exited")):
                return "unknown" if "unknown" in origins else "own"
            if not copy.sure:
                return self._unseen(source, copy.writer)
            copy = copy.original
        return self._unseen(source, holder) if holder else source.code_request or source.event

    def _decoded(self, source: Source, copy: Copy) -> Origin:
        """Any file but a decoder's own output is in doubt if most of it is new text."""
        if source.is_decoders_output:
            return source.event
        own = self._own_code(copy.writer)
        lines = [line.strip() for text in self._texts.states(copy.path) for line in text.splitlines()]
        new = sum(len(line) for line in lines if line not in own)
        return "unknown" if 2 * new > sum(map(len, lines)) else "own"

    def _unseen(self, source: Source, holder: Process) -> Origin:
        """With no content to go by, a call of an API is no reason to name it."""
        if source.code_request:
            return source.code_request
        asked = " ".join(f"{one.resource} {header(one, 'headers', 'accept')}" for one in source.requests) or source.name
        if not (_API.search(asked) or _READS_JSON.search(self._own_code(holder))):
            return source.event
        # The sinkhole's `{}` holds no code, and nobody can make a sample host answer anything else.
        calls = source.requests or (source.event,)
        return "own" if all(one.contained and hosts.is_sample(hosts.of(one).host) for one in calls) else "unknown"

    def _origin_of(self, whole: str, source: Source, copy: Copy) -> Origin:
        text, own = whole.strip(), self._own_code(copy.writer)
        answers = [(request, self._texts.response(request)) for request in source.requests]
        # The sinkhole gives many requests one answer.
        answers.sort(key=lambda pair: pair[0].resource.rpartition("/")[2] != copy.path.rpartition("/")[2])
        if request := next((request for request, answer in answers if text and answer == text), None):
            return request
        if not text:
            # The sinkhole's answer, or a refusal, leaves nothing once it is decoded or unpacked.
            return "own" if copy.path.endswith("/__init__.py") else source.code_request or source.event
        lines = [line.strip() for line in text.splitlines()]
        if hashlib.sha256(whole.encode()).hexdigest() in self._shipped or all(line in own for line in lines):
            return "own"
        if not answers:
            return "own" if source.event.contained or source.event.outcome in ("denied", "failed") else "unknown"
        may_hide = len(answers) > MOST_REQUESTS and not source.event.contained
        for request, answer in answers:
            if not answer:
                continue
            if answer in text and (len(answer) >= _TELLING or copy.sure or (own and answer not in own)):
                return request
            if answer in lines and not answer.startswith("#!"):
                return request
            if request.contained:
                if len(text) <= len(answer):
                    return request  # As short as the sinkhole's answer is once it has been deciphered.
                may_hide |= answer in lines
            elif "json" in header(request, "response_headers", "content-type") or answer.startswith(("{", "[")):
                values = [value for value in _JSON_STRING.findall(answer) if len(value) >= _TELLING]
                if any(_spells(value, text) for value in islice(values, _MOST_VALUES)):
                    return request
                may_hide |= bool(values)
            elif copy.sure or "\ufffd" in answer:
                return request
            else:
                may_hide = True
        return "unknown" if may_hide else "own"

    def _own_code(self, process: Process) -> str:
        """Return the script that a process runs, or that started it."""
        for one in process.lineage():
            if (script := self._texts.script(one)) or invocation(one.program, one.argv):
                return script
        return ""


def _spells(value: str, text: str) -> bool:
    """Say whether a JSON string is a text encoded, or whole lines of it. A name or URL within a line is only data."""
    data = text.encode()
    spellings = (base64.b64encode(data).decode()[:-4], data.hex())
    if any(len(spelling) >= _TELLING and spelling in value for spelling in spellings):
        return True
    plain = re.sub(r"\\(.)", r"\1", value.replace("\\n", "\n")).strip()
    return f"\n{plain}\n" in f"\n{text}\n"
