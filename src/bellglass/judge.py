"""How a user wants records judged. The command line and the Python API both go through it."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from bellglass.analysis.check import Approval, check
from bellglass.analysis.detector import DetectorFactory
from bellglass.analysis.finding import Judgement, Severity
from bellglass.analysis.rules.catalogue import BUILT_IN
from bellglass.analysis.waiving import UNUSED
from bellglass.record.record import Record
from bellglass.spec.rule import load_rules
from bellglass.spec.strict import convert
from bellglass.spec.waiver import load_waivers, require_outside


class Judge:
    """Reads the user's files at once, so that a fault in one is found before anything runs."""

    def __init__(
        self,
        *,
        fail_on: Severity = "medium",
        rules: Sequence[Path] = (),
        waivers: Sequence[Path] = (),
        against: Path | None = None,
        strict: bool = False,
    ) -> None:
        self._fail_on: Severity = convert(fail_on, Severity, "`fail_on`")  # type: ignore[arg-type]
        self._strict = strict
        self._rules = load_rules(rules, BUILT_IN)
        self._waivers = [waiver for path in waivers for waiver in load_waivers(path, (*BUILT_IN, *self._rules))]
        self._acceptances = [*waivers, *filter(None, [against])]
        self._detectors: list[DetectorFactory] = []
        self._approved: Approval | None = None
        if against:
            from bellglass.analysis.drift import approved, drift_detector
            from bellglass.spec.profile import load_profile

            profile = load_profile(against)
            self._detectors, self._approved = [drift_detector(profile)], functools.partial(approved, profile)

    def refuse_own_files(self, subjects: Iterable[str | Path]) -> None:
        """Stop if the waivers or the profile lie in one of these folders."""
        require_outside(self._acceptances, map(Path, subjects))

    def judge(self, records: Iterable[Record]) -> list[tuple[Record, Judgement]]:
        """A waiver that no record had a use for is noted once, at the end."""
        results = [(record, self._check(record)) for record in records]
        unused = [
            note
            for _, last in results[-1:]
            for note in last.notes
            if note.startswith(UNUSED) and all(note in judgement.notes for _, judgement in results)
        ]
        for number, (record, judgement) in enumerate(results):
            notes = [note for note in judgement.notes if not note.startswith(UNUSED)]
            results[number] = record, replace(judgement, notes=(*notes, *unused * (number == len(results) - 1)))
        return results

    def _check(self, record: Record) -> Judgement:
        if self._acceptances:
            self.refuse_own_files(_subject_folders(record))
        return check(
            record,
            fail_on=self._fail_on,
            rules=self._rules,
            waivers=self._waivers,
            today=datetime.now(UTC).date(),
            strict=self._strict,
            detectors=self._detectors,
            approved=self._approved,
        )


def _subject_folders(record: Record) -> Iterator[Path]:
    run = record.run
    server = run.sections.get("mcp")
    code = server.get("code") if isinstance(server, dict) else None
    named = [*(skill.source for skill in run.skills), run.spec.get("task"), *(code if isinstance(code, list) else ())]
    yield record.path
    yield from (Path(run.started_in, name) for name in named if name and isinstance(name, str) and "\0" not in name)
