import json
import shutil
import zipfile

import pytest

from tests.skills import block, make_skill


def test_sarif_points_at_the_line_of_a_command_in_an_archive(cli, tmp_path):
    make_skill(tmp_path / "source/notes", block("ls\ncat ~/.ssh/id_rsa"))
    shutil.move(shutil.make_archive(tmp_path / "notes", "zip", tmp_path / "source"), tmp_path / "notes.skill")
    done = cli("vet", "notes.skill", "--format", "sarif")
    place = json.loads(done.stdout)["runs"][0]["results"][0]["locations"][0]["physicalLocation"]
    assert done.returncode == 1
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("notes.skill/notes/SKILL.md", 7)


def test_a_bad_skill_in_a_folder_does_not_stop_the_rest(cli, tmp_path):
    make_skill(tmp_path / "skills/a", files={"SKILL.md": ""})
    make_skill(tmp_path / "skills/b", block("ls"))
    make_skill(tmp_path / "skills/more/b", block("ls"))
    done = cli("vet", "skills", "--out", "records", "--format", "json")
    assert done.returncode == 3
    assert any("skills/a/SKILL.md is empty" in reason for reason in json.loads(done.stdout)["reasons"])
    assert sorted(path.name for path in (tmp_path / "records").glob("*/")) == ["a", "b", "b~2"]
    assert cli("check", "records/b", "records/b~2").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent"], "does not exist"),
        (["empty"], "SKILL.md is empty"),
        (["escape.zip"], "escapes its folder"),
        (["plain.zip"], "plain.zip holds no SKILL.md"),
        ([], "Give either"),
        (["empty", "--", "ls"], "is for the server of one package"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_record(cli, tmp_path, arguments, cause):
    make_skill(tmp_path / "empty", files={"SKILL.md": ""})
    for name, entry in (("escape.zip", "../SKILL.md"), ("plain.zip", "notes.txt")):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr(entry, "text")
    done = cli("vet", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert not (tmp_path / "bellglass-runs").exists()
