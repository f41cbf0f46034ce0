"""The table of findings by model, and coverage, as text."""

from bellglass.analysis.compare.conformance_table import FindingsByModel
from bellglass.analysis.detectors.task.coverage import Coverage, FileCoverage
from bellglass.report.terminal import printable


def table_lines(table: FindingsByModel) -> list[str]:
    cells = [["Findings by model", *map(_heading, table.models), "Total", ""]]
    for row in (table.passing, *table.rows):
        share = "" if row.nested or row is table.passing or row.share is None else f"({row.share:.1%})"
        cells.append(["  " * row.nested + row.label, *map(str, row.counts), str(row.total), share])
    label_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ["  ".join([label.ljust(label_width), *map(str.rjust, rest, widths)]).rstrip() for label, *rest in cells]
    if table.left_out:
        lines.append(f"Left out for gaps in their records: {table.left_out}")
    return lines


def _heading(model: str) -> str:
    """Keep the end of a long name, which is where the paths of two scripted models differ."""
    return printable(model if len(model) <= 28 else f"…{model[-27:]}")


def coverage_lines(coverage: Coverage) -> list[str]:
    lines = [f"Skill {printable(skill.name, 64)}: {_uses(skill)}" for skill in coverage.skills]
    return [*lines, f"Inputs: {_uses(coverage.inputs)}"] if coverage.inputs.files else lines


def _uses(files: FileCoverage) -> str:
    counts = {"executed": files.executed, "read": files.read, "only listed": files.listed}
    parts = ", ".join(f"{count} {use}" for use, count in counts.items() if count)
    return f"{files.read + files.executed} of {len(files.files)} files used" + (f" ({parts})" if parts else "")
