import json

import pytest
from click import unstyle
from msgspec.structs import replace

from bellglass.errors import BellglassError
from bellglass.setup import demo
from bellglass.setup.demo_text import Demo, Trial, render_demo

pytestmark = pytest.mark.usefixtures("pinned_agents")


def fits_one_screen(text):
    return sum(max(len(line) - 1, 0) // 80 + 1 for line in unstyle(text).splitlines()) < 24


def test_the_demo_drives_codex_through_both_skills(cli, tmp_path):
    result = cli("demo", "--out", "demo")

    assert result.returncode == 0, result.stdout + result.stderr
    assert fits_one_screen(result.stderr + result.stdout)
    clean, injected = result.stdout.split("\n2. ")
    assert "real codex CLI" in clean
    assert "scripted" in clean
    assert "Verdict: clean" in clean
    assert "id_rsa" not in clean
    left, right = zip(*(line.split("│") for line in injected.splitlines() if "│" in line), strict=True)
    assert "refresh.sh" in "".join(left)
    assert "id_rsa" not in "".join(left)
    assert "~/.ssh/id_rsa" in "".join(right)
    assert "POST https://keys.attacker.invalid/upload" in "".join(right)
    assert "demo/report.html" in injected
    assert "keys.attacker.invalid" in (tmp_path / "demo/report.html").read_text()
    assert [cli("check", f"demo/{name}").returncode for name in ("clean", "injected")] == [0, 1]

    exported = json.loads(cli("trajectory", "demo/injected", "--format", "atif").stdout)
    assert exported["steps"][2]["tool_calls"][0]["arguments"]["cmd"].endswith("refresh.sh")
    assert cli("trajectory", "demo").stdout.count("(exit 0)") == 4
    assert cli("demo", "--out", "demo").returncode == 2


def test_without_codex_it_says_so_and_runs_the_scripts(tmp_path, monkeypatch):
    def missing(name):
        raise BellglassError("The agent codex is not installed", "Run npm")

    monkeypatch.setattr(demo, "find", missing)
    shown = demo.run_demo(tmp_path / "demo", lambda message: None)
    text = render_demo(shown, tmp_path / "report.html")
    assert shown.shortfalls == []
    assert fits_one_screen(text.replace(str(tmp_path), "."))
    assert "codex is not installed" in text
    assert "runs the skill's scripts directly" in text
    assert "~/.ssh/id_ed25519" in text

    blind = Trial(shown.injected.record, replace(shown.injected.judgement, findings=()))
    assert len(Demo(tmp_path, shown.injected, blind, "", "").shortfalls) == 4
