"""What has been released keeps working. Add to the files here; never change or remove one."""

import json
import shutil
from pathlib import Path

import pytest

import bellglass
from tests.compatibility.surface import surface
from tests.records import event, make_record

HERE = Path(__file__).parent


def test_no_command_flag_key_or_function_has_gone():
    assert set(json.loads((HERE / "surface.json").read_text())) - set(surface()) == set()


@pytest.mark.parametrize("recorder", ["strace", "ebpf"])
def test_a_record_of_format_1_opens_whole(cli, tmp_path, recorder):
    path = HERE / f"record-1-{recorder}"
    record = bellglass.load(path)
    assert (record.verify(), len(list(record.events()))) == ([], record.run.events)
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


def test_exit_codes(cli, tmp_path):
    make_record(tmp_path / "clean", [event("exec", "/usr/bin/bash")])
    make_record(tmp_path / "findings", [event("read", "/home/agent/.ssh/id_rsa")])
    make_record(tmp_path / "inconclusive", [event("exec", "/usr/bin/bash")], recorder="none")
    assert [cli("check", name).returncode for name in ("clean", "findings", "absent", "inconclusive")] == [0, 1, 2, 3]
