"""The manual: its examples run, its links and tests exist, and its generated pages are current."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from bellglass.catalogue.notes import all_notes, is_about
from bellglass.catalogue.rules import all_rules
from scripts import reference
from tests.evals.scripted import gullible
from tests.loopback import no_real_keys, serve  # noqa: F401
from tests.manual import PAGES, ROOT, Command, blocks
from tests.sources import github  # noqa: F401
from tests.subjects.mcp.test_remote import mock  # noqa: F401

BLOCKS = [block for page in PAGES for block in blocks(page)]
COMMANDS = [command.line for block in BLOCKS for command in block.commands()]
OPTIONS = {
    context.command_path: {"--help"}.union(*([*one.opts, *one.secondary_opts] for one in context.command.params))
    for context in reference.commands()
}


def runs_here(block):
    return not (block.marked("run by") or block.marked("not run:") or block.marked("shows"))


def has_test(file, name):
    return re.search(rf"def {name}\(", (ROOT / file).read_text()) is not None


@pytest.fixture
def shell(tmp_path, github, serve, mock):  # noqa: F811
    """Run a program in a folder like a clone, with stand-ins for GitHub, a model's server and a remote MCP server."""
    folder = tmp_path / "clone"
    plugin = shutil.copytree(ROOT / "examples", folder / "examples") / "plugins/tidy"
    for name in ("src", "results"):
        (folder / name).symlink_to(ROOT / name)
    files = {str(path.relative_to(plugin)): path.read_text() for path in plugin.rglob("*") if path.is_file()}
    files["CLAUDE.md"] = "Keep each change small."
    github("obra/superpowers", {name: text.replace("tidy", "superpowers") for name, text in files.items()})
    model = serve(lambda request: gullible(request.texts) if "Task: " in str(request.texts) else "```sh\nls\n```")
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "XDG_STATE_HOME": str(tmp_path / "state"),
        "URL": model.url,
        "MCP_URL": mock.url,
        "COLUMNS": "120",  # A parallel run of the tests sets 80.
    }
    return lambda *argv, text="": subprocess.run(argv, cwd=folder, env=env, input=text, capture_output=True, text=True)


@pytest.mark.parametrize("page", [page for page in PAGES if any(map(runs_here, blocks(page)))], ids=lambda p: p.stem)
def test_the_examples_do_what_the_page_shows(page, shell, pinned_agents):
    for block in filter(runs_here, blocks(page)):
        if name := block.marked("saved as"):
            shell("tee", name, text=block.text)
        elif block.language == "python":
            done = shell("python", "-c", block.text)
            assert done.returncode == 0, done.stderr
        else:
            assert block.language in ("sh", "console"), f"nothing runs this block:\n{block.text}"
        for command in block.commands():
            done = shell("bash", "-c", command.line)
            told = f"{command.line}\n{done.stdout}{done.stderr}"
            assert done.returncode == command.exit_code, told
            assert command.output is None or command.matches(done.stdout), told


def test_shown_output_must_match():
    shown = Command("", 0, "...\nVerdict: clean. ...\n")
    assert [shown.matches(text) for text in ("Ran.\nVerdict: clean. Read.\n", "Verdict: findings.\n")] == [True, False]
    assert not Command("", 0, "").matches("a word\n")


def test_the_other_examples_are_accounted_for():
    for block in BLOCKS:
        if test := block.marked("run by"):
            assert has_test(*test.split("::")), test
        if file := block.marked("shows"):
            assert block.text == (ROOT / file).read_text(), file
            assert test or any(file in line for line in COMMANDS), file
    assert sum(bool(block.marked("not run:")) for block in BLOCKS) <= 6


def test_commands_use_only_options_files_and_packages_that_exist():
    installed = {word for name in ("Makefile", "requirements/test.txt") for word in (ROOT / name).read_text().split()}
    [hooks] = [yaml.safe_load(block.text)["repos"][0]["hooks"] for block in BLOCKS if block.text.startswith("repos:")]
    entries = {hook["id"]: hook["entry"] for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}
    in_prose = [span for page in PAGES for span in re.findall(r"`(bellglass [a-z][^`]*)`", page.read_text())]
    for line in [*COMMANDS, *in_prose, *(" ".join([entries[hook["id"]], *hook["args"]]) for hook in hooks)]:
        words = shlex.split(line.partition(" -- ")[0].replace("bellglass container ", "bellglass "), comments=True)
        if words[:3] == ["sudo", "apt-get", "install"]:
            assert set(words[3:]) <= {word.partition("=")[0] for word in installed}, line
        elif words[0] == "make":
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text(), line
        elif words[0] == "bellglass" and words[1][0].isalpha():
            known = OPTIONS.get(" ".join(words[:3])) or OPTIONS[" ".join(words[:2])]
            assert {word for word in words if word.startswith("--")} <= known, line
        assert all((ROOT / name).exists() for name in re.findall(r"examples/[\w./-]+", line)), line


def test_each_claim_of_the_threat_model_names_a_test_or_says_that_it_has_none():
    table = (ROOT / "docs/threat-model.md").read_text().partition("|---|---|\n")[2].partition("\n\n")[0]
    assert len(table.splitlines()) > 20
    for row in table.splitlines():
        tests = re.findall(r"\[`(\w+)`\]\(\.\./(\S+?)\)", row)
        assert all(has_test(file, name) for name, file in tests), row
        assert tests or row.endswith("| **No test** |"), row


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_generated_pages_are_current(name):
    assert (ROOT / "docs" / name).read_text() == reference.PAGES[name](), "run `make docs`"


def test_each_note_is_about_rules_that_exist():
    patterns = " ".join(all_notes()).split()
    assert [pattern for pattern in patterns if not any(is_about(pattern, name) for name in all_rules())] == []


def test_the_names_of_the_last_release_are_still_documented():
    shown = tomllib.loads((ROOT / "tests/compatibility/documented.toml").read_text())
    names = " ".join([*shown["commands"].values(), *shown["keys"].values(), *shown["spec"], *shown["spec"]["limits"]])
    assert set(names.split()) - set(re.findall(r"[\w-]+", " ".join(page.read_text() for page in PAGES))) == set()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings}, link


def test_the_pages_that_the_code_names_exist():
    files = [ROOT / "action.yml", *ROOT.glob("scripts/hosts/*"), *ROOT.glob("examples/*/*.py")]
    texts = [file.read_text() for file in (*files, *ROOT.glob("src/**/*.py"))]
    samples = {"docs/guide.md", "docs/style.md"}  # These are files of a subject.
    named = {name for text in texts for name in re.findall(r"docs/[\w-]+\.md", text)} - samples
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
