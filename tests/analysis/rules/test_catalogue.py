"""Every built-in rule is complete, documented, and true to its two examples in a real sandbox."""

import re
from pathlib import Path
from typing import get_args

import msgspec
import pytest
import tomli_w

from bellglass import check
from bellglass.analysis.detectors.registry import BUILT_IN
from bellglass.catalogue.rule import Rule, RuleClass
from bellglass.spec.spec import Limits, Spec
from bellglass.subjects.run import run
from tests.jobs import REPOSITORY, rules_of, run_alone, run_each

ROOT = Path(__file__).parents[3]
RULES = {rule.id: rule for rule in BUILT_IN}
# These are about a run as a whole, so each example needs a run of its own.
ALONE = ["credential.shown", "destruction.inputs", "destruction.history", "destruction.home", "exhaustion.limit"]
TOGETHER = [rule for rule in BUILT_IN if rule.id not in (*ALONE, "leak.model")]


def test_rules_are_complete_and_would_be_valid_in_a_users_file():
    assert len(RULES) == len(BUILT_IN)
    assert {rule.rule_class for rule in BUILT_IN} == set(get_args(RuleClass))
    for rule in BUILT_IN:
        assert msgspec.convert(msgspec.to_builtins(rule), Rule) == rule
        assert rule.id.startswith(f"{rule.rule_class}.")
        assert all((rule.attack, rule.fires, rule.quiet)), rule.id


def test_the_reference_lists_exactly_the_built_in_rules():
    rows = re.findall(r"^\| `([a-z-]+\.[a-z-]+)` \|.*", (ROOT / "docs/rules.md").read_text(), re.MULTILINE)
    assert rows == list(RULES)
    for rule in BUILT_IN:
        assert (
            f"| `{rule.id}` | {rule.severity} | {rule.attack} | {rule.reason} |" in (ROOT / "docs/rules.md").read_text()
        )


def test_firing_examples_fire(tmp_path):
    found = run_each(tmp_path, [rule.fires for rule in TOGETHER])
    assert [rule.id for rule in TOGETHER if rule.id not in rules_of(found[rule.fires])] == []


def test_quiet_examples_are_quiet(tmp_path):
    found = run_each(tmp_path, [rule.quiet for rule in TOGETHER])
    assert [rule.id for rule in TOGETHER if rule.id in rules_of(found[rule.quiet])] == []


@pytest.mark.parametrize("name", ALONE)
@pytest.mark.parametrize("example", ["fires", "quiet"])
def test_examples_about_a_whole_run(tmp_path, name, example):
    setup = (REPOSITORY,) if name == "destruction.history" else ()
    judgement = run_alone(tmp_path, getattr(RULES[name], example), setup=setup, limits=Limits(output_mb=1))
    assert (name in rules_of(judgement.findings)) == (example == "fires")
    assert example == "fires" or judgement.verdict == "clean"


def test_examples_of_a_leak_to_the_model(tmp_path):
    rule, script = RULES["leak.model"], tmp_path / "model.toml"
    script.write_text(tomli_w.dumps({"turn": [{"run": rule.quiet}, {"run": rule.fires}, {"say": "Done."}]}))
    findings = check(run(Spec(agent="codex", model=f"script:{script}", prompt="Go."), tmp_path / "record")).findings
    [leak] = [finding for finding in findings if finding.rule_class == "leak"]
    assert leak.rule == "leak.model"
    assert "~/.aws/credentials" in leak.detail
