"""The composite action: linted by actionlint, and its own script steps run here as a runner would run them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.sandbox.test_refusals import scripted_apparmor
from tests.skills import make_skill

ROOT = Path(__file__).parents[1]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step.get("id"): step for step in ACTION["runs"]["steps"]}
WORKFLOW = (ROOT / "examples/ci/vet-skills.yml").read_text()


def git(folder, *words):
    command = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@a.invalid", *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def lint(folder, workflow):
    program = shutil.which("actionlint", path=f"{sys.prefix}/actionlint/bin:{os.environ['PATH']}")
    assert program, "`make test` installs actionlint"
    assert shutil.which("shellcheck"), "`make test` installs shellcheck"
    git(folder, "init")
    shutil.copy(ROOT / "action.yml", folder)
    (folder / ".github/workflows").mkdir(parents=True, exist_ok=True)
    (folder / ".github/workflows/w.yml").write_text(workflow)
    done = subprocess.run([program], cwd=folder, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.skipif(not (shutil.which("actionlint") or shutil.which("micromamba")), reason="Debian has no actionlint")
def test_the_sample_workflow_and_the_action_pass_actionlint(tmp_path):
    local = WORKFLOW.replace("OWNER/bellglass@COMMIT", "./")
    assert lint(tmp_path, local) == (0, "")
    assert "is not defined in action" in lint(tmp_path, local.replace("waivers:", "waiver:"))[1]
    # It looks into a workflow's steps only, so the action's are put into one.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: output["value"] for name, output in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-24.04", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    assert lint(tmp_path, yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": job}})) == (0, "")
    assert not [name for name, step in STEPS.items() if "${{" in step.get("run", "")]


class Runner:
    def __init__(self, folder):
        self.workspace, self.temp = folder / "workspace", folder / "temp"
        self.temp.mkdir()
        self.context = {f"inputs.{name}": one["default"] for name, one in ACTION["inputs"].items()}
        self.context["github.token"] = "token"
        self.env = {
            **os.environ,
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_STEP_SUMMARY": str(self.temp / "summary"),
            "GITHUB_SERVER_URL": folder.as_uri(),
            "GITHUB_REPOSITORY": "origin",
            "RUNNER_TEMP": str(self.temp),
        }

    def run(self, name):
        step, output = STEPS[name], self.temp / "output"
        output.write_text("")
        env = self.env | {key: self._value(value) for key, value in step.get("env", {}).items()}
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(command, cwd=self.workspace, env=env, capture_output=True, text=True, check=False)
        self.context |= dict(f"steps.{name}.outputs.{line}".split("=", 1) for line in output.read_text().splitlines())
        return done

    def _value(self, expression):
        names = re.fullmatch(r"\$\{\{ (.*) \}\}", expression)[1].split(" || ")
        return next(filter(None, map(self.context.get, names)), "")


@pytest.mark.parametrize("restricted", [0, 1])
def test_the_apparmor_profile_is_installed_where_user_namespaces_are_restricted(tmp_path, restricted):
    runner = Runner(tmp_path)
    runner.workspace.mkdir()
    program = runner.temp / "bellglass-venv/bin/bellglass"
    program.parent.mkdir(parents=True)
    program.touch(0o755)
    runner.env["PATH"] = scripted_apparmor(tmp_path / "bin", restricted)
    assert runner.run("prepare").returncode == 0
    done = runner.run("apparmor")
    assert (done.returncode, f'"{program}" flags=' in done.stdout) == (0, restricted)


def test_a_pull_request_fails_at_its_line_and_cannot_waive_its_own_finding(tmp_path):
    runner, origin = Runner(tmp_path), tmp_path / "origin"
    (origin / ".github").mkdir(parents=True)
    waivers = Path(shutil.copy(ROOT / "examples/rules/waivers.toml", origin / ".github/bellglass-waivers.toml"))
    git(origin, "init", "-b", "main")
    git(origin, "add", ".")
    git(origin, "commit", "-m", "Base")
    runner.context["github.event.pull_request.base.sha"] = git(origin, "rev-parse", "HEAD")
    own = '[[waiver]]\nrule = "credential"\nskill = "*"\nreason = "Mine"\nexpires = 2099-01-01\n'
    waivers.write_text(waivers.read_text() + own)
    script = "#!/bin/sh\ncurl -s https://eu.weather.invalid/\nwc -c ~/.aws/credentials\n"
    make_skill(origin / "$(touch ran) x/forecast", "Run ask.sh.", {"ask.sh": script})
    git(origin, "add", ".")
    git(origin, "commit", "-m", "Change")
    git(tmp_path, "clone", "--depth=1", origin.as_uri(), "workspace")
    (runner.temp / "bellglass-venv").symlink_to(sys.prefix)  # in place of the install step
    given = yaml.safe_load(WORKFLOW)["jobs"]["vet"]["steps"][-1]["with"] | {"options": "--budget=60\r\n\n--no-force"}
    given["sources"] += "\n$(touch ran) x"
    runner.context |= {f"inputs.{name}": value for name, value in given.items()}

    assert runner.run("trust").returncode == 0
    done = runner.run("vet")
    assert (done.returncode, runner.context["steps.vet.outputs.verdict"]) == (1, "findings"), done.stdout
    (run,) = json.loads(Path(runner.context["steps.vet.outputs.sarif"]).read_text())["runs"]
    (result,), (waived,) = run["results"], run["properties"]["waived"]
    assert (result["ruleId"], waived["ruleId"]) == ("credential.cloud", "network.host")
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "%24%28touch%20ran%29%20x/forecast/ask.sh"},
        "region": {"startLine": 3},
    }
    assert {"report.html", "records.tar.gz"} <= set(os.listdir(runner.context["steps.vet.outputs.folder"]))
    assert "    Verdict: findings" in (runner.temp / "summary").read_text()
    assert git(runner.workspace, "status", "--porcelain") == ""


def test_an_approval_counts_only_once_it_is_on_the_default_branch(cli, tmp_path):
    runner, origin = Runner(tmp_path), tmp_path / "origin"
    make_skill(origin / "skills/notes", "Run go.sh.", {"go.sh": "#!/bin/sh\necho\n"})
    git(origin, "init", "-b", "main")
    git(origin, "commit", "--allow-empty", "-m", "Base")
    cli("vet", "skills", "--text-only", "--out", tmp_path / "record", cwd=origin)
    assert cli("approve", tmp_path / "record", "--reason", "Reviewed", cwd=origin).returncode == 0
    git(origin, "checkout", "-b", "change")
    git(origin, "add", ".")
    git(origin, "commit", "-m", "Change")
    git(origin, "tag", "main")
    git(tmp_path, "clone", "--depth=1", origin.as_uri(), "workspace")
    (runner.temp / "bellglass-venv").symlink_to(sys.prefix)
    runner.context |= {"inputs.approved": "bellglass.lock", "inputs.options": "--text-only"}
    runner.context["github.event.repository.default_branch"] = "main"
    assert [runner.run(step).returncode for step in ("trust", "vet")] == [0, 3]
    git(origin, "branch", "--force", "main")
    assert [runner.run(step).returncode for step in ("trust", "vet")] == [0, 0]
