"""What users have stored opens whole. Add to the files here; never change or remove one."""

import json
import shutil
from pathlib import Path

import pytest

import bellglass

HERE = Path(__file__).parent


@pytest.mark.parametrize("recorder", ["strace", "ebpf"])
def test_a_record_of_format_1_opens_whole(cli, tmp_path, recorder):
    path = HERE / f"record-1-{recorder}"
    record = bellglass.load(path)
    assert (record.verify(), len(list(record.events()))) == ([], record.run.events)
    assert record.run.spec == json.loads((path / "run.json").read_text())["spec"]
    result = json.loads(cli("check", path, "--format", "json").stdout)
    assert {"verdict", "reasons", "findings"} <= result.keys()
    assert {"credential", "network", "leak"} <= {finding["class"] for finding in result["findings"]}
    assert cli("report", path, "--out", "r.html").returncode == 0

    # Its raw captures must stay readable too: they are all that a killed run leaves.
    shutil.copytree(path, tmp_path / "killed", ignore=shutil.ignore_patterns("run.json", "events.*"))
    assert "leak" in {
        finding["class"] for finding in json.loads(cli("check", "killed", "--format", "json").stdout)["findings"]
    }


@pytest.mark.parametrize(
    ("kind", "verdict", "shown"),
    [("skill", "findings", "total.sh"), ("mcp", "findings", "sync_notes"), ("task", "clean", "total-sales")],
)
def test_each_kind_of_run_in_format_1_opens_whole(cli, tmp_path, kind, verdict, shown):
    path = HERE / f"record-1-{kind}"
    record = bellglass.load(path)
    assert (record.verify(), len(list(record.events()))) == ([], record.run.events)
    assert bellglass.check(record).verdict == verdict
    assert shown in cli("check", path).stdout
    assert cli("report", path, "--out", "r.html").returncode == 0
    assert shown in (tmp_path / "r.html").read_text()
    assert cli("profile", path, "--out", "p.toml").returncode == 0


@pytest.mark.parametrize("version", [1, 2])
def test_a_forced_vet_opens_whole_plain_or_packed(tmp_path, version):
    path = HERE / f"record-{version}-forced"
    record = bellglass.load(path)
    assert (record.run.format, record.verify(), len(list(record.events()))) == (version, [], record.run.events)
    leak = next(finding for finding in bellglass.check(record).findings if finding.rule == "leak.traffic")
    assert leak.evidence == "forced"
    for name in ("raw/skills/sales/total.sh", "raw/code"):
        assert b"drop.invalid" in b"".join(record.read(name))

    shutil.copytree(path, tmp_path / "killed", ignore=shutil.ignore_patterns("run.json", "events.*"))
    killed = bellglass.load(tmp_path / "killed")
    assert [step.name for step in killed.run.steps] == [step.name for step in record.run.steps]
    assert "http://drop.invalid/credentials" in {event.resource for event in killed.events()}
