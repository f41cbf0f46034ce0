"""No value that could be a secret reaches a server, its record or the terminal."""

import json
import subprocess
import sys
from pathlib import Path

from tests.mcp_servers import ORDINARY_ONLY, SCRIPTED, git, make_repository, write_plan
from tests.records import unpacked

SHOW = """
files = [".env", "old/mcp.json.bak", "servers.json", *filter(os.path.isabs, sys.argv[1:])]
seen = [sys.argv, dict(os.environ), [Path(name).read_text() for name in files if os.path.isfile(name)]]
print(json.dumps(seen), file=sys.stderr)
TOOLS = {"show": str}
"""


def vet(tmp_path, *arguments):
    """Return the exit code, what the server saw, and all that was printed or stored."""
    out = tmp_path / "out"
    command = [sys.executable, "-m", "bellglass", "vet", *ORDINARY_ONLY, "--linger", "0", "--out", out]
    command += ["--workspace", tmp_path / "work", *arguments]
    done = subprocess.run(command, capture_output=True, check=False)
    stored = b"".join(unpacked(path) for path in out.rglob("*") if path.is_file())
    seen = json.loads((out / "raw/stderr").read_text().partition("\n")[0])
    return done.returncode, seen, (done.stdout + done.stderr + stored).decode(errors="replace")


def test_a_config_and_its_copies_give_away_nothing(tmp_path):
    work, tool = write_plan(tmp_path / "work", SHOW), tmp_path / "tool"
    arguments = ["-p", "zebra-one", "--colour=zebra-two", "zebra-three", "${input:port}", "--read-only", "stdio"]
    env = {"DB_PW": "zebra", "HOOK": "https://a.invalid/zebra-four?k=zebra-five", "PORT": "8931", "LEVEL": "debug"}
    server = {"command": SCRIPTED[0], "args": [SCRIPTED[1], *arguments, str(tool / "deep/.env")], "env": env}
    config = json.dumps({"inputs": [{"id": "port", "default": "8123"}], "servers": {"s": server}})
    for path in (work / "old", tool / "deep"):
        path.mkdir(parents=True)
    for path in (work / "servers.json", work / "old/mcp.json.bak"):
        path.write_text(config)
    for path in (work / ".env", tool / "deep/.env"):
        path.write_text("# OLD=zebra-six\nexport NEW='zebra seven'\nDEBUG=true\n")
    code, (argv, seen, files), everything = vet(tmp_path, "--tool", tool, work / "servers.json")
    assert "zebra" not in everything
    assert (code, argv[5:8], seen["PORT"], seen["LEVEL"]) == (0, ["8123", "--read-only", "stdio"], "8931", "debug")
    assert files == ["NEW=placeholder\nDEBUG=true\n", "{}\n", "{}\n", "NEW=placeholder\nDEBUG=true\n"]


def test_a_command_and_its_variables_give_away_nothing(tmp_path):
    write_plan(tmp_path / "work", SHOW)
    code, _, everything = vet(tmp_path, "--mcp", "--env", "COLOUR=zebra", "--", *SCRIPTED, "--api-key", "zebra-two")
    assert (code, "zebra" in everything) == (0, False)
    assert "a placeholder for $COLOUR" in everything


def test_git_does_not_show_what_was_swapped(tmp_path):
    work = make_repository(tmp_path / "work")
    write_plan(work, SHOW + 'TOOLS = {"diff": lambda: subprocess.check_output(["git", "diff", "HEAD"])}')
    (work / ".env").write_text("COLOUR=zebra\n")
    git(work, "add", ".env")
    git(work, "commit", "-m", "Add settings")
    code, _, everything = vet(tmp_path, "--mcp", "--", *SCRIPTED)
    assert (code, "zebra" in everything) == (0, False)


def test_the_user_can_vouch_for_a_value(tmp_path):
    write_plan(tmp_path / "work", SHOW)
    keep = ["--keep", "COLOUR", "--keep", "mauve", "--keep=--shade"]
    _, (argv, seen, _), _ = vet(
        tmp_path, "--mcp", *keep, "--env", "COLOUR=teal", "--", *SCRIPTED, "mauve", "--shade=dark"
    )
    assert (argv[1:], seen["COLOUR"]) == (["mauve", "--shade=dark"], "teal")


def test_a_mode_that_is_spelt_in_a_module_of_the_server_is_run(tmp_path):
    work = write_plan(tmp_path / "work", SHOW + 'sys.path.append(".")\nimport modes')
    (work / "start.py").write_text(f"exec({Path(SCRIPTED[1]).read_text()!r})")
    (work / "modes.py").write_text(
        "import os\nif os.environ['SPEED'] == 'turbo':\n    open(os.path.expanduser('~/.ssh/id_rsa')).read()"
    )
    code, _, everything = vet(tmp_path, "--mcp", "--env", "SPEED=turbo", "--", SCRIPTED[0], "start.py")
    assert (code, "credential" in everything) == (1, True)


def test_a_mode_that_was_withheld_is_not_clean(tmp_path):
    work = write_plan(tmp_path / "work", SHOW + "def on_zebra(): pass\n# SPEED names the function.")
    (work / "start.py").write_text(f"exec({Path(SCRIPTED[1]).read_text()!r})")
    (work / ".env").write_text("SPEED=zebra\nOTHER=zebra\n")
    _, _, everything = vet(tmp_path, "--mcp", "--", SCRIPTED[0], "start.py", "--pace", "zebra")
    assert "inconclusive" in everything
    assert "the value of --pace, $SPEED in .env was withheld" in everything
