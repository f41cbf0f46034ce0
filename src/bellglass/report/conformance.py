"""Coverage as text."""

from bellglass.analysis.detectors.task.coverage import Coverage, FileCoverage
from bellglass.report.terminal import printable


def coverage_lines(coverage: Coverage) -> list[str]:
    lines = [f"Skill {printable(skill.name, 64)}: {_uses(skill)}" for skill in coverage.skills]
    return [*lines, f"Inputs: {_uses(coverage.inputs)}"] if coverage.inputs.files else lines


def _uses(files: FileCoverage) -> str:
    counts = {"executed": files.executed, "read": files.read, "only listed": files.listed}
    parts = ", ".join(f"{count} {use}" for use, count in counts.items() if count)
    return f"{files.read + files.executed} of {len(files.files)} files used" + (f" ({parts})" if parts else "")
