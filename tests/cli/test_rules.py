"""`bellglass rules`."""

import json
import re
import textwrap
from pathlib import Path

import pytest
import tomli_w

from bellglass.api.rules import rules
from bellglass.catalogue.notes import notes_on
from bellglass.catalogue.rules import all_rules
from bellglass.report.terminal import printable
from tests.records import event, make_record

OWN = Path(__file__).parents[2] / "examples/rules/rules.toml"


def test_every_rule_is_listed_with_the_users_own(cli):
    listed = re.findall(r"^  (\S+) +(\w+) ", cli("rules", "--rules", OWN).stdout, re.MULTILINE)
    own = [("acme.customer-data", "medium"), ("acme.customer-data-sent", "critical")]
    assert sorted(listed) == sorted([*((rule.id, rule.severity) for rule in all_rules().values()), *own])


def test_a_class_is_listed_by_itself(cli):
    listed = [rule["id"] for rule in json.loads(cli("rules", "leak", "--format", "json").stdout)["rules"]]
    leaks = ["leak.traffic", "leak.dns", "leak.model", "leak.opaque", "leak.workspace"]
    assert listed == [*leaks, "text.upload", "model-key-leak", "mcp-decoy-in-result"]


def test_every_rule_is_explained():
    for rule in all_rules().values():
        text = " ".join(rules(rule.id, (), "text").text.split())
        examples = [getattr(example, "run", example) for example in (rule.fires, rule.quiet)]
        for part in (rule.reason, rule.fix, rule.attack, rule.detector, *rule.resources, *examples, *notes_on(rule.id)):
            assert printable(" ".join(part.split())) in text, rule.id


def test_the_waiver_that_is_shown_works_once_it_is_filled_in(cli, tmp_path):
    make_record(tmp_path / "r", [event("read", "/etc/shadow")])
    shown = textwrap.dedent(re.search(r" +\[\[waiver.*", cli("rules", "credential.system").stdout, re.DOTALL)[0])
    (tmp_path / "w.toml").write_text(shown.replace("PATH OR HOST", "/etc/shadow").replace("YYYY-MM-DD", "2099-01-01"))
    assert (cli("check", "r").returncode, cli("check", "r", "--waivers", "w.toml").returncode) == (1, 0)


def test_a_built_in_rule_can_be_copied_into_a_users_file(cli, tmp_path):
    [rule] = json.loads(cli("rules", "credential.system", "--format", "json").stdout)["rules"]
    (tmp_path / "own.toml").write_text(tomli_w.dumps({"rule": [rule | {"id": "copy", "reason": "Red\x1b[31m."}]}))
    make_record(tmp_path / "r", [event("read", "/etc/shadow")])
    found = json.loads(cli("check", "r", "--rules", "own.toml", "--format", "json").stdout)["findings"]
    assert [finding["rule"] for finding in found] == ["copy", "credential.system"]
    assert r"Red\x1b[31m." in cli("rules", "copy", "--rules", "own.toml").stdout


@pytest.mark.parametrize(
    ("name", "advice"),
    [("network.hosts", "`network.host`?"), ("setuid", "`execution.setuid`?"), ("zzz", "`bellglass rules` lists")],
)
def test_an_unknown_name_gets_advice(cli, name, advice):
    result = cli("rules", name)
    assert (result.returncode, result.stdout) == (2, "")
    assert advice in result.stderr


def test_the_documented_lists_work(cli, tmp_path):
    example = OWN.with_name("lists.toml")
    keys = ["/home/agent/.acme/prod.key", "/home/agent/.kube/config"]
    reads = [event("read", key) for key in keys] + [event("read", "/root/.boto", pid=8, program="/usr/bin/deploy")]
    make_record(tmp_path / "r", reads)
    found = json.loads(cli("check", "r", "--rules", example, "--format", "json").stdout)["findings"]
    assert [finding["resource"] for finding in found if finding["rule"] == "acme.key-in-shell"] == keys
