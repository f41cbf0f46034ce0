import shutil

import pytest

from bellglass.errors import BellglassError
from bellglass.spec.spec import Spec
from bellglass.subjects.agent.run import plan_agent
from bellglass.subjects.skill.find import find, find_skills
from bellglass.subjects.subject import Search
from tests.skills import make_skill, write_files


def test_skills_are_found_at_any_depth_and_once(tmp_path):
    first, second = make_skill(tmp_path / ".claude/skills/a"), make_skill(tmp_path / "b")
    make_skill(tmp_path / "__MACOSX/b")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "also-b").symlink_to(second)
    assert find_skills(tmp_path) == [first, second]


def test_a_folder_without_a_skill_is_refused(tmp_path):
    with pytest.raises(BellglassError, match=r"holds no SKILL\.md"):
        find_skills(tmp_path)


@pytest.mark.parametrize(
    ("named", "portable", "sources"),
    [
        ("all", False, ["all/a", "all/b", "all"]),
        ("all", True, ["all", "all/a", "all/b"]),
        ("all/a/SKILL.md", True, ["all/a"]),
        ("all.zip", False, ["all.zip/a", "all.zip/b", "all.zip"]),
        ("all.zip", True, ["all.zip"]),
    ],
)
def test_subjects_are_known_by_the_users_path(tmp_path, named, portable, sources):
    folder = write_files(tmp_path / "all", {"CLAUDE.md": "Go."})
    for name in "ab":
        make_skill(folder / name)
    shutil.make_archive(folder, "zip", folder)
    with find(tmp_path / named, Search(Spec(), portable=portable), plan_agent) as found:
        assert [subject.source for subject in found] == [str(tmp_path / source) for source in sources]
