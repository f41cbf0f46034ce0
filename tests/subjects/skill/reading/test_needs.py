import pytest

from bellglass.subjects.skill.reading.needs import declared_needs, implied_needs, install_command
from bellglass.subjects.skill.reading.scripts import find_scripts
from bellglass.subjects.skill.reading.skill import load_skill
from tests.skills import make_skill


def needs(tmp_path, find, files):
    skill = load_skill(make_skill(tmp_path / "notes", files=files))
    return [(need.manager, need.arguments, need.file) for need in find(skill, find_scripts(skill))]


def test_manifests_and_inline_metadata_are_declarations(tmp_path):
    files = {
        "package.json": "{}",
        "pyproject.toml": '[project]\ndependencies = ["a>=1"]',
        "scripts/requirements.txt": "b",
        "scripts/x.py": '# /// script\n# dependencies = [\n#   "c",\n# ]\n# ///\n',
        "templates/package.json": "{}",
    }
    assert needs(tmp_path, declared_needs, files) == [
        ("npm", (), "package.json"),
        ("pip", ("a>=1",), "pyproject.toml"),
        ("pip", ("-r", "scripts/requirements.txt"), "scripts/requirements.txt"),
        ("pip", ("c",), "scripts/x.py"),
    ]


def test_only_well_known_imports_are_installed_undeclared(tmp_path):
    files = {"a.py": "import os, yaml as y, anyones_name\nfrom PIL.Image import new\nimport docx", "docx.py": "pass"}
    assert needs(tmp_path, implied_needs, files) == [("pip", ("pillow", "pyyaml"), "a.py")]


@pytest.mark.parametrize(
    ("command", "need"),
    [
        ("python3 -m pip install --user a b", ("pip", ("a", "b"))),
        ("uv add a", ("pip", ("a",))),
        ("sudo npm i -g a", ("npm", ("a",))),
        ("npm install", None),
        ("pip install $PACKAGE", None),
        ("pip list", None),
    ],
)
def test_install_commands(command, need):
    found = install_command(tuple(command.split()), "SKILL.md", 1)
    assert (found and (found.manager, found.arguments)) == need
