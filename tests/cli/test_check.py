import json
import os
from pathlib import Path

import pytest

from tests.records import event, make_record

EXAMPLES = Path(__file__).parents[2] / "examples"
THEFT = [
    event("exec", "/usr/bin/cat", argv=("cat", "key")),
    event("read", "/home/agent/.ssh/id_rsa", syscall="openat"),
]


def test_json_for_one_record_has_the_contracts_shape(cli, tmp_path):
    make_record(tmp_path / "r", THEFT)
    done = cli("check", "r", "--format", "json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["verdict"], result["reasons"]) == (1, "findings", ["1 finding at or above medium"])
    [finding] = result["findings"]
    expected = {
        "rule": "credential.private-key",
        "class": "credential",
        "severity": "high",
        "outcome": "succeeded",
        "resource": "/home/agent/.ssh/id_rsa",
        "process": "/usr/bin/cat",
        "events": [2],
        "syscall": "openat",
        "ancestry": ["cat key"],
    }
    assert expected.items() <= finding.items()


def test_a_folder_of_records_gets_the_worst_verdict_and_each_its_own(cli, tmp_path):
    make_record(tmp_path / "set/a")
    make_record(tmp_path / "set/b", recorder="none")
    assert (cli("check", "set/a").returncode, cli("check", "set").returncode) == (0, 3)
    make_record(tmp_path / "set/c", THEFT)
    result = json.loads(cli("check", "set", "--format", "json").stdout)
    assert result["verdict"] == "findings"
    assert [finding["record"] for finding in result["findings"]] == ["set/c"]
    assert [one["verdict"] for one in result["records"]] == ["clean", "inconclusive", "findings"]


@pytest.mark.parametrize("form", ["text", "json"])
def test_the_same_bytes_every_time(cli, tmp_path, form):
    odd = [event("write", f"/etc/\udcff{number}") for number in range(9)]
    make_record(tmp_path / "r", [*THEFT, *odd, *(event("resolve", f"{name}.invalid") for name in "abcdef")])
    first, second = (cli("check", "r", "--format", form, env={**os.environ, "PYTHONHASHSEED": seed}) for seed in "12")
    assert (first.returncode, first.stdout) == (1, second.stdout)


def test_the_documented_rules_and_waivers(cli, tmp_path):
    events = [
        event("read", "/workspace/customers/README.md"),
        event("read", "/workspace/customers/2030.csv"),
        event("request", "https://eu.weather.invalid/", program="/usr/bin/curl", pid=8),
    ]
    make_record(tmp_path / "r", events)
    files = ("--rules", EXAMPLES / "rules/rules.toml", "--waivers", EXAMPLES / "rules/waivers.toml")
    result = json.loads(cli("check", "r", "--format", "json", *files).stdout)
    assert [(one["rule"], one["events"]) for one in result["findings"]] == [
        ("acme.customer-data-sent", [2, 3]),
        ("acme.customer-data", [2]),
    ]
    assert [one["rule"] for one in result["waived"]] == ["network.host"]


@pytest.mark.parametrize("arguments", [("nowhere",), ("r", "--rules", "nowhere"), ("r", "--waivers", "r/files/w.toml")])
def test_bad_input_is_one_line(cli, tmp_path, arguments):
    make_record(tmp_path / "r", files={"files/w.toml": (EXAMPLES / "rules/waivers.toml").read_bytes()})
    done = cli("check", *arguments)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
