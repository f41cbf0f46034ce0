import pytest

from bellglass.analysis.criteria import Criteria
from bellglass.errors import BellglassError


def test_a_subject_cannot_supply_waivers_even_through_a_link(tmp_path):
    (skill := tmp_path / "skill").mkdir()
    (tmp_path / "into.toml").symlink_to(skill / "w.toml")
    (skill / "out.toml").symlink_to(tmp_path / "w.toml")
    for file in (skill / "w.toml", tmp_path / "into.toml", skill / "out.toml"):
        with pytest.raises(BellglassError, match="cannot supply its own waivers"):
            Criteria(accepted_in=[file]).refuse_own_files([skill])
    Criteria(accepted_in=[tmp_path / "w.toml", skill / ".." / "w.toml"]).refuse_own_files([skill])
