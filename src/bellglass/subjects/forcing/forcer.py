"""Runs a subject's rewritten code in its sandbox, and keeps what that reached."""

import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from bellglass.record.forcing import FORCING, LOG, STATE, TEXTS
from bellglass.record.run import StepResult
from bellglass.record.sections.reach import FORCED, MISSED, RAN, Code, ReachSection
from bellglass.runner.session import Session
from bellglass.runner.step import Step, feeding
from bellglass.sandbox.protocol import Node
from bellglass.subjects.budget import Budget
from bellglass.subjects.forcing.handed import Handed
from bellglass.subjects.forcing.language import (
    HANDED,
    LONGEST_TEXT,
    Pass,
    Rewriter,
    Rewritten,
    Setting,
    Source,
    Start,
    unparsed,
)
from bellglass.subjects.forcing.rewriters import rewriter
from bellglass.subjects.stage import Stage

_MOST_LOG_BYTES = 32 << 20
_MOST_NESTING = 3
_MOST_EMBEDDED = 2000
_MOST_REWRITING_SECONDS = 60
_LANGUAGE_SHARE = 0.2

Execute = Callable[[Step, Start], StepResult]
"""Runs a pass in the session, for a subject that has to be talked to meanwhile."""


class _Turn(NamedTuple):
    round: int
    path: str
    language: Rewriter
    is_file: bool
    passes: Iterator[Pass]


class Forcer:
    """Holds all of a subject's code. A source's number is its place in `sources`, and embedded code follows them."""

    def __init__(self, session: Session, sources: Iterable[Source]) -> None:
        self._session = session
        self.sources: list[Source] = []
        self.rewritten: list[Rewritten] = []
        self._reached: list[list[str]] = []
        self._outer: dict[int, int] = {}
        """The source that each piece of embedded code lies in."""
        self._rewriting = 0.0
        """The CPU seconds that it has taken. Each source has its own limit, but there may be thousands."""
        self._add((None, source) for source in sources)
        self._handed = Handed(self.sources, self.rewritten, session.spec.workdir)
        self._steps: list[int] = []
        self._log = b""
        self._damaged = False

    def missed(self, number: int) -> int:
        return self._reached[number].count(MISSED)

    def is_reached(self, number: int) -> bool:
        """Say whether all of a source has run, with the code that lies in it."""
        inner = (one for one, outer in self._outer.items() if outer == number)
        return not self.missed(number) and not self.rewritten[number].problem and all(map(self.is_reached, inner))

    def ran_whole(self, number: int) -> None:
        """Note that an ordinary run took a source that is `straight` to its end, so that it needs no pass."""
        self._reached[number] = [RAN] * len(self._reached[number])

    def discount(self, number: int) -> None:
        """Note that a source turned out to be no code."""
        self.rewritten[number], self._reached[number] = replace(self.rewritten[number], statements=()), []

    def run(self, stage: Stage, budget: Budget, starts: Sequence[Start], execute: Execute | None = None) -> None:
        """Force the sources, and then the code that they were seen to hand to other interpreters."""
        first, known = {start.source: start for start in reversed(starts)}, 0
        while known < len(self.sources):
            inner = [
                replace(first.get(around[-1], Start(0)), source=number, interpreter=(), module="", serves=False)
                for number in range(known, len(self.sources))
                if (around := list(self._around(number)))
                and (self._setting.force or not any(self.sources[one].guarded for one in (number, *around)))
            ]
            known = len(self.sources)
            self._run_all(stage, budget, [*starts, *inner], execute)
            starts = ()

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

    def _add(self, found: Iterable[tuple[int | None, Source]]) -> None:
        """Each comes with the source that it lies in."""
        waiting = list(found)
        for outer, source in waiting:  # it grows by what is embedded
            number, began = len(self.sources), time.thread_time()
            if outer is not None:
                self._outer[number] = outer
            if problem := source.problem or self._excess(source, number):
                source, rewritten = replace(source, problem=problem), unparsed(source, problem)
            else:
                rewritten = rewriter(source.language).rewrite(source, number)
            self._rewriting += time.thread_time() - began
            self.sources.append(source)
            self.rewritten.append(rewritten)
            self._reached.append([MISSED] * len(rewritten.statements))
            waiting += ((number, inner) for inner in rewritten.embedded)

    def _excess(self, source: Source, number: int) -> str:
        if len(source.text) > LONGEST_TEXT:
            return f"it is longer than {LONGEST_TEXT >> 20} MiB"
        if len(list(self._around(number))) > _MOST_NESTING:
            return "it lies too deep within other code"
        if number in self._outer and len(self._outer) > _MOST_EMBEDDED:
            return "too much code is embedded in other code"
        return "the code before it took too long to parse" if self._rewriting > _MOST_REWRITING_SECONDS else ""

    def _around(self, number: int) -> Iterator[int]:
        while number in self._outer:
            yield (number := self._outer[number])

    def _run_all(self, stage: Stage, budget: Budget, starts: Sequence[Start], execute: Execute | None) -> None:
        """Give every file and document its first pass, then every one its second, and so on while there is time."""
        groups: dict[tuple[str, Rewriter, bool], list[Start]] = {}
        for start in starts:
            source = self.sources[start.source]
            if self.missed(start.source) and not source.problem:
                groups.setdefault((source.path, rewriter(source.language), bool(source.place)), []).append(start)
        if not groups:
            return
        files = [node for one in self.rewritten for node in one.files]
        files += (
            node for one in {rewriter(one.language) for one in self.sources} for node in one.runtime(self._setting)
        )
        self._session.ignore(FORCING)
        self._log = b""
        with stage.overlaid([*files, Node(LOG), Node(HANDED)], FORCING, unwatched=STATE):
            waiting = [_Turn(0, *group, group[1].passes(own, self._setting)) for group, own in groups.items()]
            self._take_turns(stage, budget, waiting, execute or (lambda step, _: self._session.run(step)))
            handed = b"".join(self._session.sandbox.read(HANDED, _MOST_LOG_BYTES))
        if handed:
            workspace = {node.path for node in self._session.sandbox.walk(self._session.spec.workdir)}
            given = {node.path for start in starts for node in start.inputs}
            try:
                self._add(self._handed.read(handed, {*workspace, *given, self._session.spec.home}))
            except (ValueError, IndexError):
                self._damaged = True

    def _take_turns(self, stage: Stage, budget: Budget, waiting: list[_Turn], execute: Execute) -> None:
        """Files come first. Among documents, a language whose libraries load slowly gives way to the others."""
        spent: defaultdict[Rewriter, float] = defaultdict(float)
        share, doing = _LANGUAGE_SHARE * budget.seconds, "forcing" if self._setting.force else "counting"
        while waiting:
            turn = min(waiting, key=lambda one: (one.round, 0 if one.is_file else spent[one.language] // share))
            waiting.remove(turn)
            if (one := next(turn.passes, None)) and budget.admits(turn.path, doing):
                began = budget.spent
                self._run(stage, budget, one, execute)
                spent[turn.language] += budget.spent - began
                waiting.append(turn._replace(round=turn.round + 1))

    def _run(self, stage: Stage, budget: Budget, one: Pass, execute: Execute) -> None:
        session, first = self._session, one.starts[0]
        source = self.sources[first.source]
        stage.refresh()
        stage.provide(node for start in one.starts for node in start.inputs)
        name = shlex.join((source.path, *first.arguments))[:200] if source.place else f"{source.path}:{source.line}"
        timeout = budget.timeout(min(one.seconds, session.spec.limits.timeout))
        self._steps.append(len(session.steps))
        blocks = () if source.place else (self.sources[start.source] for start in one.starts)
        loads = tuple(block.prelude + block.text for block in blocks)
        with feeding(first.feed) as stdin:
            step = Step(name, one.argv, env={**first.env, **one.env}, timeout=timeout, linger=0.2, stdin=stdin)
            result = execute(replace(step, must_succeed=False, contained=True, loads=loads), first)
        self._read_log()
        if session.must_repeat(result):
            self._run(stage, budget, one, execute)
        elif result.ending == "timeout" and budget.left <= 0:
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
