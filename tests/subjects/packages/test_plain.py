import json

import pytest

from bellglass.subjects.packages.plain import has_scripts, manifest_request, npm_request, pip_request
from bellglass.subjects.packages.plan import Request


@pytest.mark.parametrize("word", ["pandas", "a_b.c[x,y]", "django>=4.0,<5.0", "a == 1.*", "a; python_version < '3.9'"])
def test_a_name_and_its_versions_are_plain(word, tmp_path):
    assert pip_request(["-q", "-U", word], tmp_path) == Request((word,), upgrade=True)


@pytest.mark.parametrize(
    "words",
    [
        *(["./a"], ["."], ["-e", "a"], ["a.whl"], ["a-1.tar.gz"], ["a.zip[x]"], ["git+https://a.invalid/a"], ["a/b"]),
        *(["a @ https://a.invalid/a"], ["a", "-i", "https://a.invalid"], ["--pre", "a"], ["a\n-e ."], ["a; x --pre"]),
        *(["-r", "absent"], ["-r"], ["-r", "../beside.txt"], ["-r", "\0"], ["-q"], ["a" * 301], ["a"] * 301),
    ],
)
def test_anything_else_is_left_to_pip(words, tmp_path):
    (tmp_path / "skill").mkdir()
    (tmp_path / "beside.txt").write_text("a")
    assert pip_request(words, tmp_path / "skill") is None


@pytest.mark.parametrize(
    ("saved", "named"),
    [
        (b"\xef\xbb\xbf# why\r\n\r\n a==1  # note\r\nb", ("a==1", "b")),
        (b"# -*- coding: utf-8 -*-\na", ("a",)),
        (b"a\n--extra-index-url https://a.invalid", None),
        (b"a\n-r other.txt", None),
        (b"a==1 \\\n --hash=sha256:0", None),
        (b"# coding: utf-7\n#+AAo-b\na", None),
        ("a".encode("utf-16"), None),
    ],
)
def test_a_requirements_file_is_plain_only_if_pip_would_read_the_same_names(saved, named, tmp_path):
    (tmp_path / "r.txt").write_bytes(saved)
    assert pip_request(["-r", "r.txt"], tmp_path) == (named and Request(named))


def test_only_names_from_the_registry_are_plain_for_npm():
    assert npm_request(["a", "@b/c@^1.2", "d@latest"]) == Request(("a", "@b/c@^1.2", "d@latest"))
    for word in ("a/b", "./a", "a.tgz", "a@file:b", "a@npm:b", "a@.", "a@b/c", "a@b.tgz", "github:a/b", "--registry=a"):
        assert npm_request(["a", word]) is None


@pytest.mark.parametrize(
    ("fields", "beside", "is_plain"),
    [
        ({"scripts": {"prepare": "true"}, "peerDependencies": {}}, "index.js", True),
        *(({}, name, False) for name in (".npmrc", "package-lock.json", "node_modules")),
        *(({name: {"c": "1"}}, "a", False) for name in ("overrides", "workspaces", "optionalDependencies")),
        *(({"dependencies": value}, "a", False) for value in (["a"], {"a": 1}, {"a": "file:."}, {"b": "1"})),
    ],
)
def test_a_package_json_is_plain_if_it_only_lists_names_and_versions(fields, beside, is_plain, tmp_path):
    manifest = {"dependencies": {"a": "^1"}, "devDependencies": {"b": "*"}} | fields
    (tmp_path / "package.json").write_text(json.dumps(manifest), encoding="utf-8-sig")
    (tmp_path / beside).touch()
    assert manifest_request(tmp_path) == (Request(("a@^1", "b@*")) if is_plain else None)
    assert (has_scripts(tmp_path), has_scripts(tmp_path, own=True)) == (False, is_plain)
