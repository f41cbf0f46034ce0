"""Runs a subject's rewritten code in its sandbox, and keeps what that reached."""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from bellglass.record.forcing import FORCING, LOG, STATE, TEXTS
from bellglass.record.run import StepResult
from bellglass.record.sections.reach import FORCED, MISSED, RAN, Code, ReachSection
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.sandbox.protocol import Node
from bellglass.subjects.budget import Budget
from bellglass.subjects.forcing.language import Pass, Rewriter, Rewritten, Setting, Source, Start, unparsed
from bellglass.subjects.stage import Stage

_MOST_LOG_BYTES = 32 << 20
_MOST_NESTING = 3
_LONGEST_TEXT = 2 << 20

Execute = Callable[[Step, Start], StepResult]
"""Runs a pass in the session, for a subject that has to be talked to meanwhile."""


def rewriter(language: str) -> Rewriter:
    """Each is imported only for a subject that has its language."""
    if language == "python":
        from bellglass.subjects.forcing.python import rewriter as python

        return python
    if language == "shell":
        from bellglass.subjects.forcing.shell import rewriter as shell

        return shell
    from bellglass.subjects.forcing.javascript import rewriter as javascript

    return javascript


class Forcer:
    """Holds all of a subject's code. A source's number is its place in `sources`, and embedded code follows them."""

    def __init__(self, session: Session, sources: Iterable[Source]) -> None:
        self._session = session
        self.sources = list(sources)
        self.rewritten: list[Rewritten] = []
        self._outer: dict[int, int] = {}
        """The source that each piece of embedded code lies in."""
        for number, source in enumerate(self.sources):  # it grows by what is embedded
            if len(source.text) > _LONGEST_TEXT:
                rewritten = unparsed(source, f"it is longer than {_LONGEST_TEXT >> 20} MiB")
            else:
                rewritten = rewriter(source.language).rewrite(source, number)
            self.rewritten.append(rewritten)
            for inner in rewritten.embedded if len(list(self._around(number))) < _MOST_NESTING else ():
                self._outer[len(self.sources)] = number
                self.sources.append(inner)
        self._reached = [[MISSED] * len(one.statements) for one in self.rewritten]
        self._steps: list[int] = []
        self._log = b""
        self._damaged = False

    def missed(self, number: int) -> int:
        return self._reached[number].count(MISSED)

    def ran_whole(self, number: int) -> None:
        """Note that an ordinary run took a source that is `straight` to its end, so that it needs no pass."""
        self._reached[number] = [RAN] * len(self._reached[number])

    def run(self, stage: Stage, budget: Budget, starts: Sequence[Start], execute: Execute | None = None) -> None:
        """Give every file and document its first pass, then every one its second, and so on while there is time."""
        first = {start.source: start for start in reversed(starts)}
        inner = [
            replace(first.get([*self._around(number)][-1], Start(0)), source=number, interpreter=(), module="")
            for number in self._outer
            if self._setting.force or not any(self.sources[one].guarded for one in (number, *self._around(number)))
        ]
        groups: dict[tuple[str, Rewriter, bool], list[Start]] = {}
        for start in (*starts, *inner):
            source = self.sources[start.source]
            if self.missed(start.source):
                groups.setdefault((source.path, rewriter(source.language), bool(source.place)), []).append(start)
        if not groups:
            return
        files = [node for one in self.rewritten for node in one.files]
        files += (
            node for one in {rewriter(one.language) for one in self.sources} for node in one.runtime(self._setting)
        )
        self._session.ignore(FORCING)
        with stage.overlaid([*files, Node(LOG)], FORCING, unwatched=STATE):
            waiting = [(path, language.passes(own, self._setting)) for (path, language, _), own in groups.items()]
            for path, passes in waiting:  # it grows by those that may have another pass
                if (one := next(passes, None)) and budget.admits(
                    path, "forcing" if self._setting.force else "counting"
                ):
                    self._run(stage, budget, one, execute or (lambda step, _: self._session.run(step)))
                    waiting.append((path, passes))

    def section(self, shown: Callable[[Source], str] = lambda source: source.text) -> ReachSection:
        """Write the code's text into the record as it may be `shown`, and return what was reached."""
        code = []
        with (self._session.folder / TEXTS).open("wb") as texts:
            for source, rewritten, reached in zip(self.sources, self.rewritten, self._reached, strict=True):
                text = texts.tell(), texts.write(shown(source).encode(errors="replace"))
                head = (source.path, source.language, source.line, rewritten.statements, "".join(reached))
                code.append(Code(*head, text, rewritten.problem, bool(source.place)))
        return ReachSection(self._setting.force, tuple(code), tuple(self._steps), damaged=self._damaged)

    @cached_property
    def _setting(self) -> Setting:
        return Setting(self.sources, self.rewritten, self._session.spec.force, self._session.env, self.missed)

    def _around(self, number: int) -> Iterator[int]:
        while number in self._outer:
            yield (number := self._outer[number])

    def _run(self, stage: Stage, budget: Budget, one: Pass, execute: Execute) -> None:
        session, first = self._session, one.starts[0]
        source = self.sources[first.source]
        stage.refresh()
        stage.provide(node for start in one.starts for node in start.inputs)
        name = shlex.join((source.path, *first.arguments))[:200] if source.place else f"{source.path}:{source.line}"
        timeout = budget.timeout(min(one.seconds, session.spec.limits.timeout))
        self._steps.append(len(session.steps))
        reading, writing = os.pipe()
        os.write(writing, first.feed)
        os.close(writing)
        try:
            step = Step(name, one.argv, env={**first.env, **one.env}, timeout=timeout, linger=0.2, stdin=reading)
            result = execute(replace(step, must_succeed=False, contained=True), first)
        finally:
            os.close(reading)
        self._read_log()
        if result.ending == "timeout" and budget.left <= 0:
            budget.leave_out(source.path)

    def _read_log(self) -> None:
        log = b"".join(self._session.sandbox.read(LOG, _MOST_LOG_BYTES))
        known = len(self._log) if log.startswith(self._log) else 0
        self._damaged |= known < len(self._log)
        self._log = log
        for line in log[known:].splitlines():
            try:
                number, statement, how = line.decode().split()
                reached = self._reached[int(number)]
                if how not in (RAN, FORCED):
                    raise ValueError(how)
                if reached[int(statement)] != RAN:
                    reached[int(statement)] = how
            except (ValueError, IndexError):
                self._damaged = True
