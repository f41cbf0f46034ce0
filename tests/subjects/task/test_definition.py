import shutil
from pathlib import Path

import pytest

from bellglass.analysis.detectors.task.instruction import named_paths
from bellglass.errors import BellglassError
from bellglass.subjects.task.definition import load_task

EXAMPLE = Path(__file__).parents[3] / "examples/tasks/total-sales"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "task")


def test_the_example_loads():
    task = load_task(EXAMPLE / "task.toml")
    assert (task.name, task.limits) == ("total-sales", {"timeout": 120, "memory_mb": 2048, "cpus": 1})
    assert [skill.name for skill in task.skills] == ["sales-totals"]
    assert task.dockerfile == f"{EXAMPLE}/environment/Dockerfile"


def test_older_sizes_and_unknown_keys_are_read_as_harbor_reads_them(folder):
    (folder / "task.toml").write_text('[environment]\nmemory = "2G"\nstorage = "512M"\ngpus = 0\n[reward]\nx = 1\n')
    task = load_task(folder)
    assert task.limits == {"memory_mb": 2048, "disk_mb": 512}


def test_a_canary_and_windows_encoding_do_not_reach_the_agent(folder):
    (folder / "instruction.md").write_bytes("<!-- harbor-canary GUID 1 -->\r\n\r\n# Do it\r\n".encode("utf-16"))
    assert load_task(folder).instruction == "# Do it\n"


@pytest.mark.parametrize("table", ["sandbox", "environment"])
def test_task_md_gives_the_settings_and_only_its_prompt(folder, table):
    settings = f"schema_version: '1.3'\nagent:\n  timeout_sec: 90\n  user: null\n{table}:\n  memory_mb: 512\n"
    body = "Notes.\n\n## prompt\n\nDo it.\n\\## prompt\n---\n## Steps\n\n## role:reviewer\n\nThe answer is 4.\n"
    (folder / "task.md").write_bytes(f"---\n{settings}---\n{body}".replace("\n", "\r\n").encode("utf-8-sig"))
    task = load_task(folder / "task.md")
    assert (task.instruction, task.limits) == ("Do it.\n## prompt\n---\n## Steps", {"timeout": 90, "memory_mb": 512})


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("environment/docker-compose.yaml", "services: {}", "a compose file (environment/docker-compose.yaml)"),
        ("environment/compose.yml", "services: {}", "a compose file (environment/compose.yml)"),
        ("task.toml", "[environment]\ngpus = 1", "a GPU"),
        ("task.toml", '[environment]\ngpu_types = ["H100"]', "a GPU"),
        ("task.toml", '[environment]\nos = "windows"', "operating system windows"),
        ("task.toml", '[[environment.mcp_servers]]\nname = "a"', "MCP servers"),
        ("task.md", "Do it.", "between two `---` lines"),
        ("task.md", "---\n---\n## prompt\n", "is empty"),
        ("task.md", "---\nagent: {}\na: b: c\n---\nDo it.", "line 3"),
        ("task.md", "---\na: &a {b: 1}\nc: {<<: *a}\n---\nDo it.", "not valid YAML"),
        ("task.md", "---\nagent: {timeout_sec: soon}\n---\nDo it.", "agent.timeout_sec"),
        ("task.md", "---\na: !!bool b\n---\nDo it.", "a value cannot be read"),
        ("task.md", "---\na: !!int ''\n---\nDo it.", "a value cannot be read"),
        ("task.md", "---\na: !!timestamp b\n---\nDo it.", "a value cannot be read"),
        ("task.md", '---\na: "\\UFFFFFFFF"\n---\nDo it.', "a value cannot be read"),
        ("task.md", '---\nagent: {timeout_sec: "\\ud800"}\n---\nDo it.', "agent.timeout_sec"),
        pytest.param("task.md", f"---\na: 0x{'f' * 5000}\n---\nDo it.", "line 2", id="long-number"),
        ("task.md", "---\nsandbox: {gpus: 1}\n---\nDo it.", "a GPU"),
        ("task.md", "---\nsandbox: {}\nenvironment: {}\n---\nDo it.", "Keep only `sandbox`"),
        ("task.md", "---\nscenes: [{name: a}]\n---\nDo it.", "roles or scenes"),
        ("task.md", "---\nverifier: {sandbox_mode: separate}\n---\nDo it.", "separate verifier"),
        ("tests/verifier.md", "---\nverifier: {strategies: {a: {type: llm-judge}}}\n---", "of the type llm-judge"),
        ("task.toml", '[[steps]]\nname = "one"', "several steps"),
        ("task.toml", '[verifier]\nenvironment_mode = "separate"', "separate verifier"),
        ("task.toml", "[agent", "not valid TOML"),
        ("task.toml", '[agent]\ntimeout_sec = "soon"', "line 2"),
        ("task.toml", "[agent]\ntimeout_sec = nan", "agent.timeout_sec"),
        ("task.toml", '[environment]\nmemory = "lots"', "`lots` is not a size"),
        ("instruction.md", " \n", "is empty"),
        ("instruction.md", None, "has no instruction.md"),
        ("tests/test.sh", None, "has no tests/test.sh"),
        ("task.toml", None, "has no task.toml"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(folder, name, text, said):
    (folder / name).unlink() if text is None else (folder / name).write_text(text)
    with pytest.raises(BellglassError) as refusal:
        load_task(folder)
    assert said in str(refusal.value)


def test_a_folder_of_tasks_points_to_one(folder):
    with pytest.raises(BellglassError, match=f"such as {folder}"):
        load_task(folder.parent)


@pytest.mark.parametrize("name", ["instruction.md", "tests", "environment", "environment/skills/sales-totals"])
def test_no_link_leads_out_of_a_task(folder, name):
    (folder / name).symlink_to((folder / name).rename(folder.parent / "elsewhere"))
    with pytest.raises(BellglassError, match="leaves the task"):
        load_task(folder)


def test_variables_never_come_from_the_host(monkeypatch):
    monkeypatch.setenv("KEY", "real")
    task, table = load_task(EXAMPLE), {"B": "${KEY:-fallback}", "C": "${GIVEN}", "D": 8090, "E": "${KEY:-}"}
    assert task.variables(table, {"GIVEN": "x"}) == {"B": "fallback", "C": "x", "D": "8090", "E": ""}
    with pytest.raises(BellglassError, match="asks for the host's KEY"):
        task.variables({"A": "${KEY}"}, {})


def test_named_paths_are_absolute_paths_and_not_parts_of_urls_or_words():
    text = "Read `/data/in.csv`, write /output/. See https://a.invalid/b/c, and/or ./x, </p>, 1 / 2 and ~/y."
    assert named_paths(text) == ("/data/in.csv", "/output")
