import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import bellglass
from tests.records import event, make_record
from tests.skills import make_skill

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_example(tmp_path):
    done = subprocess.run(
        [sys.executable, EXAMPLES / "run/api.py"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["clean", "/workspace/sorted.txt", "1.0"]


def test_runs_in_threads_stay_apart(tmp_path):
    def run(name):
        return bellglass.run(
            bellglass.Spec(command=("bash", "-c", f"touch {name}; curl -s {name}.invalid")), tmp_path / name
        )

    with ThreadPoolExecutor() as pool:
        records = dict(zip("abc", pool.map(run, "abc"), strict=True))
    for name, record in records.items():
        assert [change.path for change in record.run.changes] == [f"/workspace/{name}"]
        assert {event.resource for event in record.events() if event.action == "request"} == {f"http://{name}.invalid/"}
        assert bellglass.check(tmp_path / name).verdict == "findings"


def test_a_spec_made_in_python_is_checked_like_a_file(tmp_path):
    with pytest.raises(bellglass.BellglassError, match="`off` is not allowed in `network`"):
        bellglass.run(bellglass.Spec(command=("true",), network="off"), tmp_path / "r")


def _both(cli, path, **options):
    """Return what the command and the function make of the same record and options."""
    flags = [word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)]
    printed = json.loads(cli("check", path, "--format", "json", *flags).stdout)
    judgement = bellglass.check(path, **options)
    assert (judgement.verdict, list(judgement.reasons)) == (printed["verdict"], printed["reasons"])
    assert [one.rule for one in judgement.findings] == [one["rule"] for one in printed["findings"]]
    return judgement


def test_check_finds_what_a_killed_run_did(cli, tmp_path):
    whole = Path(__file__).parents[1] / "compatibility" / "record-1-strace"
    shutil.copytree(whole, tmp_path / "r", ignore=shutil.ignore_patterns("run.json", "events.*"))
    assert "leak" in {one.rule_class for one in _both(cli, tmp_path / "r").findings}
    assert any(one.action == "request" for one in bellglass.load(tmp_path / "r").events())


def test_check_takes_the_rule_files_and_folders_that_the_command_takes(cli, tmp_path):
    make_record(tmp_path / "r/a", [event("read", "/home/agent/.ssh/id_rsa"), event("write", "/workspace/out")])
    make_record(tmp_path / "r/b")
    keys = 'id = "own"\nclass = "leak"\nseverity = "HIGH"\nreason = "r"\nfix = "f"\nactions = ["write"]'
    (tmp_path / "rules.toml").write_text(f'[[rule]]\n{keys}\nafter = ["credential.private-key"]\n')
    assert "own" in {one.rule for one in _both(cli, tmp_path / "r", rules=tmp_path / "rules.toml").findings}
    assert _both(cli, tmp_path / "r", fail_on="CRITICAL").verdict == "clean"


def test_check_refuses_a_subject_s_own_waivers(tmp_path):
    skill = make_skill(tmp_path / "notes", files={"w.toml": (EXAMPLES / "rules/waivers.toml").read_bytes()})
    record = bellglass.run(bellglass.Spec(command=("true",), skills=(str(skill),)), tmp_path / "r")
    with pytest.raises(bellglass.BellglassError, match="cannot supply its own waivers"):
        bellglass.check(record, waivers=[skill / "w.toml"])


def test_a_word_that_the_command_refuses_is_refused(tmp_path):
    record = make_record(tmp_path / "r")
    with pytest.raises(bellglass.BellglassError, match="`severe` is not allowed"):
        bellglass.check(record, fail_on="severe")
    with pytest.raises(bellglass.BellglassError, match="`exact` is not allowed"):
        bellglass.compare([record, record], method="exact")
