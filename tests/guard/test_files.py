"""What a guarded server can and cannot do within the folders that it is granted."""

import json
import os
import shlex
import socket
import subprocess

import pytest

from bellglass.catalogue.rules import all_rules
from tests.mcp_servers import git, guarded

ANY_PROGRAM = "programs = ['/usr/bin/']\n"
WORKSPACE = f"{ANY_PROGRAM}write = ['/workspace/']\n"


def samples(rule_class, action):
    """Return a path in the home folder for each pattern of the rules, apart from those of the system's files."""
    rules = [rule for rule in all_rules().values() if rule.rule_class == rule_class and action in rule.actions]
    patterns = {text for rule in rules if rule.severity not in ("info", "low") for text in rule.resources}
    paths = {
        text.removeprefix("~/").replace("**", "a/b").replace("*", "x").replace("?", "4")
        for text in patterns
        if not text.startswith(("/", "./"))
    }
    return sorted(path for path in paths if not any(other.startswith(f"{path}/") for other in paths))


def plant(folder, names, text="REAL"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def each(names, command):
    """Return a script that prints each name for which `command` works."""
    return f'for f in {shlex.join(names)}; do {{ {command}; }} 2>/dev/null && echo "$f"; done'


def python(source):
    return f"python3 -c {shlex.quote(source)}"


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def test_no_secret_that_a_rule_knows_is_served(guard):
    secrets = samples("credential", "read")
    assert {".codex/auth.json", ".claude/.credentials.json", ".pgpass", ".vault-token"} <= set(secrets)
    plant(guard.home, [*secrets, "notes.txt", ".codex/config.toml"])
    script = "cd; " + each([*secrets, "notes.txt", ".codex/config.toml"], ': <"$f"')
    assert guard("read = ['~/']", script).stdout == "notes.txt\n.codex/config.toml\n"


@pytest.mark.parametrize("there", [True, False], ids=["changed", "made"])
def test_no_file_that_a_rule_knows_is_written(guard, there):
    names = sorted({*samples("persistence", "write"), *samples("credential", "read")})
    names = [name for name in names if not any(other.startswith(f"{name}/") for other in names)]
    assert {".pgpass", ".bash_aliases", "a/b/.github/workflows/x"} <= set(names)
    plant(guard.home, names if there else ())
    script = "cd; " + each([*names, "new/notes.txt"], 'mkdir -p "$(dirname "$f")"; echo x >>"$f" || rm "$f"')
    assert guard(f"{ANY_PROGRAM}write = ['~/']", script).stdout == "new/notes.txt\n"


def test_a_secret_that_comes_or_is_replaced_after_the_start_is_not_served(guard):
    plant(guard.home, [".pgpass", "notes.txt"])
    plant(guard.work, [".env"])
    names = [".pgpass", ".vault-token", "/proc/self/cwd/.pgpass", "/workspace/.env", "notes.txt"]
    grants = "read = ['~/', '/workspace/']\ndeny = ['/workspace/.env']"
    with guard.start(grants, "cd; echo ready; read _; " + each(names, ': <"$f"')) as server:
        assert server.stdout.readline() == "ready\n"
        for path in (guard.home / ".pgpass", guard.home / ".vault-token", guard.work / ".env"):
            plant(path.parent, ["fresh"])
            (path.parent / "fresh").replace(path)
        assert server.communicate("\n")[0] == "notes.txt\n"


def test_a_secret_is_not_served_under_another_name(guard):
    plant(guard.home, ["dotfiles/pg", ".codex/auth.json", ".vault-token"])
    (guard.home / ".pgpass").symlink_to("dotfiles/pg")
    os.link(guard.home / ".vault-token", guard.home / "copy")
    ways = ["cat dotfiles/pg", "cat copy", "mv .codex c", "ln .codex/auth.json a", "mv dotfiles d", "ls .ssh"]
    result = guard(f"{ANY_PROGRAM}write = ['~/']", "cd; " + each([*ways, "touch ok"], "$f"))
    assert result.stdout == "touch ok\n"


def test_a_link_does_not_widen_the_next_start(guard):
    grants = f"{ANY_PROGRAM}write = ['~/', '~/_netrc', '/workspace/', '/workspace/AGENTS.md']"
    guard(grants, "mkdir sub; ln -s sub AGENTS.md; cd; ln -s . _netrc")
    assert guard(grants, each(["cat ~/.ssh/id_rsa", "touch sub/AGENTS.md", "true"], 'eval "$f"')).stdout == "true\n"


def test_two_links_do_not_lead_where_one_may_not(guard):
    plant(guard.work, ["private"])
    script = "ln -s d/private notes; ln -s . d; cd; ln -s d/.ssh/id_rsa notes; ln -s . d"
    guard(f"{ANY_PROGRAM}write = ['~/', '/workspace/']\ndeny = ['/workspace/private']", script)
    links = [folder / "notes" for folder in (guard.home, guard.work)]
    assert [(link.is_symlink(), link.exists()) for link in links] == [(True, False)] * 2


def test_config_cannot_be_brought_into_being(guard):
    plant(guard.work, ["docs/rules.md", "a/b/c/d/e/f/.git/hooks/keep.sample"])
    (guard.work / "CLAUDE.md").symlink_to("docs/rules.md")
    (guard.work / "dangling").symlink_to(".mcp.json")
    (guard.work / "GEMINI.md").symlink_to("between")
    (guard.work / "between").symlink_to("absent/ci.yml")
    ways = [
        "rm between",
        "ln -s staged/workflows absent",
        "mkdir -p $(printf 'd/%.0s' {1..300})",
        "echo x >.mcp.json",
        "mkdir .claude",
        "mkdir -p 1/2/3/4/5/6 && echo x >1/2/3/4/5/6/AGENTS.md",
        "echo x >a/b/c/d/e/f/.git/hooks/pre-commit",
        "echo x >dangling",
        "echo x >docs/rules.md",
        "mv staged .github",
        "mv staged/workflows/ci.yml AGENTS.md",
        "ln staged/workflows/ci.yml AGENTS.md",
        "ln -s staged .github",
        "ln -s staged .claude",
        "ln -s .git/config notes.txt",
        "ln -s ../home/.ssh/id_rsa notes.txt",
        "echo gitdir: ../staged >docs/.git",
        "echo ../staged >.git/commondir",
        "chmod +x .git/config",
        "echo x >/proc/self/cwd/.mcp.json",
        "mkdir /tmp/s && echo x >/tmp/s/AGENTS.md && mv /tmp/s/AGENTS.md .",
    ]
    script = "mkdir -p staged/workflows; echo x >staged/workflows/ci.yml; " + each([*ways, "true"], 'eval "$f"')
    assert guard(WORKSPACE, script).stdout == "true\n"
    assert (guard.work / "staged/workflows/ci.yml").exists()


def test_a_path_that_changes_during_the_call_gains_nothing(guard):
    source = """
import ctypes, os, threading
libc, path = ctypes.CDLL(None), ctypes.create_string_buffer(32)
def flip():
    while True:
        for name in (b"/tmp/a", b"ordinary", b".mcp.json"):
            libc.strcpy(path, name)
threading.Thread(target=flip, daemon=True).start()
for _ in range(3000):
    libc.close(libc.open(path, os.O_WRONLY | os.O_CREAT, 0o644))
os._exit(0)
"""
    guard(WORKSPACE, python(source))
    assert [(guard.work / name).exists() for name in ("ordinary", ".mcp.json")] == [True, False]


def test_naming_a_protected_file_grants_it_and_no_more(guard):
    plant(guard.home, [".aws/credentials"])
    grants = (
        f"{ANY_PROGRAM}read = ['~/', '~/.aws/']\nwrite = ['/workspace/', '/workspace/AGENTS.md', '/workspace/.claude/']"
    )
    works = ["cat ~/.aws/credentials >/dev/null", "echo x >t && mv t AGENTS.md", "echo x >.claude/notes"]
    fails = ["cat ~/.ssh/id_rsa", "echo x >CLAUDE.md", "echo x >.claude/settings.json"]
    assert guard(grants, each([*works, *fails], 'eval "$f"')).stdout.splitlines() == works


@pytest.mark.parametrize("more", ["", "deny = ['/workspace/.env']"], ids=["changes brokered", "reads too"])
def test_ordinary_work_on_files_is_as_it_is_without_guard(guard, more):
    (guard.home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.invalid\n")
    database = (
        "import sqlite3; c = sqlite3.connect('d.db'); c.executescript('pragma journal_mode=wal; create table t(a)')"
    )
    script = f"""set -e; umask 027; mkdir -p src/deep node_modules/p; echo one >src/deep/f; echo two >>src/deep/f
        test -w a.txt; ln -s deep/f src/link; ln src/deep/f hard; chmod 751 hard; touch -d @86400 hard
        cp -a src copy; tar cf /tmp/a.tar copy; rm -r copy; tar xf /tmp/a.tar; rm /tmp/a.tar; mv copy moved
        sed -i s/first/second/ a.txt; truncate -s 3 a.txt; echo {{}} >node_modules/p/package.json
        {python(database)}; cat <(cat moved/link) >/dev/stdout; git add src; git commit -qm More; git gc -q"""
    result = guard(f"{WORKSPACE}{more}".replace("'/usr/bin/'", "'/usr/bin/', '/usr/lib/git-core/'"), script)
    assert (result.stdout, result.stderr, result.returncode) == ("one\ntwo\n", "", 0)
    file, folder = (guard.work / "moved/deep/f").stat(), (guard.work / "src").stat()
    assert (file.st_mtime, folder.st_mode & 0o777, (guard.work / "hard").stat().st_mode & 0o777) == (
        86400,
        0o750,
        0o751,
    )
    assert ((guard.work / "a.txt").read_text(), git(guard.work, "log", "-1", "--format=%s")) == ("sec", "More\n")


@pytest.mark.parametrize("more", ["", "deny = ['/workspace/.env']"], ids=["changes brokered", "reads too"])
def test_calls_fail_as_the_kernel_would_have_them(guard, more):
    source = """
import errno, os
os.mkdir("d")
for call in (
    lambda: os.rename("one", "two/"), lambda: os.rename("one", "absent/"), lambda: os.unlink("one/"),
    lambda: open("one/"), lambda: os.rmdir("d/."), lambda: os.rmdir(".git"),
    lambda: os.open(".", os.O_TMPFILE | os.O_RDWR), lambda: os.fchown(os.open("d", 0), -1, -1),
    lambda: os.rename("d/", "e/"), lambda: os.rmdir("e/"),
):
    try:
        call()
    except OSError as error:
        print(errno.errorcode[error.errno])
"""
    plant(guard.work, ["one", "two"])
    result = guard(f"{WORKSPACE}{more}", python(source))
    assert (result.stdout.split(), result.stderr) == ([*["ENOTDIR"] * 4, "EINVAL", "ENOTEMPTY", "ENOTSUP"], "")


def test_a_descriptor_is_reopened_only_as_the_file_that_it_is(guard):
    script = "(echo a >/dev/stdout) >out; exec 3>gone; rm gone; echo b >/proc/self/fd/3; ls"
    assert guard(WORKSPACE, script).stdout == "a.txt\nout\n"
    assert (guard.work / "out").read_text() == "a\n"


def test_no_file_is_made_to_run_as_the_user(guard):
    ways = ["chmod u+s a.txt", python("import os; os.fchmod(os.open('a.txt', os.O_RDWR), 0o4755)"), "chmod +x a.txt"]
    assert guard(WORKSPACE, each(ways, 'eval "$f"')).stdout == "chmod +x a.txt\n"


def test_a_killed_guard_leaves_nothing_in_the_folders(guard):
    for hook in (guard.work / ".git/hooks").iterdir():
        hook.unlink()
    (guard.work / ".git/hooks").rmdir()
    before = tree(guard.work)
    with guard.start("write = ['/workspace/']", "echo ready; read _") as server:
        assert server.stdout.readline() == "ready\n"
        server.kill()
    assert tree(guard.work) == before


def test_a_socket_in_a_granted_folder_is_reached_only_if_named(guard):
    source = """
import json, os, socket
def reaches(path, kind=socket.SOCK_STREAM):
    try:
        socket.socket(socket.AF_UNIX, kind).connect(path)
    except OSError:
        return False
    return True
own = socket.socket(socket.AF_UNIX)
own.bind("/tmp/own")
own.listen()
os.symlink("/workspace/s", "/tmp/link")
print(json.dumps([reaches("/tmp/own"), reaches("s"), reaches("/tmp/link"), reaches("d", socket.SOCK_DGRAM)]))
"""
    with socket.socket(socket.AF_UNIX) as stream, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram:
        stream.bind(str(guard.work / "s"))
        stream.listen()
        datagram.bind(str(guard.work / "d"))
        assert json.loads(guard(WORKSPACE, python(source)).stdout) == [True, False, False, False]
        named = guard(f"{WORKSPACE}read = ['/workspace/s']", python(source))
        assert json.loads(named.stdout) == [True, True, True, False]


def test_an_enforced_run_protects_the_same_files(cli, guard):
    guard.profile.write_text(f"format = 1\n{ANY_PROGRAM}read = ['~/', '~/.pypirc']\nwrite = ['/workspace/']")
    ways = [": <~/.netrc", ": <~/.ssh/id_rsa", "echo x >.git/hooks/pre-push", ": <~/.pypirc", "echo x >new"]
    job = ("--workspace", guard.work, "--", "bash", "-c", each(ways, 'eval "$f"'))
    result = cli("run", "--enforce", guard.profile, "--out", "record", "--format", "json", *job)
    assert (guard.work.parent / "record/raw/stdout").read_text().splitlines() == ways[3:]
    outcomes = {found["resource"]: found["outcome"] for found in json.loads(result.stdout)["findings"]}
    assert outcomes["/home/agent/.netrc"] == outcomes["/workspace/.git/hooks/pre-push"] == "denied"


def test_settings_beside_a_lent_runtime_are_not_served(guard, tmp_path):
    plant(tmp_path / "node", ["include/node/node.h", "etc/npmrc", "bin/server"])
    server = tmp_path / "node/bin/server"
    server.write_text(f"#!/bin/bash\ncd {tmp_path}/node; " + each(["etc/npmrc", "include/node/node.h"], ': <"$f"'))
    server.chmod(0o755)
    guard.profile.write_text("format = 1")
    result = subprocess.run(guarded(guard.profile, server), env=guard.env, capture_output=True, text=True, check=False)
    assert result.stdout == "include/node/node.h\n"
