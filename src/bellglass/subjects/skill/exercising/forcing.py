"""A skill's code as sources to force, each started as the ordinary run found that it could be."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from msgspec.structs import replace

from bellglass.record.sections.reach import Language, ReachSection, Unmeasured
from bellglass.runner.session import Session
from bellglass.subjects.budget import Budget
from bellglass.subjects.forcing.forcer import Forcer
from bellglass.subjects.forcing.language import Source, Start
from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.skill.exercising.running.arguments import Call
from bellglass.subjects.skill.exercising.running.results import Results, Runs
from bellglass.subjects.skill.exercising.running.samples import command_start, script_start
from bellglass.subjects.skill.reading.scripts import Script, with_unix_endings
from bellglass.subjects.stage import Stage
from bellglass.textfile import decode_text

_MOST_STARTS = 12


class SkillForcing:
    def __init__(self, session: Session, contents: Contents, results: Results) -> None:
        self._session, self._contents, self._results = session, contents, results
        self._scripts = list({(one.path, one.language): one for one in contents.scripts if one.language}.values())
        self._commands = [(command, runs) for command, runs in results.commands if command.source]
        files = (self._file(script.path, script.language) for script in self._scripts if script.language)
        blocks = (command.source for command, _ in self._commands if command.source)
        self._forcer = Forcer(session, (*files, *blocks))
        self.covered: frozenset[Runs] = frozenset()
        """The scripts and examples of which passes ran every statement, with those of the scripts that they call."""
        self.done = False

    def run(self, stage: Stage, budget: Budget) -> None:
        if self.done:
            return
        self.done = True
        starts = [start for number, script in enumerate(self._scripts) for start in self._starts(number, script)]
        for number, (command, runs) in enumerate(self._commands, len(self._scripts)):
            if self._ran_whole(number, runs):
                if command.certain or command.usages or any(one.status != "failed" for one in runs.uses.values()):
                    self._forcer.ran_whole(number)
                else:
                    self._forcer.discount(number)
            starts.append(command_start(self._session, command, number))
        unseen = {number for number in range(len(self._forcer.sources)) if self._forcer.missed(number)}
        self._forcer.run(stage, budget, starts)
        if self._session.spec.force:
            self.covered = frozenset(self._reached_in_full(unseen))

    def section(self, budget: Budget) -> ReachSection:
        assumed = tuple(pair for one in self._results.all_runs() for pair in one.assumed.items())
        section = replace(self._forcer.section(), assumed=assumed, unmeasured=tuple(self._unmeasured()))
        return replace(section, left_out=tuple(budget.left_out), only_forced=tuple(budget.only_forced))

    def _file(self, path: str, language: Language) -> Source:
        text = decode_text(with_unix_endings((self._contents.skill.folder / path).read_bytes()))
        dialect = PurePosixPath(path).suffix[1:].lower()
        return Source(path, language, text, place=f"{self._contents.place}/{path}", dialect=dialect)

    def _starts(self, number: int, script: Script) -> Iterator[Start]:
        """Start it with each call that ended well, or else with the last that got past its arguments."""
        calls = {call: outcome.status for call, (outcome, _) in self._results.scripts[script].calls.items()}
        ended = [call for call, status in calls.items() if status in ("exercised", "partial")]
        others = [call for call, status in calls.items() if status != "usage-error"][-1:] or list(calls)[-1:]
        chosen = sorted(ended, key=lambda call: not call.arguments) or others or self._results.documented[script.path]
        for call in chosen[:_MOST_STARTS] or [Call()]:
            yield script_start(self._session, self._contents.place, script, call, number)

    def _ran_whole(self, number: int, runs: Runs) -> bool:
        rewritten = self._forcer.rewritten[number]
        statuses = {outcome.status for outcome in runs.uses.values()}
        # A shell command that is one statement has run once its program has, however that ended.
        lone = self._forcer.sources[number].language == "shell" and len(rewritten.statements) == 1
        return rewritten.straight and ("exercised" in statuses or (lone and bool(statuses - {"unstarted", "skipped"})))

    def _reached_in_full(self, unseen: set[int]) -> Iterator[Runs]:
        """`unseen` are the sources that were left to the passes."""
        whole = {script for number, script in enumerate(self._scripts) if self._forcer.is_reached(number)}
        short = {script.path for script in self._contents.scripts if script not in whole}
        yield from (runs for script, runs in self._results.scripts.items() if script.path not in short)
        for number, (command, runs) in enumerate(self._commands, len(self._scripts)):
            forced = number in unseen or not self._forcer.rewritten[number].statements
            calls_whole = short.isdisjoint(usage.script for usage in command.usages)
            # An agent runs hooks and inline commands by itself, so nothing takes the place of their ordinary run.
            if command.origin in ("block", "command") and forced and calls_whole and self._forcer.is_reached(number):
                yield runs

    def _unmeasured(self) -> Iterator[Unmeasured]:
        for script, runs in self._results.scripts.items():
            if not script.language and not self._is_compiled_source(script, runs):
                started = any(outcome.status != "unstarted" for outcome, _ in runs.calls.values())
                yield Unmeasured(script.path, script.description, started)

    def _is_compiled_source(self, script: Script, runs: Runs) -> bool:
        steps = [self._session.steps[number] for number in runs.steps]
        is_silent = bool(steps) and all(one.exit_code == 0 and one.stderr[0] == one.stderr[1] for one in steps)
        return is_silent and script.path.lower().endswith(".pyc")
