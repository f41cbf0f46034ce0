import pytest

from bellglass.errors import BellglassError
from bellglass.gateway.package_proxy.registries import Registry
from bellglass.subjects.sources import pypi
from bellglass.subjects.sources.opening import open_source
from tests.sources import tarball


@pytest.fixture
def index(registry, monkeypatch):
    """Asking pip for its index takes a second, and the test of the command line does that."""
    monkeypatch.setattr(pypi, "host_registries", lambda: [Registry("pip", "index-url", f"{registry.url}/simple")])
    return registry


def test_npm_pins_a_range_and_runs_no_script(registry, tmp_path):
    scripts = dict.fromkeys(("prepare", "prepack", "postinstall"), f"touch {tmp_path}/ran")
    for version in ("1.9.0", "1.10.0", "2.0.0"):
        registry.npm("@o/a", version, {"x.js": version}, scripts=scripts, bin={"a": "y.js", "a-mcp": "x.js"})
    with open_source("npm:@o/a@^1") as fetched:
        assert (fetched.pin.source, fetched.pin.version) == ("npm:@o/a", "1.10.0")
        assert (fetched.path / "x.js").read_text() == "1.10.0"
        assert fetched.command == ("npx", "-y", "--package", "@o/a@1.10.0", "a-mcp")
        assert [one.what for one in fetched.on_install] == ["a postinstall script, which npm runs"]
    assert not (tmp_path / "ran").exists()
    for text, cause in [("npm:@o/a@3.0.0", "has no version `3.0.0`"), ("npm:b", "has no package `b`")]:
        with pytest.raises(BellglassError, match=cause), open_source(text):
            pass


def test_pypi_takes_the_version_that_an_installer_would(index):
    for version, mark in [("1.9", ""), ("1.10", ""), ("1.11", "data-yanked"), ("2.0rc1", "")]:
        index.wheel("my-tool", version, {"x.py": version}, "serve-mcp = x:main\nother = x:other", mark)
    for wanted, version in [("", "1.10"), ("==1.11", "1.11"), ("<1.10", "1.9"), ("==2.0rc1", "2.0rc1")]:
        with open_source(f"pypi:My_Tool{wanted}") as fetched:
            assert (fetched.shown, (fetched.path / "x.py").read_text()) == (f"pypi:my-tool=={version}", version)
            assert fetched.command == ("uvx", "--from", f"my-tool=={version}", "serve-mcp")
    index.pages["/files/my_tool-1.9-py3-none-any.whl"] += b"changed"
    for text, cause in [
        ("pypi:my-tool==3", "no version `3`.*newest are 1.9, 1.10"),
        ("pypi:other", "no package `other`"),
        ("pypi:my-tool==1.9", "does not serve the file that it lists"),
    ]:
        with pytest.raises(BellglassError, match=cause), open_source(text):
            pass


def test_a_source_distribution_is_not_built_nor_passed_over_for_an_older_wheel(index, tmp_path):
    index.wheel("a", "1", {})
    files = {"a-2/setup.py": f"open('{tmp_path}/ran', 'w')", "a-2/pyproject.toml": "[project.scripts]\nserve = 'a:b'"}
    index.python_file("a", "a-2.tar.gz", tarball(files))
    with open_source("pypi:a") as fetched:
        assert fetched.command == ("uvx", "--from", "a==2", "serve")
        assert fetched.on_install
    assert not (tmp_path / "ran").exists()


def test_an_archive_is_pinned_by_its_hash_and_its_token_is_not_kept(registry):
    registry.pages["/s.tar.xz"] = tarball({"s-1.0/SKILL.md": "text"}, "w:xz")
    with open_source(f"{registry.url}/s.tar.xz?token=SECRET") as fetched:
        assert (fetched.path / "SKILL.md").read_text() == "text"
        assert fetched.pin.version.startswith("sha256:")
        assert "SECRET" not in repr(fetched)
