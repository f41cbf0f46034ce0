from datetime import date

import pytest

from bellglass.catalogue.rules import all_rules
from bellglass.errors import BellglassError
from bellglass.spec.waiver import load_waivers

WAIVER = '[[waiver]]\nrule = "network"\nreason = "Why."\nexpires = 2030-01-15\nresource = "a.invalid"\n'


@pytest.mark.parametrize("day", ["2030-01-15", '"2030-01-15"'])
def test_the_day_may_be_quoted(tmp_path, day):
    (tmp_path / "w.toml").write_text(WAIVER.replace("2030-01-15", day))
    assert load_waivers(tmp_path / "w.toml")[0].expires == date(2030, 1, 15)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('resource = "a.invalid"', "", "has no scope"),
        ('"network"', '"Network.hosts"', "Write `network.host`"),
        ("Why.", " ", "blank reason"),
        ("expires = 2030-01-15", "", "`expires` is missing"),
        ("2030-01-15", '"15/01/2030"', "line 4"),
    ],
)
def test_scope_reason_and_expiry_are_all_needed(tmp_path, old, new, message):
    (tmp_path / "w.toml").write_text(WAIVER.replace(old, new))
    with pytest.raises(BellglassError, match=message):
        load_waivers(tmp_path / "w.toml", all_rules().values())
