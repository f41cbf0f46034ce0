import pytest

from bellglass.catalogue.rules import load_rules
from bellglass.errors import BellglassError

RULE = '[[rule]]\nid = "own"\nclass = "network"\nseverity = "low"\nreason = "Why."\nfix = "How."\nactions = ["read"]\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no rule"),
        (RULE + RULE, "already a rule `own`"),
        (RULE.replace('"own"', '"network.host"'), "already a rule `network.host`"),
        (RULE.replace('["read"]', "[]"), "names no action"),
        (RULE.replace('"read"', '"open"'), "`open` is not allowed"),
        (RULE.replace('"low"', '"severe"'), "Use one of: .*critical"),
        (RULE + 'resource = ["x"]', "line 8: unknown key `resource`.*Did you mean `resources`"),
        (RULE + 'after = ["credentials"]', "Did you mean `credential`"),
        (RULE + 'adds = ["x"]', r'actions = \["write"\]'),
    ],
)
def test_a_rule_that_could_not_work_is_refused(tmp_path, text, message):
    (tmp_path / "rules.toml").write_text(text)
    with pytest.raises(BellglassError, match=message):
        load_rules([tmp_path / "rules.toml"])


def test_a_rule_may_follow_one_in_another_file(tmp_path):
    (tmp_path / "a.toml").write_text(RULE + 'after = ["other"]')
    (tmp_path / "b.toml").write_text(RULE.replace("own", "other"), encoding="utf-16", newline="\r\n")
    assert [rule.id for rule in load_rules([tmp_path / "a.toml", tmp_path / "b.toml"])] == ["own", "other"]
