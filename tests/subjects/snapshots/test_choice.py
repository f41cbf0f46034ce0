import subprocess

import pytest

from bellglass.subjects.snapshots.choice import Chooser
from bellglass.subjects.snapshots.imports import leading_imports
from bellglass.subjects.snapshots.runtime.machine import CODE


@pytest.mark.parametrize(
    ("code", "imports"),
    [
        ('"""About.\ndef x"""\nimport a.b as c\nN = 1\nfrom d import e, F\nrun()\nimport g', "a a.b d d:e"),
        ("try:\n import a\nexcept ImportError:\n print('no')\n sys.exit(1)\nimport b\ndef f(): pass", "a b"),
        ("try:\n import a\nexcept ImportError:\n install()\nimport b", "a"),
        ("import sys\nsys.path.insert(0, '.')\nimport a", "sys"),
        ("import os\nos.environ['A'] = '1'\nimport a", "os"),
        ("import a\nimport own\nimport b", "a"),
        ("from . import a\nimport b", ""),
        ("if x:\n import a", ""),
        ("import a\n)", ""),
        ("import a\n" + "(" * 5000, ""),
        ("import a\0", ""),
    ],
    ids=range(11),
)
def test_only_imports_that_come_before_any_effect_count(code, imports):
    assert leading_imports(code.encode(), {"own"}) == tuple(imports.split())


def made(chooser):
    while choice := chooser.next():
        chooser.made.append(frozenset(choice.imports))
        yield choice.imports


def test_what_is_shared_is_made_first_and_what_is_rare_is_not_made():
    chooser = Chooser([(("a", "b", "c"), 4), (("a", "d"), 1), (("json", "a"), 3), (("e",), 1), (("json", "os"), 3)])
    assert list(made(chooser)) == [("a",), ("a", "b", "c")]
    assert chooser.fitting(["c", "b", "a", "d"]) == [1, 0]
    assert chooser.fitting(["b", "c"]) == []


def test_a_failed_attempt_is_not_repeated():
    chooser = Chooser([(("a", "absent"), 5), (("quick",), 5), (("loud",), 5), (("loud", "b"), 5)])
    chooser.note_missing("absent")
    chooser.note_quick(["quick"])
    chooser.note_unfit(["loud"])
    assert list(made(chooser)) == [("a",)]


def test_the_machine_code_is_what_an_assembler_makes_of_its_listing(tmp_path):
    source = "\n".join([".intel_syntax noprefix", *(instruction for _, instruction in CODE), ""])
    subprocess.run(["x86_64-linux-gnu-as", "-o", tmp_path / "o"], input=source, text=True, check=True)
    subprocess.run(["x86_64-linux-gnu-objcopy", "-Obinary", "-j.text", tmp_path / "o"], check=True)
    assert (tmp_path / "o").read_bytes().hex() == "".join(encoded for encoded, _ in CODE)
