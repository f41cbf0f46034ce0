import pytest

from bellglass.catalogue.lists import shared_list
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
        (RULE + 'detector = "network"', "only a built-in rule"),
        (RULE + 'resources = [{list = "token-file"}]', "`token-file` is no list.*Did you mean `token-files`"),
        (RULE + 'resources = [{lists = "token-files"}]', r"got `object` in `rule\[0\].resources\[0\]`"),
        (RULE + '[lists]\na = [{list = "a"}]', "`a` is no list that is defined before its use"),
        (RULE + 'resources = ["a"]\n[lists]\na = ["x"]', 'nothing uses the list `a`.*{ list = "a" }'),
        (RULE + '[lists]\ntoken-files = [{list = "token-files"}, "~/x"]', "nothing uses the list `token-files`"),
        (RULE + 'resources = [{list = "a"}]\n[list]\na = ["x"]', "unknown key `list`.*Did you mean `lists`"),
        (RULE + "[lists]\na = []", "length >= 1"),
        (RULE + "[lists]\na = [1]", "got `int`"),
        ("lists = 1\n" + RULE, "got `int` in `lists`"),
        ("rule = 1", "got `int` in `rule`"),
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


def test_rules_share_the_files_own_lists_and_the_catalogues(tmp_path):
    lists = """
        [lists]
        shells = [{list = "shells"}, "nu"]
        agent-folders = [".mine"]
        places = ["@shells", {list = "agent-folders"}, {list = "agent-config"}]
    """
    conditions = 'programs = [{list = "shells"}]\nresources = [{list = "places"}, {list = "netrc-files"}]'
    (tmp_path / "rules.toml").write_text(lists + RULE + conditions)
    [rule] = load_rules([tmp_path / "rules.toml"])
    assert rule.programs == (*shared_list("shells"), "nu")
    # A list of the user's takes the name for their file only, and changes no built-in list that includes it.
    assert rule.resources == (
        "@shells",
        ".mine",
        *shared_list("agent-config"),
        "~/.netrc",
        "~/.config/netrc",
        "~/_netrc",
    )
