"""Events, findings, runs and eval trials as Arrow tables, which pandas, Polars and DuckDB all read."""

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from bellglass.analysis import rows
from bellglass.analysis.judgement import Judgement
from bellglass.api.judging import MIN_REACH, judged, load_criteria
from bellglass.api.library.keywords import Words, many
from bellglass.api.library.vetting import Vetting
from bellglass.errors import BellglassError, install_extra
from bellglass.loading.load import PathLike, Records, load_all
from bellglass.record.record import Record

if TYPE_CHECKING:
    from pyarrow import Table

    from bellglass.evals.run import Result

_BATCH = 1 << 14
_CRITERIA = {"fail_on": "medium", "rules": (), "waivers": (), "against": None, "strict": False, "min_reach": MIN_REACH}


def events(records: Records | Vetting, *, actions: Words = ()) -> "Table":
    """One row for each event, or for each of `actions`, with its actor and tool call."""
    builder, chosen = _Builder(rows.EVENTS), frozenset(many(actions))
    for record in records.records if isinstance(records, Vetting) else load_all(records):
        for problem in (*record.verify(), *record.run.gaps)[:1]:
            warnings.warn(f"{record.path}: {problem}. Its events may be incomplete.", stacklevel=2)
        rows.each_event(record, chosen, builder.add)
    return builder.table()


def findings(records: Records | Vetting, **criteria: Any) -> "Table":
    """One row for each finding, waived or not. `criteria` are the keywords of `check` that decide a verdict."""
    return _table(rows.FINDINGS, (row for each in _judged(records, criteria) for row in rows.findings(*each)))


def runs(records: Records | Vetting, **criteria: Any) -> "Table":
    """One row for each record, with its verdict under `criteria`."""
    return _table(rows.RUNS, (rows.run(*each) for each in _judged(records, criteria)))


def trials(reports: "Result | PathLike | Iterable[Result | PathLike]") -> "Table":
    """One row for each trial of one or more evals, with a column for each of the user's scorers."""
    from bellglass.api.evals import load_results
    from bellglass.evals.results.rows import TRIALS, trial_rows

    results = load_results(reports)
    scorers = {name: "bool" for result in results for name in result.report.metadata.configuration.scorers}
    return _table(TRIALS | scorers, (row for one in results for row in trial_rows(one.report, one.trials, one.path)))


def _judged(records: Records | Vetting, criteria: Mapping[str, Any]) -> Iterable[tuple[Record, Judgement]]:
    if isinstance(records, Vetting) and not criteria:
        return records.subjects
    given: dict[str, Any] = _CRITERIA | dict(criteria)
    return judged(records.records if isinstance(records, Vetting) else records, load_criteria(**given))


def _table(columns: Mapping[str, str], found: Iterable[rows.Row]) -> "Table":
    builder = _Builder(columns)
    for row in found:
        builder.add(row)
    return builder.table()


class _Builder:
    """Turns rows into columns a batch at a time, since there may be millions."""

    def __init__(self, columns: Mapping[str, str]) -> None:
        try:
            import pyarrow
        except ImportError:
            raise BellglassError("Tables need pyarrow", install_extra("parquet")) from None
        fields = {name: pyarrow.type_for_alias(kind.removesuffix("[]")) for name, kind in columns.items()}
        fields |= {name: pyarrow.list_(fields[name]) for name, kind in columns.items() if kind.endswith("[]")}
        self._arrow, self._schema = pyarrow, pyarrow.schema(fields)
        self._rows: list[rows.Row] = []
        self._batches: list[Any] = []

    def add(self, row: rows.Row) -> None:
        self._rows.append({name: _unicode(value) for name, value in row.items()})
        if len(self._rows) == _BATCH:
            self._flush()

    def table(self) -> "Table":
        self._flush()
        return self._arrow.Table.from_batches(self._batches, self._schema)

    def _flush(self) -> None:
        self._batches.append(self._arrow.RecordBatch.from_pylist(self._rows, self._schema))
        self._rows = []


def _unicode(value: object) -> object:
    """Arrow holds only UTF-8, which a file's name need not be."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    return [_unicode(item) for item in value] if isinstance(value, tuple) else value
