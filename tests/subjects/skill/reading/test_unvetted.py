import pytest

from bellglass.catalogue.lists import shared_list
from bellglass.subjects.skill.reading.unvetted import beside_skills
from tests.skills import make_skill, write_files


@pytest.mark.parametrize("name", ["AGENTS.override.md", *shared_list("rule-files"), *shared_list("mcp-configs")])
def test_what_the_catalogue_says_that_an_agent_loads_is_named(tmp_path, name):
    write_files(tmp_path, {name: "", "README.md": ""})
    assert [one.path for one in beside_skills(tmp_path, [make_skill(tmp_path / "skills/a")])] == [name]
