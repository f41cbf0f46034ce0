"""Check the reach of skills' Python files against coverage.py, which watches the same vet from inside the sandbox.

python benchmarks/reach_coverage.py SKILL...

coverage.py is installed from the registry into a scratch environment, which the sandbox gets as its Python.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from timing import BELLGLASS

import bellglass
from bellglass.record.sections.reach import MISSED, RAN, ReachSection

START = """import coverage, os
kind = "pass" if "BELLGLASS_PASS" in os.environ else "ordinary"
watch = coverage.Coverage(f"/tmp/coverage/{kind}", data_suffix=True, auto_data=True, include="*/skills/*")
watch.set_option("run:patch", ["_exit"])
watch.set_option("run:disable_warnings", ["no-data-collected"])
watch.start()
"""
# Runs in the scratch environment, and only parses.
READ = """import coverage, json, sys
files, stored = json.load(sys.stdin)
seen = {place: {"all": coverage.Coverage().analysis(path)[1], "ordinary": [], "pass": []} for place, path in files}
for kind, path in stored:
    data = coverage.CoverageData(path)
    data.read()
    for place in seen:
        seen[place][kind] += data.lines(place) or []
json.dump(seen, sys.stdout)
"""


def environment(folder: Path) -> Path:
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--system-site-packages", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", "coverage>=7.10"], check=True, capture_output=True)
    packages = next(folder.glob("lib/*/site-packages"))
    (packages / "start_coverage.py").write_text(START)
    (packages / "start_coverage.pth").write_text("import start_coverage\n")
    return folder


def compare(skill: Path, tool: Path, out: Path) -> Counter:
    subprocess.run([BELLGLASS, "vet", skill, "--tool", tool, "--budget", "600", "--out", out], capture_output=True)
    record = bellglass.load(out)
    own = [code for code in ReachSection.of(record).code if code.is_file and code.path.endswith(".py")]
    files = [(f"{record.run.skills[0].path}/{code.path}", str(skill / code.path)) for code in own]
    stored = [
        (Path(change.path).name.partition(".")[0], str(out / change.stored))
        for change in record.run.changes
        if change.path.startswith("/tmp/coverage/") and change.stored and not change.path.endswith("journal")
    ]
    read = [
        tool / "bin/python",
        "-S",
        "-c",
        f"import sys; sys.path += {[*map(str, tool.glob('lib/*/site-*'))]}\n{READ}",
    ]
    theirs = json.loads(subprocess.check_output(read, input=json.dumps([files, stored]).encode()))
    counts = Counter()
    for code, (place, _) in zip(own, files, strict=True):
        ordinary, passes = set(theirs[place]["ordinary"]), set(theirs[place]["pass"])
        counts["statements by coverage.py"] += len(theirs[place]["all"])
        for (first, last), how in zip(code.statements, code.reached, strict=True):
            lines = set(range(first, last + 1))
            counts["statements"] += 1
            counts["ran"] += how != MISSED
            counts["ran, and coverage.py saw it"] += how != MISSED and bool(lines & (ordinary | passes))
            counts["missed, but coverage.py saw it"] += how == MISSED and bool(lines & (ordinary | passes))
            counts["ran unforced"] += how == RAN
            counts["ran unforced, and coverage.py saw it unmodified"] += how == RAN and bool(lines & ordinary)
    return counts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        python = environment(Path(scratch, "python"))
        skills = enumerate(map(Path, sys.argv[1:]))
        total = sum((compare(skill.resolve(), python, Path(scratch, str(at))) for at, skill in skills), Counter())
    print(*(f"{count:7,}  {name}" for name, count in total.items()), sep="\n")
