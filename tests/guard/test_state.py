"""Nothing that a guarded server has stored goes missing."""

import os
import shutil
import subprocess

import pytest

from bellglass.record.sections.mcp import digest
from bellglass.spec.profile import dump_profile, load_profile
from bellglass.subjects.mcp.code import find_code
from bellglass.subjects.mcp.install import find_install
from tests.mcp_servers import GIT, call_tools, git, guarded, make_repository

OLD, NEW = (f"@modelcontextprotocol/server-memory@{version}" for version in ("2026.7.4", "2026.8.31"))
STORE = ("create_entities", {"entities": [{"name": "Ada", "entityType": "person", "observations": []}]})
READ = ("read_graph", {})


@pytest.fixture
def own_folders(tmp_path):
    """The registry's settings stay the user's."""
    return os.environ | {"BELLGLASS_CACHE": str(tmp_path / "cache"), "XDG_STATE_HOME": str(tmp_path / "state")}


def test_the_memory_server_remembers_through_an_edit_an_upgrade_and_the_old_layout(tmp_path, own_folders):
    profile = tmp_path / "memory.toml"
    profile.write_text("format = 1\n")

    def remembers(package, *calls):
        return "Ada" in call_tools(guarded(profile, "npx", "-y", package), [*calls, READ], own_folders)[-1][1]

    assert remembers(OLD, STORE)
    profile.write_text("format = 1\nhosts = ['a.invalid']\n")
    assert remembers(OLD)
    assert remembers(NEW)

    # An install used to lie in the cache, named for its command and the text of its profile.
    install = find_install(find_code(("npx", "-y", NEW), tmp_path, {}).argv)
    (latest,) = tmp_path.glob("state/bellglass/guard/*/packages/*/0001-*")
    latest.rename(tmp_path / "cache/guard" / digest([install.argv, dump_profile(load_profile(profile))])[:24])
    shutil.rmtree(tmp_path / "state")
    (cached,) = tmp_path.glob("cache/guard/*")
    shutil.copytree(cached, cached.with_name("another"), symlinks=True)
    assert remembers(NEW)
    again = subprocess.run(
        guarded(profile, "npx", "-y", NEW), env=own_folders, input="", capture_output=True, text=True, check=True
    )
    (named,) = (line for line in again.stderr.splitlines() if "under another profile" in line)
    assert "/another/" in named


def test_a_write_outside_the_grants_lasts_or_fails_or_is_named(guard):
    files = "~/.cache/x/data ~/.npm/data /var/tmp/data ~/.tool/data ~/data /tmp/data"
    first = guard(
        "programs = ['/usr/bin/mkdir']", f"for f in {files}; do mkdir -p ${{f%/*}}; echo x >$f && echo $f; done"
    )
    second = guard("hosts = ['a.invalid']", f"for f in {files}; do test -s $f && echo $f; done")
    assert first.stdout == f"{second.stdout}/tmp/data\n"
    assert second.stdout == "/home/agent/.cache/x/data\n/home/agent/.npm/data\n/var/tmp/data\n"
    assert "discarded with the server's /tmp: /tmp/data" in first.stderr


def test_the_data_of_a_moved_profile_is_named_and_not_handed_to_another(guard):
    guard("", "echo x >~/.cache/data")
    guard.profile = guard.profile.rename(guard.profile.with_name("moved.toml"))
    result = guard("", "test -e ~/.cache/data")
    assert (result.returncode, "p.toml, which is gone, is in" in result.stderr) == (1, True)


def test_a_commit_by_the_git_server_is_the_user_s(guard):
    (guard.home / ".gitconfig").write_text(
        f'[user]\nname = Zoë Ada\nemail = home@example.invalid\n[includeIf "gitdir:{guard.work}/"]\npath = work.inc\n'
    )
    (guard.home / "work.inc").write_text("[user]\nemail = work@example.invalid\n")
    guard.profile.write_text("format = 1\nworkspace = 'work'\nwrite = ['/workspace/']\nprograms = ['/usr/bin/git']")
    (guard.work / "b.txt").touch()
    where = {"repo_path": str(guard.work)}
    calls = [("git_add", where | {"files": ["b.txt"]}), ("git_commit", where | {"message": "Guarded"})]
    call_tools(guarded(guard.profile, GIT), calls, guard.env)
    assert (
        git(guard.work, "log", "-1", "--format=%s: %an <%ae>, %cn")
        == "Guarded: Zoë Ada <work@example.invalid>, Zoë Ada\n"
    )


def test_each_repository_keeps_its_own_identity(guard):
    make_repository(guard.work / "inner")
    (guard.home / ".gitconfig").write_text('[user]\nemail = a@example.invalid\n[includeIf "gitdir:inner/"]\npath = b\n')
    (guard.home / "b").write_text("[user]\nemail = b@example.invalid\n")
    script = "git config user.email; git -C inner config user.email"
    result = guard("write = ['/workspace/']\nprograms = ['/usr/bin/git']", script)
    assert result.stdout == "a@example.invalid\nb@example.invalid\n"
