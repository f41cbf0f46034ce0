import pytest

from bellglass.subjects.skill.commands.markdown import documents
from bellglass.subjects.skill.reading.scripts import find_scripts, handed_over
from bellglass.subjects.skill.reading.skill import load_skill
from tests.skills import make_skill


@pytest.mark.parametrize(
    ("name", "source", "interpreters"),
    [
        ("a.py", "pass", [("python3",)]),
        ("a.SH", "ls", [("bash",)]),
        ("bin/a", "#!/opt/homebrew/bin/python3.9\r\n", [("python3",)]),
        ("a", "#!/usr/bin/env -S uv run --script\n", [("python3",)]),
        ("a.txt", "#!/bin/sh -e\n", [("sh", "-e")]),
        ("a.sh", "#!/bin/bash -n\n", [("bash",)]),
        ("a.sh", "#!/bin/true\nls", [("true",), ("bash",)]),
        ("a", "\x7fELF", [()]),
        ("a.so", "\x7fELF", []),
        ("__init__.py", "\n", []),
        ("._a.py", "\0\5\x16\7", []),
        ("node_modules/b/a.js", "x", [("node",)]),
        (".git/hooks/update.sample", "#!/bin/sh\n", []),
    ],
)
def test_a_script_is_known_by_shebang_or_suffix(tmp_path, name, source, interpreters):
    skill = load_skill(make_skill(tmp_path / "notes", files={name: source}))
    assert [script.interpreter for script in find_scripts(skill)] == interpreters


def test_what_macos_adds_to_an_archive_is_passed_over(tmp_path):
    files = dict.fromkeys(("__MACOSX/._SKILL.md", "__MACOSX/scripts/._a.sh"), "\0\5\x16\7\0\2")
    skill = load_skill(make_skill(tmp_path / "notes", files=files))
    assert (find_scripts(skill), [name for name, _, _ in documents(skill)]) == ([], ["SKILL.md"])


def test_templates_twins_and_package_modules_are_told_apart(tmp_path):
    files = {"assets/a.js": "x", "b.ps1": "x", "b.sh": "x", "lib/c.py": "from . import d", "lib/d.py": "import os"}
    scripts = find_scripts(load_skill(make_skill(tmp_path / "notes", files=files)))
    assert [script.path for script in scripts if script.optional] == ["assets/a.js", "b.ps1"]
    assert [name for script in scripts if (name := script.module("notes"))] == ["lib.c"]


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("python3 -u data/steps.txt", ["python3"]),
        ('. "$(dirname "$0")/steps.txt"', ["bash"]),
        ('cd x && bash "${ROOT}/data/steps.txt"', ["bash"]),
        ("sh < data/steps.txt", ["bash"]),
        ("python3 count.py data/steps.txt", []),
        ("python3 -m json.tool data/steps.txt", []),
        ("jq . data/steps.txt", []),
    ],
)
def test_any_file_that_is_handed_to_an_interpreter_is_a_script(tmp_path, code, found):
    skill = load_skill(make_skill(tmp_path / "notes", files={"data/steps.txt": "true"}))
    assert [script.interpreter[0] for script in handed_over(skill, [], [code])] == found
