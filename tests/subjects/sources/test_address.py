import pytest

from bellglass.errors import BellglassError
from bellglass.subjects.named import locate
from bellglass.subjects.sources.address import parse

HUB = "https://github.com/o/r"


@pytest.mark.parametrize(
    ("text", "address", "ref", "folder"),
    [
        ("o/r", HUB, "", ""),
        ("github:o/r.git@v1", HUB, "v1", ""),
        ("o/r/a/b@v1", HUB, "v1", "a/b"),
        ("o/r#feature/x:a", HUB, "feature/x", "a"),
        ("o/r/tree/main/a", HUB, "main/a", ""),
        ("github.com/o/r/a", HUB, "", "a"),
        (f"{HUB}/?tab=readme", HUB, "", ""),
        (f"{HUB}/blob/v1/my%20skill/SKILL.md#L3", HUB, "v1/my skill/SKILL.md", ""),
        ("https://git.invalid/a/b/r/-/tree/v1/a?ref_type=heads", "https://git.invalid/a/b/r", "v1/a", ""),
        ("git+https://me:p@ss@git.invalid/r.git@v1#subdirectory=a", "https://git.invalid/r.git", "v1", "a"),
        ("ssh://git@git.invalid:22/r#:a", "ssh://git@git.invalid:22/r", "", "a"),
        ("git@git.invalid:o/r.git#v1:a", "git@git.invalid:o/r.git", "v1", "a"),
        ("file:///srv/@team/r@v1", "file:///srv/@team/r", "v1", ""),
    ],
)
def test_a_repository_is_named_as_other_tools_name_it(text, address, ref, folder):
    found = parse(text)
    assert (found.address, found.ref, found.folder) == (address, ref, folder)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("npm:@org/a@^1.2", "npm:@org/a@^1.2"),
        ("pypi:My_Server[cli]@1.0", "pypi:my-server[cli]==1.0"),
        ("pypi:a@latest", "pypi:a"),
        ("https://TOKEN@a.invalid/s.tar.gz?key=TOKEN", "https://a.invalid/s.tar.gz"),
    ],
)
def test_a_package_or_an_archive(text, shown):
    assert str(parse(text)) == shown


@pytest.mark.parametrize(
    "text",
    [
        *("ext::sh -c id", "--upload-pack=id", "ssh://-oProxyCommand=id/r", "ssh://-o@a.invalid/r", "-o@a.invalid:r"),
        *("fd://1", "o/r#v1:../x", "https://a.invalid/r\nx", "https://me:SECRET/x@a.invalid/r"),
        *("npm:a@github:o/r", "npm:a@file:..", "npm:a@.", "npm:a.tgz", "npm:o/r", "npm:--x", "npm:a@npm:b", "npm:"),
        *("pypi:a @ https://me:SECRET@a.invalid/a.zip", "pypi:-e", "pypi:a==", "ftp://me:SECRET@a.invalid/r"),
    ],
)
def test_what_git_npm_or_pip_would_run_is_refused(text):
    with pytest.raises(BellglassError) as refused:
        parse(text)
    assert "SECRET" not in str(refused.value)


def test_a_path_wins_and_a_mistyped_one_is_not_fetched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "skills/pdf").mkdir(parents=True)
    assert locate("skills/pdf").resolve() == tmp_path / "skills/pdf"
    for mistyped in ("skills/pfd", "./skils/pdf", "skils/mcp.json", "pdf", "/no/such", "skils/pdf/SKILL.md"):
        with pytest.raises(BellglassError, match="does not exist"):
            locate(mistyped)
    assert locate("github:skills/pdf").address == "https://github.com/skills/pdf"
