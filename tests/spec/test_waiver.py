from datetime import date

import pytest

from bellglass.catalogue.rules import all_rules
from bellglass.errors import BellglassError
from bellglass.spec.waiver import load_waivers, require_outside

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


def test_a_subject_cannot_supply_waivers_even_through_a_link(tmp_path):
    (skill := tmp_path / "skill").mkdir()
    (tmp_path / "into.toml").symlink_to(skill / "w.toml")
    (skill / "out.toml").symlink_to(tmp_path / "w.toml")
    for file in (skill / "w.toml", tmp_path / "into.toml", skill / "out.toml"):
        with pytest.raises(BellglassError, match="cannot supply its own waivers"):
            require_outside([file], [skill])
    require_outside([tmp_path / "w.toml", skill / ".." / "w.toml"], [skill])
