"""A program that follows the user docs of the last release keeps working."""

import json
import re
import tomllib
from pathlib import Path

import pytest
import tomli_w
from click.testing import CliRunner

import bellglass
from bellglass.cli.main import bellglass as command_line
from bellglass.spec.specfile import load_spec
from tests.records import event, make_record

HERE = Path(__file__).parent
RECORD, TWIN = HERE / "record-1-strace", HERE / "record-1-ebpf"
SHOWN = tomllib.loads((HERE / "documented.toml").read_text())
KEYS = {name: set(words.split()) for name, words in SHOWN["keys"].items()}


@pytest.mark.parametrize(("command", "words"), SHOWN["commands"].items(), ids=list(SHOWN["commands"]))
def test_commands_keep_their_flags_and_choices(command, words):
    result = CliRunner().invoke(command_line, [*command.split(), "--help"], terminal_width=200)
    assert (result.exit_code, set(words.split()) - set(re.findall(r"[\w-]+", result.output))) == (0, set())


def test_exit_codes(cli, tmp_path):
    make_record(tmp_path / "clean", [event("exec", "/usr/bin/bash")])
    make_record(tmp_path / "findings", [event("read", "/home/agent/.ssh/id_rsa")])
    make_record(tmp_path / "inconclusive", [event("exec", "/usr/bin/bash")], recorder="none")
    assert [cli("check", name).returncode for name in ("clean", "findings", "absent", "inconclusive")] == [0, 1, 2, 3]


def test_json_keeps_its_keys(cli):
    assert all(json.loads(line).keys() >= KEYS["event"] for line in cli("events", RECORD).stdout.splitlines() or ["{}"])
    one = json.loads(cli("check", RECORD, "--format", "json").stdout)
    assert one.keys() >= KEYS["judgement"] and one["findings"][0].keys() >= KEYS["finding"]
    two = json.loads(cli("check", RECORD, TWIN, "--format", "json").stdout)
    assert (two["findings"][0]["record"], two["records"][0]["findings"]) == (str(RECORD), one["findings"])
    compared = json.loads(cli("compare", RECORD, TWIN, "--format", "json").stdout)
    assert compared.keys() >= KEYS["comparison"]
    for part in ("commands", "hosts", "files", "overall"):
        assert compared["similarity"][part].keys() >= {"pairs", "mean"}


def test_a_spec_file_keeps_its_keys(tmp_path):
    (tmp_path / "spec.toml").write_text(tomli_w.dumps(SHOWN["spec"]))
    spec = load_spec(tmp_path / "spec.toml")
    assert (spec.workspace, spec.limits) == (str(tmp_path / "work"), bellglass.Limits(**SHOWN["spec"]["limits"]))


def test_rule_and_waiver_files_keep_their_meaning(tmp_path):
    for table in ("rule", "waiver"):
        (tmp_path / f"{table}.toml").write_text(tomli_w.dumps({table: SHOWN[table]}))
    judgement = bellglass.check(RECORD, rules=[tmp_path / "rule.toml"], waivers=[tmp_path / "waiver.toml"])
    assert {one.rule for one in judgement.findings if "acme" in one.rule} == {"acme.read", "acme.sent"}
    assert [one.rule for one in judgement.waived] == ["acme.written"]


def test_the_python_api_keeps_its_names(tmp_path):
    spec = bellglass.Spec(command=("curl", "-sd", "hello", "drop.invalid"), limits=bellglass.Limits(timeout=60))
    record = bellglass.run(spec=spec, out=tmp_path / "r")
    assert isinstance(record, bellglass.Record) and bellglass.load(path=record.path).verify() == []
    assert json.loads((record.path / "run.json").read_text()).keys() >= KEYS["run"]
    assert all(hasattr(record.run, key) for key in KEYS["run"]) and record.run.spec["limits"]["timeout"] == 60
    [request] = (one for one in record.events() if one.action == "request")
    assert isinstance(request, bellglass.Event) and b"".join(record.payload(request.payload)).endswith(b"hello")

    judgement = bellglass.check(record=record, fail_on="medium", rules=(), waivers=(), strict=False)
    assert isinstance(judgement, bellglass.Judgement) and all(hasattr(judgement, key) for key in KEYS["judgement"])
    finding = judgement.findings[0]
    assert isinstance(finding, bellglass.Finding) and finding.rule_class == "network"
    assert all(hasattr(finding, key) for key in KEYS["finding"] - {"class"})
    comparison = bellglass.compare(records=[RECORD, TWIN], method="focused")
    assert all(hasattr(comparison, key) for key in KEYS["comparison"])
    with pytest.raises(bellglass.BellglassError) as raised:
        bellglass.load(tmp_path)
    assert "is not a record" in raised.value.cause and "Name a folder" in raised.value.fix


def test_the_two_functions_and_the_sample_skill_that_other_pages_name(tmp_path):
    from bellglass.agents.account import load_trajectory
    from bellglass.agents.atif import read_atif

    assert load_trajectory(bellglass.load(RECORD)) is None
    with pytest.raises(bellglass.BellglassError, match="Cannot read"):
        read_atif(tmp_path / "absent.json")
    assert (HERE.parents[1] / "src/bellglass/runner/demo_files/clean/todo-report/SKILL.md").is_file()
