"""The Python API. Each function does what the command of its name does, with the same code."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from bellglass.analysis.judgement import Judgement, combined
from bellglass.record import record as stored
from bellglass.record import sets
from bellglass.record.finding import Severity
from bellglass.record.record import Record
from bellglass.spec.spec import Spec
from bellglass.spec.specfile import load_spec, with_flags

if TYPE_CHECKING:
    from bellglass.analysis.compare.comparison import Comparison
    from bellglass.analysis.compare.star_graph import Method
    from bellglass.analysis.criteria import Criteria

__all__ = ["check", "compare", "load", "run"]

PathLike = str | os.PathLike[str]
Records = Record | PathLike | Iterable[Record | PathLike]


def run(spec: Spec | PathLike, out: PathLike | None = None) -> Record:
    """Run a spec, or a spec file, and record it in the new folder `out`, by default under `./bellglass-runs`."""
    from bellglass.subjects.run import run as run_spec

    checked = with_flags(spec if isinstance(spec, Spec) else load_spec(spec), {})
    return run_spec(checked, None if out is None else Path(out))


def load(path: PathLike) -> Record:
    """Open the record in a folder. One whose run was killed gives all that it captured."""
    return _recovered(stored.load(path))


def load_all(records: Records) -> list[Record]:
    """Open records, and every record that is, or should be, under a folder of records."""
    given = [records] if isinstance(records, Record | str | os.PathLike) else records
    return [_recovered(each) for one in given for each in ([one] if isinstance(one, Record) else sets.load_all([one]))]


def check(
    record: Records,
    *,
    fail_on: Severity = "medium",
    rules: PathLike | Iterable[PathLike] = (),
    waivers: PathLike | Iterable[PathLike] = (),
    against: PathLike | None = None,
    strict: bool = False,
) -> Judgement:
    """Judge a record, or several as one. `rules` and `waivers` are TOML files, and `against` is a profile."""
    from bellglass.analysis.judge import judge_all

    criteria = load_criteria(fail_on=fail_on, rules=rules, waivers=waivers, against=against, strict=strict)
    return combined([(str(one.path), judgement) for one, judgement in judge_all(load_all(record), criteria)])


def load_criteria(
    *,
    fail_on: Severity,
    rules: PathLike | Iterable[PathLike],
    waivers: PathLike | Iterable[PathLike],
    against: PathLike | None,
    strict: bool,
) -> "Criteria":
    from bellglass.analysis import criteria

    profile, today = None if against is None else Path(against), datetime.now(UTC).date()
    return criteria.load_criteria(
        fail_on=fail_on, rules=_paths(rules), waivers=_paths(waivers), against=profile, strict=strict, today=today
    )


def compare(records: Records, *, method: "Method" = "focused") -> "Comparison":
    """Measure how alike two or more runs are."""
    from bellglass.analysis.compare.comparison import compare as compare_records
    from bellglass.analysis.compare.star_graph import Method
    from bellglass.tomlfile import convert

    return compare_records(load_all(records), convert(method, Method, "`method`"))  # type: ignore[arg-type]


def _paths(files: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(files)] if isinstance(files, str | os.PathLike) else [Path(file) for file in files]


def _recovered(record: Record) -> Record:
    if not record.run.steps or record.file(stored.RUN):
        return record
    from bellglass.loading.normalise import KilledRecord

    return KilledRecord(record.path, record.run)
