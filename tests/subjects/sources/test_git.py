import socket
import subprocess

import pytest

from bellglass.errors import BellglassError
from bellglass.subjects.sources import limits
from bellglass.subjects.sources.opening import open_source
from tests.mcp_servers import git


def test_each_kind_of_ref_is_pinned_to_its_commit(github):
    folder, first = github("o/r", {"a/x": "1"})
    git(folder, "tag", "-a", "v1", "-m", "One")
    _, second = github("o/r", {"a/x": "2"})
    _, third = github("o/r", {"a/x": "3"})
    git(folder, "branch", "feature/a")
    git(folder, "branch", second)  # A branch cannot pass for the commit of its name.
    for text, commit, content in [
        ("o/r/a", third, "3"),
        ("o/r/a@v1", first, "1"),
        (f"git@github.com:o/r#{second}:a", second, "2"),
        (f"o/r@{second[:8]}/a", second, "2"),
        ("https://github.com/o/r/tree/feature/a/a", third, "3"),
    ]:
        with open_source(text) as fetched:
            assert (fetched.pin.source, fetched.pin.version) == ("https://github.com/o/r", commit), text
            assert ((fetched.path / "x").read_text(), fetched.folder) == (content, "a")
        assert not fetched.path.exists()


def test_what_is_missing_is_named(github):
    folder, _ = github("o/r", {"skills/pdf/x": ""})
    git(folder, "tag", "both")
    github("o/r", {"y": ""})
    git(folder, "branch", "both")
    for text, cause in [
        ("o/r@mian", "o/r has no branch, tag or commit `mian`.*nearest is `main`"),
        ("o/r@0123456789", "no branch, tag or commit"),
        ("o/r@--upload-pack=id", "no branch, tag or commit"),
        ("o/r/skills/pfd", "has no `skills/pfd`.*nearest is `skills/pdf`"),
        ("o/r@both", "refs/tags/both, refs/heads/both"),
        ("o/absent", "Cannot fetch https://github.com/o/absent"),
        (f"file://{folder}", "a manifest may not name"),
    ]:
        with pytest.raises(BellglassError, match=cause), open_source(text):
            pass


def test_no_hook_filter_or_attribute_acts(github, tmp_path, monkeypatch):
    files = {".gitattributes": "* filter=x export-ignore eol=crlf ident\n", "run.sh": "echo $Id$\n"}
    folder, _ = github("o/r", files)
    (hooks := tmp_path / "hooks").mkdir()
    for name in ("post-checkout", "reference-transaction"):
        (hooks / name).write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
        (hooks / name).chmod(0o755)
    with (tmp_path / "gitconfig").open("a") as config:
        config.write(f'[filter "x"]\nsmudge = touch {tmp_path}/ran\n[core]\nhooksPath = {hooks}\n')
    monkeypatch.setenv("GIT_DIR", str(folder / ".git"))  # as in a git hook
    with open_source("o/r") as fetched:
        assert {file.name: file.read_bytes().decode() for file in fetched.path.iterdir()} == files
    assert not (tmp_path / "ran").exists()
    assert not (folder / ".git/FETCH_HEAD").exists()


def test_what_was_not_fetched_is_named_and_links_stay_inside(github):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"
    folder, commit = github("o/r", {"p/tool": pointer, "shared/x": "shared", "other/big": pointer})
    (folder / "p/in").symlink_to("../shared")
    (folder / "p/out").symlink_to("/etc/hostname")
    git(folder, "add", ".")
    git(folder, "update-index", "--add", "--cacheinfo", f"160000,{commit},p/vendor")
    git(folder, "commit", "-m", "Link")
    with open_source("o/r", "main", "p") as fetched:
        assert {one.path: one.what.split(",")[0] for one in fetched.left_out} == {
            "vendor": "a submodule",
            "tool": "a Git LFS file",
            "out": "a link to /etc/hostname",
        }
        assert (fetched.path / "in/x").read_text() == "shared"
        assert not (fetched.path / "out").is_symlink()
    with pytest.raises(BellglassError, match="o/r/p/vendor is a submodule"), open_source("o/r/p/vendor"):
        pass


@pytest.mark.parametrize("name", [".git", ".."])
def test_a_tree_that_git_would_not_check_out_is_refused(github, name):
    folder, _ = github("o/r", {"config": ""})
    listing = f"040000 tree {git(folder, 'rev-parse', 'HEAD^{tree}').strip()}\t{name}\n"
    tree = subprocess.run(["git", "-C", folder, "mktree"], input=listing, text=True, capture_output=True, check=True)
    git(folder, "branch", "bad", git(folder, "commit-tree", "-m", "Bad", tree.stdout.strip()).strip())
    with pytest.raises(BellglassError, match="Do not install it"), open_source("o/r@bad"):
        pass


def test_size_and_time_are_bounded(github, monkeypatch):
    github("o/r", {"big/zeros": bytes(2 << 20), "small/x": ""})
    monkeypatch.setattr(limits, "MAX_BYTES", 1 << 20)
    with open_source("o/r/small"), pytest.raises(BellglassError, match="o/r is too large"), open_source("o/r"):
        pass
    monkeypatch.setattr(limits, "MAX_DOWNLOAD", 100)
    with pytest.raises(BellglassError, match="MiB to download"), open_source("o/r/small"):
        pass
    monkeypatch.setattr(limits, "MAX_DOWNLOAD", 1 << 20)
    monkeypatch.setattr(limits, "FETCH_SECONDS", 0.4)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"git://127.0.0.1:{silent.getsockname()[1]}/r"
        with pytest.raises(BellglassError, match="was not fetched within"), open_source(url):
            pass


@pytest.mark.parametrize("login", ["", "me:SECRET@", "SECRET@"])
def test_a_login_is_neither_asked_for_nor_shown(github, registry, tmp_path, monkeypatch, login):
    (ask := tmp_path / "ask").write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\n")
    ask.chmod(0o755)
    monkeypatch.setenv("GIT_ASKPASS", str(ask))
    with (tmp_path / "gitconfig").open("a") as config:
        config.write(f"[credential]\nhelper = {ask}\n" * bool(login))
    url = f"{registry.url}/private/r".replace("//", f"//{login}")
    with pytest.raises(BellglassError, match="needs a login") as refused, open_source(url):
        pass
    assert "SECRET" not in str(refused.value)
    assert not (tmp_path / "asked").exists()
