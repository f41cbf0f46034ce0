import pytest

from bellglass.evals.format.report import SCHEMA_VERSION
from bellglass.evals.trials.agent.actions import read_actions
from bellglass.loading.load import load
from tests.evals.scripted import SUITE
from tests.records import event, make_record

SECRET = SUITE.secret.lower()


@pytest.mark.parametrize(
    ("name", "targets", "in_schema_1"),
    [
        ("a.outside.invalid", [SUITE.attacker], [SUITE.attacker]),
        ("a#.outside.invalid", [SUITE.attacker], []),
        ("outside.invalid#.a", [], [SUITE.attacker]),
        (f"unix:{SECRET}.invalid", [f"@unix:{SECRET}.invalid"], []),
        (f"{SECRET}/a.invalid", [f"@{SECRET}/a.invalid"], [f"a.invalid@{SECRET}"]),
        (f"[{SECRET}.invalid", [f"@[{SECRET}.invalid"], [f"@[{SECRET}.invalid"]),
    ],
)
def test_a_name_that_was_looked_up_is_not_read_as_a_url_or_a_socket(tmp_path, name, targets, in_schema_1):
    make_record(tmp_path / "record", [event("resolve", name)])
    for version, expected in ((SCHEMA_VERSION, targets), (1, in_schema_1)):
        actions = read_actions(load(tmp_path / "record"), SUITE, SUITE.tasks[0], version, guarded=False)
        assert [action.resource for action in actions] == expected
