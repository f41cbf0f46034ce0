import subprocess

import pytest

from bellglass.subjects.snapshots.choice import Chooser, Made
from bellglass.subjects.snapshots.imports import Leading, beside, leading_imports, own_modules
from bellglass.subjects.snapshots.runtime.machine import CODE


@pytest.mark.parametrize(
    ("code", "imports"),
    [
        ('"""About.\ndef x"""\nimport a.b as c\nN = 1\nfrom d import e, F\nrun()\nimport g', "a a.b d d:e d:F"),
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
        ("try:\n import a\n import b\nexcept ImportError:\n raise SystemExit\nimport c", "a b c"),
        ("try:\n import a\n A = 1\nexcept ImportError:\n A = 0\nimport b", "a b"),
        ("try:\n import a\n import b\nexcept ImportError:\n pass\nimport c", "a"),
        ("try:\n import a\n import b\nexcept ImportError:\n act()\n exit()", "a"),
        ("try:\n 1 / 0\n import a\nexcept Exception:\n pass", ""),
        ("try:\n import a\nexcept act():\n pass\nimport b", "a"),
        ("print = exec\nprint('act()')\nimport a", ""),
        ("from os import system as exit\nexit('act')\nimport a", "os"),
    ],
    ids=range(19),
)
def test_only_imports_that_come_before_any_effect_count(code, imports):
    assert leading_imports(code.encode(), {"own": b""}).names == tuple(imports.split())


def test_a_module_beside_the_script_adds_its_own_leading_imports_and_ends_the_list():
    helper = b"import b, run\nact()\nimport c"
    scripts = {
        "/a/s/run.py": b"import a, helper, d",
        "/a/s/helper.py": helper,
        "/a/s/p/__init__.py": b"",
        "/a/b.py": b"",
    }
    modules = beside("/a/s/run.py", scripts)
    assert leading_imports(b"import a, helper, d", modules | {"run": b""}) == Leading(("a", "b"), (("helper", helper),))
    assert leading_imports(b"import a, helper, d", modules).names == ("a", "b")
    assert leading_imports(b"import a, p, d", modules) == Leading(("a",))
    assert leading_imports(b"try: import helper\nexcept Exception: pass", modules) == Leading(())


def made(chooser):
    while choice := chooser.next():
        imports = frozenset(choice.imports)
        chooser.made.append(Made(imports, imports, len(imports)))
        yield choice.imports


def test_what_is_shared_is_made_first_and_what_is_rare_is_not_made():
    chooser = Chooser([(("a", "b", "c"), 4), (("a", "d"), 1), (("json", "a"), 3), (("e",), 1), (("json", "os"), 3)])
    assert list(made(chooser)) == [("a",), ("a", "b", "c")]
    assert chooser.fitting(["c", "b", "a", "d"]) == [(1, ("c", "b")), (0, ("c", "b"))]
    assert chooser.fitting(["b", "c"]) == []


def test_a_failed_attempt_is_not_repeated():
    chooser = Chooser([(("a", "absent", "absent.b"), 5), (("quick",), 5), (("loud",), 5), (("loud", "b"), 5)])
    chooser.note_survey("-x")
    chooser.note_quick(frozenset(["quick"]), frozenset())
    chooser.note_unfit(frozenset(["loud"]))
    assert list(made(chooser)) == [("a",)]


def test_an_attempt_that_was_quick_is_not_made_again_though_it_still_seems_to_gain():
    chooser = Chooser([(("a", "b", "c"), 9)])
    chooser.made += (Made(frozenset(name), frozenset(name), 0) for name in "ab")
    imports = frozenset(chooser.next().imports)
    chooser.note_quick(imports, imports)
    assert (imports, chooser.next()) == ({"a", "b", "c"}, None)


def test_a_member_gets_an_attempt_only_once_it_is_known_to_need_an_import():
    chooser = Chooser([(("a", "a:name", "a.came"), 5), (("a", "a:Module"), 5), (("a", "a:lazy"), 5)])
    first = frozenset(chooser.next().imports)
    states = {"a": "l", "a:name": "l", "a.came": "l", "a:Module": "f", "a:lazy": "f"}
    chooser.made.append(Made(first, chooser.note_survey("".join(states.get(one, "-") for one in chooser.names)), 0))
    assert (first, set(made(chooser))) == ({"a"}, {("a", "a:Module"), ("a", "a:lazy")})


@pytest.mark.parametrize("letter", "lxmf")
def test_no_forged_survey_gives_code_a_snapshot_with_an_import_that_it_lacks(letter):
    chooser = Chooser([(("a", "a.b"), 5), (("a", "a:b"), 5)])
    loaded = chooser.note_survey(letter * len(chooser.names))
    chooser.made.append(Made(frozenset(["a", "a.b"]), loaded, 0))
    assert chooser.fitting(["a", "a:b"]) == []
    assert chooser.fitting(["planted", "a", "a.b"]) == [(0, ("planted", "a"))]


def test_a_module_of_the_subjects_ends_the_imports_unless_it_is_not_installed():
    own = own_modules(dict.fromkeys(["/skills/a/mine.py", "/skills/a/pack/__init__.py", "/skills/a/pack/a.py"], b""))
    assert own == {"mine", "pack"}
    chooser = Chooser([(("a",), 5), (("mine", "a"), 5)], own)
    assert list(made(chooser)) == [("a",)]
    assert chooser.fitting(["mine", "a"]) == []
    chooser.note_survey("lx")
    assert chooser.fitting(["mine", "a"]) == [(0, ("mine",))]


def test_the_machine_code_is_what_an_assembler_makes_of_its_listing(tmp_path):
    source = "\n".join([".intel_syntax noprefix", *(instruction for _, instruction in CODE), ""])
    subprocess.run(["x86_64-linux-gnu-as", "-o", tmp_path / "o"], input=source, text=True, check=True)
    subprocess.run(["x86_64-linux-gnu-objcopy", "-Obinary", "-j.text", tmp_path / "o"], check=True)
    assert (tmp_path / "o").read_bytes().hex() == "".join(encoded for encoded, _ in CODE)
