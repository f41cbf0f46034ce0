"""A sweep's rows as a summary, CSV, Parquet and an HTML index."""

import importlib.util
import io
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from bellglass.analysis.reach import percent
from bellglass.record.finding import SEVERITIES, rank
from bellglass.record.store import write_atomically
from bellglass.report.brief.screen import screen_width
from bellglass.report.csv import render_csv
from bellglass.report.html.page import render_page
from bellglass.report.study.files import FILES
from bellglass.report.terminal import printable
from bellglass.sweep.jobs import Job, Result

VERDICTS = {"findings": "bad", "error": "bad", "inconclusive": "warn", "clean": "good"}
"""In the order in which they need attention, with their tones."""

_COLUMNS = {
    **dict.fromkeys(("kind", "name", "source", "agent", "model"), "string"),
    "repeat": "int64",
    "record": "string",
    "verdict": "string",
    "reason": "string",
    "findings": "int64",
    "severity": "string",
    "rules": "string",
    "passed": "bool",
    "events": "int64",
    **dict.fromkeys(("seconds", "cpu_seconds"), "float64"),
    **dict.fromkeys(("statements", "ran", "forced"), "int64"),
    "reach": "float64",
}
_ROOM = 17
"""Lines for the counts and the named runs, so that with the rest of the summary they fit on one screen."""
_MOST_INDEXED = 20_000


class Row(NamedTuple):
    job: Job
    record: str
    """Within the sweep's folder. Empty if the run left none."""
    result: Result


def write_tables(rows: Sequence[Row], folder: Path) -> list[str]:
    """Write the files, and return a line about each."""
    flat = [_flat(row) for row in rows]
    write_atomically(folder / "results.csv", render_csv(_COLUMNS, flat))
    write_atomically(folder / "index.html", _index(rows).encode())
    parquet = "not written. Install the `parquet` extra and run the sweep again; no run is repeated."
    if importlib.util.find_spec("pyarrow"):
        write_atomically(folder / "results.parquet", _parquet(flat))
        parquet = str(folder / "results.parquet")
    return [f"Index:   {folder / 'index.html'}", f"CSV:     {folder / 'results.csv'}", f"Parquet: {parquet}"]


def remove_tables(folder: Path) -> None:
    """An earlier sweep's or study's tables would be taken for those of one that was interrupted."""
    for name in ("results.csv", "results.parquet", "index.html", *FILES):
        (folder / name).unlink(missing_ok=True)


def summary_lines(rows: Sequence[Row], *, verbose: bool) -> list[str]:
    groups = _groups(rows)
    width, room = max(map(len, groups)), screen_width()
    lines = [" " * width + "".join(f"{verdict:>14}" for verdict in VERDICTS)]
    lines += [
        label.ljust(width) + "".join(f"{own[verdict]:>14}" for verdict in VERDICTS) for label, own in groups.items()
    ]
    urgent = [row for row in _by_urgency(rows) if row.result.verdict != "clean"]
    most = len(urgent) if verbose else max(_ROOM - len(lines) * math.ceil(len(lines[0]) / room), 3)
    if urgent:
        lines.append("")
    for row in urgent[:most]:
        why = ", ".join(row.result.rules) if row.result.verdict == "findings" else row.result.reason
        lines.append(
            printable(f"{row.result.verdict:<12} {row.job.subject.name}: {why}", None if verbose else room - 1)
        )
    return lines + [f"and {len(urgent) - most:,} more, none worse. --verbose names them."] * (len(urgent) > most)


def _groups(rows: Sequence[Row]) -> dict[str, Counter[str]]:
    groups: dict[str, Counter[str]] = {}
    for job, _, result in rows:
        model = job.spec.model or ""
        model = f"scripted model ({Path(model).name})" if model.startswith("script:") else model
        label = printable(
            ", ".join(filter(None, (f"{job.subject.kind}s", Path(job.spec.agent or "").name, model))), 120
        )
        groups.setdefault(label, Counter())[result.verdict] += 1
    return groups


def _by_urgency(rows: Sequence[Row]) -> list[Row]:
    ranks: dict[str, int] = {severity: rank(severity) for severity in SEVERITIES}
    return sorted(rows, key=lambda row: (list(VERDICTS).index(row.result.verdict), -ranks.get(row.result.severity, -1)))


def _flat(row: Row) -> dict[str, Any]:
    subject, spec = row.job.subject, row.job.spec
    fields = msgspec.structs.asdict(row.result) | {"rules": " ".join(row.result.rules), "record": row.record}
    fields |= {"kind": subject.kind, "name": subject.name, "source": subject.source}
    fields |= {"agent": spec.agent or "", "model": spec.model or "", "repeat": row.job.repeat}
    fields["reach"] = (row.result.ran or 0) / row.result.statements if row.result.statements else None
    return {name: printable(fields[name]) if kind == "string" else fields[name] for name, kind in _COLUMNS.items()}


def _parquet(rows: Sequence[dict[str, Any]]) -> bytes:
    import pyarrow
    import pyarrow.parquet

    schema = pyarrow.schema([(name, pyarrow.type_for_alias(kind)) for name, kind in _COLUMNS.items()])
    data = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, schema), data)
    return data.getvalue()


def _index(rows: Sequence[Row]) -> str:
    title, shown = f"A sweep of {len(rows):,} runs", _by_urgency(rows)[:_MOST_INDEXED]
    rules = {rule for row in rows for rule in row.result.rules}
    return render_page(
        "sweep.html",
        title,
        rows=shown,
        total=len(rows),
        groups=_groups(rows),
        rules=rules,
        verdicts=VERDICTS,
        percent=percent,
    )
