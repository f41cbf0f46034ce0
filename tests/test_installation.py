"""Bellglass as a user installs it: in a new virtual environment, outside the checkout."""

import os
import pty
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import bellglass

ROOT = Path(__file__).parents[1]
RECORD = ROOT / "tests/compatibility/record-1-strace"
PIP = ["-m", "pip", "--quiet", "--disable-pip-version-check"]


def call(*argv, **options):
    return subprocess.run(argv, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, *PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package(wheel):
    sources = {path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts}
    assert {path.relative_to(ROOT / "src").as_posix() for path in sources} <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.parametrize(("installer", "source"), [("pipx", "clone"), ("uv", "wheel"), ("uv", "git")])
def test_a_fresh_install_works(installer, source, wheel, tmp_path):
    """The command is the one on the manual's first page."""
    [shown] = re.findall(rf"{installer} (?:tool )?install[^`\n]* \.(?=[`\n])", (ROOT / "docs/start.md").read_text())
    wanted = {"clone": ".", "wheel": wheel, "git": f"git+{ROOT.as_uri()}"}[source]
    env = os.environ | dict.fromkeys(("PIPX_HOME", "UV_TOOL_DIR"), str(tmp_path / "tools"))
    env |= dict.fromkeys(("PIPX_BIN_DIR", "UV_TOOL_BIN_DIR"), str(tmp_path / "installed"))
    pins = str(ROOT / "requirements/pins.txt")
    env |= {"PIP_CONSTRAINT": f"{pins} {env.get('PIP_CONSTRAINT', '')}", "UV_CONSTRAINT": pins, "PIP_NO_COMPILE": "0"}
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    call(*shown.split()[:-1], wanted, cwd=ROOT, env=env)
    program = tmp_path / "installed/bellglass"
    assert not list((tmp_path / "tools").glob("**/site-packages/torch"))

    # No agent CLI of this machine's own may be found.
    (tmp_path / "bin").mkdir()
    for tool in Path("/usr/bin").iterdir():
        if tool.name not in ("codex", "claude", "gemini", "opencode"):
            (tmp_path / "bin" / tool.name).symlink_to(tool)
    here = {"cwd": tmp_path, "env": {**os.environ, "PATH": str(tmp_path / "bin")}}
    assert call(program, "--version", **here) == f"bellglass {bellglass.__version__}\n"
    assert re.search(r"ok +sandbox and gateway", call(program, "doctor", **here))
    assert "id_rsa" in call(program, "demo", "--out", "demo", **here)
    assert "Verdict: clean" in call(program, "vet", ROOT / "examples/skills/sales-total", "--out", "vetted", **here)
    call(program, "report", "vetted", "--out", "vetted.html", **here)
    assert "<title>Clean" in (tmp_path / "vetted.html").read_text()


@pytest.mark.parametrize("command", ["check", "events", "verify", "compare", "report", "profile"])
def test_analysis_imports_nothing_that_needs_linux(command, tmp_path):
    unix = ["fcntl", "resource", "pwd", "grp", "termios", "ctypes", "bellglass.sandbox", "bellglass.gateway"]
    program = f"import sys; sys.modules.update(dict.fromkeys({unix})); from bellglass.cli.main import main; main()"
    more = {"compare": [RECORD], "report": ["--out", "r.html"], "profile": ["--out", "p.toml"]}.get(command, [])
    done = subprocess.run(
        [sys.executable, "-c", program, command, RECORD, *more], cwd=tmp_path, capture_output=True, text=True
    )
    # The record has findings. A module that cannot be imported gives 2.
    assert done.returncode == (1 if command == "check" else 0), done.stderr


def test_shells_can_complete_commands_and_flags(cli):
    def complete(words):
        asked = {"_BELLGLASS_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return cli(env={**os.environ, **asked}).stdout.split()

    assert complete("bellglass ve") == ["plain,vet", "plain,verify"]
    assert complete("bellglass run --network s") == ["plain,sinkhole"]


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_no_color_is_set(no_color, coloured):
    ours, theirs = pty.openpty()
    env = {**os.environ, "NO_COLOR": no_color}
    with subprocess.Popen([sys.executable, "-m", "bellglass", "check", RECORD], stdout=theirs, env=env) as process:
        assert process.wait() == 1
    os.close(theirs)
    assert (b"\x1b[" in os.read(ours, 4096)) == coloured
    os.close(ours)
