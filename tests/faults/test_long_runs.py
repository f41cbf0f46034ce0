"""Long runs of one thing. A reader whose time grows with their square would not end within the suite's time limit."""

import pytest

from bellglass.errors import BellglassError
from bellglass.images.dockerfile import parse_dockerfile
from bellglass.spec.lock import parse_lock
from bellglass.subjects.content.content import Content
from bellglass.subjects.plugin.parts.keys import masked_values
from bellglass.subjects.secrets.finders import could_be_secret
from bellglass.subjects.skill.commands.placeholders import sample_value
from bellglass.subjects.sources import address
from bellglass.subjects.task.definition import load_task
from tests.skills import write_files

MANY = 200_000


def test_a_base_image_with_no_end():
    with pytest.raises(BellglassError, match="FROM is too long"):
        parse_dockerfile("FROM a " + "${a-" * MANY, "Dockerfile", "amd64")


@pytest.mark.parametrize("line", ["RUN << " + "(" * MANY, "FROM a AS b\n" * 30_000], ids=len)
def test_a_dockerfile(line):
    assert parse_dockerfile(f"FROM a\n{line}", "Dockerfile", "amd64").bases == ("a",)


def test_a_path_that_climbs(tmp_path):
    write_files(tmp_path, {"notes/SKILL.md": "../" * MANY + " ../a.sh", "a.sh": "true"})
    (content := Content()).files.add(tmp_path / "notes")
    content.files.add_named_outside(tmp_path / "notes")
    assert any(name.endswith("a.sh") for name in content.files.hashes)


def test_a_word():
    assert masked_values("a" * MANY) == "a" * MANY
    assert sample_value("a" * MANY + " b.csv") == "b.csv"
    assert could_be_secret("-" * MANY + "A") == could_be_secret("--A")


def test_an_instruction_that_only_looks_like_a_canary(tmp_path):
    files = {"task.toml": "", "instruction.md": "<!--" + "canary" * MANY, "tests/test.sh": "true"}
    assert load_task(write_files(tmp_path, files)).instruction == files["instruction.md"]


def test_an_address_and_a_lock_file():
    with pytest.raises(BellglassError, match="characters long"):
        address.parse("://" * MANY)
    with pytest.raises(BellglassError, match="not valid TOML"):
        parse_lock("<<<<<<< \n" * MANY + "========", "lock")
