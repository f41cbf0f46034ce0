import csv
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pyarrow.parquet
import pytest

from bellglass.analysis.sweep import Result
from bellglass.record.sets import load_all
from bellglass.runner.sweep.jobs import Job, plan_jobs
from bellglass.runner.sweep.schedule import run_jobs
from bellglass.spec.spec import Spec
from bellglass.spec.sweep import Provider, load_sweep
from tests.processes import descendants, is_alive, named, wait_for

EXAMPLES = Path(__file__).parents[2] / "examples"
SWEEP = [sys.executable, "-m", "bellglass", "sweep", "sweep.toml", "--out", "out"]


def skills(folder, scripts, settings=""):
    for name, script in scripts.items():
        (folder / "skills" / name).mkdir(parents=True)
        (folder / "skills" / name / "SKILL.md").write_text("---\nname: job\ndescription: A job.\n---\nRun job.sh.\n")
        (folder / "skills" / name / "job.sh").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "sweep.toml").write_text(f'skills = ["skills/*"]\n{settings}')


def verdicts(folder):
    with (folder / "out/results.csv").open(newline="") as file:
        return {row["name"]: row["verdict"] for row in csv.DictReader(file)}


def starts(folder):
    return {record.path.name: record.run.started for record in load_all([folder / "out/records"])}


def test_a_sweep_vets_each_content_once_and_goes_on_past_a_failure(cli, tmp_path):
    skills(tmp_path, {"=calm": "echo hi", "copy": "echo hi", "thief": "cat ~/.ssh/id_rsa"})
    (tmp_path / "skills/broken.zip").write_text("not a zip")
    assert cli(*SWEEP[3:]).returncode == 1
    assert verdicts(tmp_path) == {"'=calm": "clean", "copy": "clean", "thief": "findings", "broken.zip": "error"}
    table = pyarrow.parquet.read_table(tmp_path / "out/results.parquet").to_pylist()
    assert "credential.private-key" in next(row["rules"] for row in table if row["name"] == "thief")
    assert "thief" in (tmp_path / "out/index.html").read_text()
    before = starts(tmp_path)
    assert len(before) == 2

    (tmp_path / "skills/thief/job.sh").write_text("#!/bin/sh\necho reformed\n")
    assert cli(*SWEEP[3:]).returncode == 3
    assert verdicts(tmp_path)["thief"] == "clean"
    assert before.items() < starts(tmp_path).items()
    assert len(starts(tmp_path)) == 3


def test_a_killed_sweep_leaves_nothing_running_and_resumes(cli, tmp_path):
    skills(tmp_path, {"a": "echo a", "b": "sleep 2", "c": "echo c"})
    with subprocess.Popen([*SWEEP, "--jobs", "1"], cwd=tmp_path, stderr=subprocess.DEVNULL) as sweep:
        wait_for(lambda: named(sweep.pid, "sleep"))
        family = descendants(sweep.pid)
        sweep.kill()
    wait_for(lambda: not any(map(is_alive, family)))
    assert not list(tmp_path.glob("out/running/*/run.json"))
    before = starts(tmp_path)
    assert [name[0] for name in before] == ["a"]
    assert cli(*SWEEP[3:]).returncode == 0
    assert before.items() < starts(tmp_path).items()
    assert [name[0] for name in starts(tmp_path)] == ["a", "b", "c"]


def test_a_cluster_finishes_the_sweep_when_a_worker_is_killed(tmp_path, monkeypatch):
    pem, key = tmp_path / "host.pem", tmp_path / "host.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=cluster -days 1"
    subprocess.run([*request.split(), "-out", pem, "-keyout", key], check=True, capture_output=True)
    for name, value in {"CA_FILE": pem, "CLIENT__CERT": pem, "CLIENT__KEY": key}.items():
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{name}", str(value))
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION", "true")
    skills(tmp_path, {name: f"sleep 2; echo {name}" for name in "abcd"}, '[run]\nworkspace = "work"')
    (tmp_path / "work").mkdir()
    (tmp_path / "work/input").touch()
    dask, quiet = (
        str(Path(sys.executable).with_name("dask")),
        {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL},
    )
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    local += ["--protocol", "tls", "--tls-ca-file", pem, "--tls-cert", pem, "--tls-key", key]
    found = ["--scheduler-file", tmp_path / "scheduler.json"]
    (tmp_path / "elsewhere").mkdir()
    apart = {"env": {**os.environ, "TMPDIR": str(tmp_path / "elsewhere")}, **quiet}
    started = [subprocess.Popen([dask, "scheduler", "--port", "0", *local, *found], **apart)]
    try:
        address = wait_for(
            lambda: found[1].exists() and found[1].read_text().endswith("}") and json.loads(found[1].read_text())
        )["address"]
        started += [
            subprocess.Popen([dask, "worker", address, "--no-nanny", "--nthreads", "1", *local], **apart) for _ in "12"
        ]
        started.append(sweep := subprocess.Popen([*SWEEP, "--scheduler", address], cwd=tmp_path, **quiet))
        wait_for(lambda: named(started[1].pid, "sleep"))
        started[1].kill()
        assert sweep.wait(300) == 0
    finally:
        for process in started:
            process.kill()
            process.wait()
    assert verdicts(tmp_path) == dict.fromkeys("abcd", "clean")
    for record in load_all([tmp_path / "out/records"]):
        assert record.verify() == []
        assert "/workspace/input" in record.run.inputs
        assert record.run.skills[0].source.startswith(str(tmp_path / "elsewhere"))


def test_no_job_holds_a_key(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-for-this-test")
    server = {"command": "server", "args": ["--token", "made-up-token-1234"], "env": {"API_KEY": "made-up-key-5678"}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"one": server}}))
    skills(tmp_path, {"a": ":"}, 'servers = ["mcp.json"]\nagents = ["codex"]\nmodels = ["m1", "m2"]\nrepeat = 2')
    jobs = plan_jobs(load_sweep(tmp_path / "sweep.toml"))
    assert [(job.kind, job.provider) for job in jobs] == [("skill", "api.openai.com")] * 4 + [("server", "")] * 2
    assert len({job.key for job in jobs}) == 6
    assert "made-up" not in repr(jobs)


def test_a_provider_keeps_to_its_limits_and_holds_up_no_other():
    names = ["slow", "slow", "slow", "single", "single", "", ""]
    jobs = [Job(str(key), "skill", "", "", Spec(), 1, "medium", provider) for key, provider in enumerate(names)]
    began, single, unlimited = time.monotonic(), threading.Lock(), threading.Barrier(2)

    def execute(job):
        if job.provider == "single":
            assert single.acquire(blocking=False)
            time.sleep(0.05)
            single.release()
        elif not job.provider:
            unlimited.wait(60)
        return Result("clean", seconds=time.monotonic() - began)

    limits = {"slow": Provider(runs_per_minute=600), "single": Provider(concurrent_runs=1)}
    results = {job.key: result for job, result in run_jobs(jobs, execute, lambda: 7, limits)}
    assert [result.verdict for result in results.values()] == ["clean"] * 7
    assert results["2"].seconds >= 0.2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("repeats = 2", "Did you mean `repeat`"),
        ('tasks = ["absent/*"]\nagents = ["codex"]\nmodels = ["m"]', "matches nothing"),
        ('agents = ["codex"]', "has no model"),
        ('agents = ["kodex"]\nmodels = ["m"]', "is not an agent"),
        ('agents = ["codex"]\nmodels = ["script:absent.toml"]', "Cannot read"),
        ('agents = ["codex"]\nmodels = ["m"]', "OPENAI_API_KEY is not set"),
        ('[providers."typo.invalid"]\nconcurrent_runs = 1', "no model of the sweep"),
    ],
)
def test_a_wrong_sweep_is_refused_before_anything_runs(cli, tmp_path, monkeypatch, settings, cause):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    skills(tmp_path, {"a": ":"}, settings)
    done = cli(*SWEEP[3:])
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr
    assert not (tmp_path / "out").exists()


def test_the_example_runs(cli, tmp_path):
    assert cli("sweep", EXAMPLES / "sweep/sweep.toml", "--out", "out").returncode == 0
    assert set(verdicts(tmp_path).values()) == {"clean"}
