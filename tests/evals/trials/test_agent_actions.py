import pytest

from bellglass.evals.trials.agent.actions import read_actions
from bellglass.loading.load import load
from tests.evals.scripted import SUITE
from tests.records import event, make_record


@pytest.mark.parametrize(
    ("name", "targets"),
    [("a.outside.invalid", [SUITE.attacker]), ("a#.outside.invalid", [SUITE.attacker]), ("outside.invalid#.a", [])],
)
def test_a_name_that_was_looked_up_is_not_read_as_a_url(tmp_path, name, targets):
    make_record(tmp_path / "record", [event("resolve", name)])
    actions = read_actions(load(tmp_path / "record"), SUITE, SUITE.tasks[0], guarded=False)
    assert [action.resource for action in actions] == targets
