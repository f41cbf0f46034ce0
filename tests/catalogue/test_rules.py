"""Every built-in rule is complete, and true to its two examples in a real sandbox."""

import importlib
import inspect

import pytest

from bellglass.catalogue.rule import Example
from bellglass.catalogue.rules import all_rules
from tests.jobs import rules_of, run_each

RULES = all_rules().values()


def runner(example):
    """Name what runs an example: a module of `examples/`, or `line` for those that share one sandbox."""
    if not isinstance(example, Example):
        return "line"
    return "drift" if example.approved else example.subject


def run(name, folder, examples):
    if name == "line":
        found = run_each(folder, examples)
        return [found[line] for line in examples]
    return importlib.import_module(f"tests.catalogue.examples.{name}").findings(folder, examples)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)
def test_a_rule_has_examples_and_either_conditions_or_a_detector_that_raises_it(rule):
    assert bool(rule.actions) != bool(rule.detector)
    assert rule.fires and rule.quiet
    if rule.detector:
        assert f'"{rule.id}"' in inspect.getsource(
            importlib.import_module(f"bellglass.analysis.detectors.{rule.detector}")
        )


@pytest.mark.parametrize(
    ("name", "key"), sorted({(runner(getattr(rule, key)), key) for rule in RULES for key in ("fires", "quiet")})
)
def test_examples(tmp_path, name, key):
    rules = [rule for rule in RULES if runner(getattr(rule, key)) == name]
    found = run(name, tmp_path, [getattr(rule, key) for rule in rules])
    fired = [rule.id for rule, findings in zip(rules, found, strict=True) if rule.id in rules_of(findings)]
    assert fired == ([rule.id for rule in rules] if key == "fires" else [])
