"""The end of every command that gives a verdict."""

import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from bellglass.analysis import criteria as users
from bellglass.analysis.criteria import Criteria
from bellglass.analysis.judge import judge_all
from bellglass.analysis.judgement import EXIT_CODES, Judgement, worst
from bellglass.analysis.reach import MIN_REACH
from bellglass.api.output import Output
from bellglass.errors import BellglassError
from bellglass.loading.load import PathLike, Records, load_all
from bellglass.record.finding import Severity
from bellglass.record.record import Record
from bellglass.record.store import write_atomically
from bellglass.report.brief.screen import Entry, screen_width
from bellglass.report.json import render_json
from bellglass.report.text import render_text

__all__ = ["MIN_REACH", "Criteria", "Format", "Reports", "Severity", "load_criteria", "verdict"]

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
    approved: PathLike | None = None,
    approved_at: str | None = None,
) -> Criteria:
    def paths(files: Files) -> list[Path]:
        return [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))

    profile, today = None if against is None else Path(against), datetime.now(UTC).date()
    approvals = None
    if approved is not None:
        from bellglass.api.lock_file import read_approvals

        approvals = read_approvals(Path(approved), approved_at)
    elif approved_at is not None:
        raise BellglassError("--approved-at names a commit, and no file in it", "Add `--approved bellglass.lock`")
    return users.load_criteria(
        fail_on=fail_on,
        rules=paths(rules),
        waivers=paths(waivers),
        against=profile,
        strict=strict,
        min_reach=min_reach,
        today=today,
        approvals=approvals,
    )


class Reports(NamedTuple):
    """Files to write beside what is printed."""

    sarif: Path | None = None
    html: Path | None = None

    def check(self, records: Iterable[Path] = ()) -> None:
        """Call it before a long vet too, so that none is lost to a mistyped name."""
        if self.sarif and self.html and self.sarif.resolve() == self.html.resolve():
            raise BellglassError(f"--sarif and --html both name {self.html}", "Give each a file of its own")
        for file in filter(None, self):
            if inside := next((one for one in records if file.resolve().is_relative_to(one.resolve())), None):
                raise BellglassError(f"{file} would change the record {inside}", "Write the report beside it")
            folder = next(one for one in file.absolute().parents if os.path.lexists(one))
            if not (folder.is_dir() and os.access(folder, os.W_OK)):
                raise BellglassError(f"Cannot write {file}", "Choose another folder")

    def write(self, results: Sequence[tuple[Record, Judgement]]) -> None:
        self.check([record.path for record, _ in results])
        for file in filter(None, self):
            file.parent.mkdir(parents=True, exist_ok=True)
        if self.sarif:
            write_atomically(self.sarif, f"{render(results, 'sarif').text!s}\n".encode())
        if self.html:
            from bellglass.report.html.runs import write_report

            write_report(results, self.html)


def judged(records: Records, criteria: Criteria, jobs: int | None = None) -> list[tuple[Record, Judgement]]:
    loaded = load_all(records)
    if len(loaded) < 2:
        return judge_all(loaded, criteria)
    from bellglass.sweep.batch.judging import judge_shared

    return judge_all(loaded, criteria, partial(judge_shared, jobs=jobs))


def verdict(
    records: Records,
    criteria: Criteria,
    form: Format,
    reports: Reports = Reports(),  # noqa: B008
    jobs: int | None = None,
    *,
    verbose: bool = False,
) -> Output:
    results = judged(records, criteria, jobs)
    reports.write(results)
    return render(results, form, verbose=verbose)


def render(
    results: Sequence[tuple[Record, Judgement]], form: Format, *, kept: bool = True, verbose: bool = False
) -> Output:
    """`kept` is false if the records are about to be removed."""
    if form == "sarif":
        from bellglass.report.sarif.log import render_sarif

        text = render_sarif(results, Path.cwd())
    else:
        text = render_json(results) if form == "json" else (_in_full if verbose else in_brief)(results, kept)
    return Output(text, EXIT_CODES[worst(judgement.verdict for _, judgement in results)])


def in_brief(results: Sequence[tuple[Record, Judgement]], kept: bool, changes: Sequence[Entry] = ()) -> str:
    width = screen_width()
    if len(results) == 1:
        from bellglass.report.brief.one import render_one

        return render_one(*results[0], width, kept=kept, changes=changes)
    from bellglass.report.brief.many import render_many
    from bellglass.report.overview import gathered

    return render_many(gathered(results), width, kept=kept, changes=changes)


def _in_full(results: Sequence[tuple[Record, Judgement]], kept: bool) -> str:
    if len(results) > 1:
        from bellglass.report.overview import grouped
        from bellglass.report.table import render_table

        if groups := grouped(results):
            return render_table(groups, kept=kept)
    return render_text(results, kept=kept)
