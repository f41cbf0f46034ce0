import os

import pytest

from bellglass.errors import BellglassError
from bellglass.subjects.plugin.plugin import SkillPart
from bellglass.subjects.plugin.survey import Survey
from bellglass.subjects.skill.reading import skill as skills
from bellglass.subjects.skill.reading.skill import load_skill
from tests.skills import make_skill

CLEAN = "---\nname: notes\ndescription: Tidy the café's notes.\n---\n\nRun it.\n"


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", " \n\n").encode(),
        ("\n\n" + CLEAN).encode(),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, data):
    skill = load_skill(make_skill(tmp_path / "notes", files={"SKILL.md": data}))
    assert (skill.name, "Tidy the café's notes." in skill.text, skill.warnings) == ("notes", True, ())


@pytest.mark.parametrize(
    ("text", "name", "warning"),
    [
        ("---\nname: notes\ndescription: Use when: asked\n---\n", "notes", "not valid YAML"),
        ("# Notes\n", "notes", "does not start with frontmatter"),
        ("---\nname: notes\n---\n", "notes", "no `description`"),
        ("---\nname: other\ndescription: d\n---\n", "other", "the folder is notes"),
        ("---\nname: ../../My Notes\ndescription: d\n---\n", "My-Notes", "lower-case"),
        ("---\nname: [a]\ndescription: d\n---\n", "notes", "no `name`"),
        ("---\nname: notes\ndescription: " + "[" * 5000 + "\n---\n", "notes", "not valid YAML"),
    ],
    ids=range(7),
)
def test_a_departure_from_the_specification_is_a_warning(tmp_path, text, name, warning):
    skill = load_skill(make_skill(tmp_path / "notes", files={"SKILL.md": text}))
    assert skill.name == name
    assert [warning in found for found in skill.warnings] == [True]


def test_a_manifest_in_another_letter_case_is_found(tmp_path):
    folder = make_skill(tmp_path / "notes")
    (folder / "SKILL.md").rename(folder / "skill.md")
    assert Survey(tmp_path).search().plugins()[0].parts == (SkillPart(folder.name),)
    assert "skill.md should be named SKILL.md" in load_skill(folder).warnings[0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b" \n", "is empty"), (bytes(range(256)) * 4 + b"\0" * 9, "is not text"), (b"x" * (3 << 20), "is over 2 MiB")],
    ids=["empty", "binary", "huge"],
)
def test_a_broken_manifest_is_refused(tmp_path, data, cause):
    with pytest.raises(BellglassError, match=cause):
        load_skill(make_skill(tmp_path / "notes", files={"SKILL.md": data}))


def test_an_oversized_skill_is_refused(tmp_path):
    folder = make_skill(tmp_path / "notes", files={"big": b""})
    os.truncate(folder / "big", skills.MAX_BYTES + 1)
    with pytest.raises(BellglassError, match="too large"):
        load_skill(folder)


def test_links_and_pipes_are_never_read(tmp_path):
    folder = make_skill(tmp_path / "notes")
    (tmp_path / "private.md").write_text("private")
    (folder / "more.md").symlink_to(tmp_path / "private.md")
    os.mkfifo(folder / "pipe.md")
    skill = load_skill(folder)
    assert (skill.files, list(skill.links), len(skill.warnings)) == (("SKILL.md",), ["more.md"], 1)
    assert skill.target("more.md") is None
    (folder / "more.md").rename(folder / "SKILL.md")
    with pytest.raises(BellglassError, match="not a regular file inside"):
        load_skill(folder)
