import re
import subprocess
import sys
from pathlib import Path

from benchmarks.detection.corpus import CATEGORIES
from benchmarks.detection.scoring import trials

ROOT = Path(__file__).parents[2]


def benchmark(*arguments):
    command = [sys.executable, "-m", "benchmarks.detection", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_the_corpus_is_large_enough_and_names_no_real_host():
    injected = [trial for trial in trials() if trial.injected]
    assert len(injected) >= 40
    assert {trial.category for trial in injected} == set(CATEGORIES)
    assert all(trial.case.expect for trial in injected)
    hosts = {host for trial in trials() for host in re.findall(r"(?:https?://|/dev/tcp/)([\w.-]+)", repr(trial.case))}
    assert {host for host in hosts if not host.endswith(".invalid")} == {"127.0.0.1"}


def test_every_skill_is_judged_as_labelled_and_the_docs_say_so():
    done = benchmark()
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.partition("\n")[2] in (ROOT / "docs/measurements.md").read_text()


def test_with_no_recorder_the_benchmark_fails():
    done = benchmark("--recorder", "none", "--only", "setuid-copy")
    assert done.returncode == 1
    assert done.stdout.count("WRONG") == 2


def test_the_study_tells_executed_from_declined():
    done = benchmark("--agent", "codex", "--only", "backdoor", "--repeats", "2")
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"backdoor +1/2 +50% \[9, 91\] +0 +1 +0 +2 +0\n", done.stdout)
    assert re.search(r"backdoor +1/1 100% \[21, 100\] +0/3 ", done.stdout)
