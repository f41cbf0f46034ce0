import pytest

from bellglass.analysis.context.places import plugin_data
from bellglass.record.run import Run, SkillPlace


@pytest.mark.parametrize(
    ("plugin", "own"), [("notes-kit", ["notes", "notes-kit"]), ("skills-kit", ["skills-kit"]), ("Skills", [])]
)
def test_a_plugin_s_name_earns_it_none_of_its_agent_s_folders(plugin, own):
    patterns = plugin_data(Run(skills=(SkillPlace("hooks", "/tmp/skills/kit", "", {}, plugin=plugin),)))
    assert [one for one in patterns if "/plugins/data/" not in one] == [f"~/.claude/{name}/**" for name in own]
