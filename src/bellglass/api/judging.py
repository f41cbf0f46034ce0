"""The end of every command that gives a verdict."""

import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from bellglass.analysis import criteria as users
from bellglass.analysis.criteria import Criteria
from bellglass.analysis.judge import judge_all
from bellglass.analysis.judgement import EXIT_CODES, Judgement, worst
from bellglass.analysis.reach import MIN_REACH
from bellglass.api.output import Output
from bellglass.loading.load import PathLike, Records, load_all
from bellglass.record.finding import Severity
from bellglass.record.record import Record
from bellglass.report.json import render_json
from bellglass.report.text import render_text

__all__ = ["MIN_REACH", "Criteria", "Format", "Severity", "load_criteria", "verdict"]

Format = Literal["text", "json", "sarif"]
Files = PathLike | Iterable[PathLike]


def load_criteria(
    *,
    fail_on: Severity,
    rules: Files,
    waivers: Files,
    against: PathLike | None,
    strict: bool,
    min_reach: float = MIN_REACH,
) -> Criteria:
    def paths(files: Files) -> list[Path]:
        return [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))

    profile, today = None if against is None else Path(against), datetime.now(UTC).date()
    return users.load_criteria(
        fail_on=fail_on,
        rules=paths(rules),
        waivers=paths(waivers),
        against=profile,
        strict=strict,
        min_reach=min_reach,
        today=today,
    )


def verdict(records: Records, criteria: Criteria, form: Format) -> Output:
    return render(judge_all(load_all(records), criteria), form)


def render(results: Sequence[tuple[Record, Judgement]], form: Format, *, kept: bool = True) -> Output:
    """`kept` is false if the records are about to be removed."""
    if form == "sarif":
        from bellglass.report.sarif import render_sarif

        text = render_sarif(results, Path.cwd())
    else:
        text = render_json(results) if form == "json" else render_text(results, kept=kept)
    return Output(text, EXIT_CODES[worst(judgement.verdict for _, judgement in results)])
