"""The commands that set records side by side: `compare` and `report`."""

from collections.abc import Sequence
from pathlib import Path

from bellglass.analysis.compare.star_graph import Method
from bellglass.analysis.criteria import Criteria
from bellglass.analysis.judge import judge_all
from bellglass.api import python
from bellglass.api.output import Output, printable
from bellglass.errors import BellglassError
from bellglass.loading.load import load_all
from bellglass.record import codec
from bellglass.report.compare import render_comparison

__all__ = ["Method", "compare", "report"]


def compare(paths: Sequence[Path], method: Method, as_json: bool) -> Output:
    comparison = python.compare(paths, method=method)
    return Output(codec.dumps_ascii(comparison, indent=2) if as_json else render_comparison(comparison))


def report(paths: Sequence[Path], out: Path, criteria: Criteria) -> Output:
    from bellglass.report.html.runs import write_report

    records = load_all(paths)
    if inside := next((one for one in records if out.resolve().is_relative_to(one.path.resolve())), None):
        raise BellglassError(f"{out} would change the record {inside.path}", "Write the report beside it")
    out.parent.mkdir(parents=True, exist_ok=True)
    write_report(judge_all(records, criteria), out)
    return Output(printable(str(out)))
