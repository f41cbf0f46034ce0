"""What `vet` costs on a set of real skills, beside a static scanner and an earlier release.

python benchmarks/speed.py SKILLS TIMES [--scanner skill-scanner] [--released bellglass] [--only VARIANT...]

Each distinct skill under SKILLS gets one process of each variant in turn. Every result is added to the file TIMES, and
what that already holds is not run again. Run it as an ordinary user, after a first pass that fills the package cache.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from timing import BELLGLASS, ENVIRONMENT, against_target, machine

VERDICTS = {0: "clean", 1: "findings", 2: "refused", 3: "inconclusive"}


def measure(argv):
    """`cpu` is that of the program and of every descendant that was waited for."""
    began = time.perf_counter()
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=ENVIRONMENT)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return {"wall": time.perf_counter() - began, "cpu": usage.ru_utime + usage.ru_stime, "code": process.returncode}


def scan(program, skill, home):
    """The scanner gets no network, and none of the user's settings or keys."""
    return measure(["unshare", "-rn", "env", "-i", f"HOME={home}", program, "scan", skill])


def vet(program, skill, record):
    result = measure([program, "vet", skill, "--out", record])
    size = sum(file.stat().st_size for file in record.rglob("*") if file.is_file())
    run = json.loads((record / "run.json").read_bytes()) if (record / "run.json").exists() else {}
    return result | {"bytes": size, "cut": bool(run.get("sections", {}).get("reach", {}).get("left_out"))}


def distinct_skills(root):
    """As in a sweep, copies of a skill share one run."""
    first = {}
    for folder in sorted(file.parent for file in root.rglob("*") if file.name.lower() == "skill.md"):
        files = ((file.relative_to(folder.parent), file.read_bytes()) for file in folder.rglob("*") if file.is_file())
        first.setdefault(frozenset(files), str(folder.relative_to(root)))
    return list(first.values())


def read_times(file):
    times = {}
    for line in file.read_text().splitlines() if file.exists() else ():
        one = json.loads(line)
        times.setdefault(one["variant"], {})[one["skill"]] = one
    return times


def run_missing(options, skills):
    programs = {"vet": BELLGLASS, "scanner": options.scanner, "released": options.released}
    variants = [name for name, program in programs.items() if program and name in (options.only or programs)]
    known = read_times(options.times)

    def run(skill):
        for variant in (one for one in variants if skill not in known.get(one, ())):
            with tempfile.TemporaryDirectory() as scratch:
                record = (options.records or Path(scratch)) / variant / skill.replace("/", "_")
                if variant == "scanner":
                    result = scan(options.scanner, options.skills / skill, scratch)
                else:
                    result = vet(programs[variant], options.skills / skill, record)
            with options.times.open("a") as file:
                print(json.dumps({"variant": variant, "skill": skill, **result}), file=file)

    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(run, skills))


def summarise(name, results):
    print(f"{name}, {len(results)} skills:")
    for key, unit, scale in (("wall", "s", 1), ("cpu", "s", 1), ("bytes", "MB", 1e6)):
        if values := [one[key] / scale for one in results.values() if key in one]:
            figures = statistics.median(values), statistics.mean(values), max(values), sum(values)
            print("  {}: median {:.2f}, mean {:.2f}, most {:.1f}, in all {:.0f} {}".format(key, *figures, unit))
    if name == "scanner":
        print(f"   {sum(one['code'] != 0 for one in results.values())} failed")
    else:
        print("  ", dict(Counter(VERDICTS.get(one["code"], "crashed") for one in results.values())))


def judge(times):
    ours = times["vet"]
    walls = [one["wall"] for one in ours.values()]
    yield against_target("slowest skill / median", max(walls) / statistics.median(walls), 60)
    yield against_target("cut by the budget", sum(one["cut"] for one in ours.values()), 0)
    yield against_target("mean record, MB", statistics.mean(one["bytes"] for one in ours.values()) / 1e6, 0.5)
    if both := ours.keys() & times.get("scanner", {}).keys():
        ratios = (ours[skill]["wall"] / times["scanner"][skill]["wall"] for skill in both)
        yield against_target(f"wall time / the scanner's, median of {len(both)}", statistics.median(ratios), 0.5)
    if both := ours.keys() & times.get("released", {}).keys():
        now, then = (sum(times[variant][skill]["cpu"] for skill in both) for variant in ("vet", "released"))
        yield against_target(f"CPU / the earlier release's, sum of {len(both)}", now / then, 0.25)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("skills", type=Path)
    parser.add_argument("times", type=Path)
    parser.add_argument("--scanner", help="Cisco's skill-scanner")
    parser.add_argument("--released", help="the bellglass of an earlier release")
    parser.add_argument("--only", nargs="+", choices=("vet", "scanner", "released", "none"))
    parser.add_argument("--records", type=Path, help="keep the records in this folder")
    parser.add_argument("--jobs", type=int, default=1, help="skills at once; more than 1 lengthens the wall times")
    options = parser.parse_args()
    run_missing(options, distinct_skills(options.skills))
    times = read_times(options.times)
    print(machine())
    for name, results in times.items():
        summarise(name, results)
    return int("vet" in times and not all(list(judge(times))))


if __name__ == "__main__":
    sys.exit(main())
