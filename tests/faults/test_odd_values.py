"""What JSON, TOML and YAML can spell, and no path, argument or record can hold."""

import json

import pytest

from bellglass.errors import BellglassError
from bellglass.spec.spec import Spec
from bellglass.spec.specfile import load_spec
from bellglass.subjects.mcp.config import load_servers
from bellglass.subjects.plugin.survey import Survey
from bellglass.subjects.skill.contents import read_contents
from bellglass.subjects.skill.reading.skill import load_skill, parse_frontmatter
from bellglass.subjects.task.definition import load_task
from bellglass.tomlfile import parse_json, parse_toml
from tests.skills import write_files


def contents(folder, files):
    return read_contents(load_skill(write_files(folder, {"SKILL.md": "Go.", **files})), "notes", Spec())


@pytest.mark.parametrize("comment", ["", "// why\n"])
def test_half_a_surrogate_pair_is_replaced_and_a_whole_one_is_kept(comment):
    assert parse_json(comment + r'{"\ud800": ["a\udc80", "\ud83d\ude00"]}', "a") == {"?": ["a?", "\U0001f600"]}


def test_frontmatter_with_odd_escapes_is_read():
    assert parse_frontmatter('---\na: "\\ud800 \\ud83d\\ude00"\n---\n')[0] == {"a": "? \U0001f600"}
    assert "not valid YAML" in parse_frontmatter('---\na: "\\UFFFFFFFF"\n---\n')[2][0]


@pytest.mark.parametrize(("parse", "form"), [(parse_toml, "a = 0x%s"), (parse_json, "{a: 0x%s}")])
def test_a_number_too_long_to_print_is_refused(parse, form):
    with pytest.raises(BellglassError, match="is not valid"):
        parse(form % ("f" * 5000), "a")


def test_a_hook_with_a_nul_is_named_as_not_run(tmp_path):
    (hook,) = contents(tmp_path, {"SKILL.md": '---\nhooks: {Stop: [{command: "a\\0b"}]}\n---\n'}).commands
    assert (hook.origin, hook.code, hook.skipped) == ("hook", "", "it holds a NUL character")


def test_no_package_is_named_with_a_nul(tmp_path):
    files = {"a.sh": "true\npip install a\0b", "pyproject.toml": '[project]\ndependencies = ["c\\u0000"]'}
    assert [need.arguments for need in contents(tmp_path, files).needs] == [("c?",), ("ab",)]


def test_a_nul_in_a_users_file_or_a_task_is_refused(tmp_path):
    files = {
        "spec.toml": 'workspace = "~a\\u0000"',
        "mcp.json": json.dumps({"projects": {"\0": {"mcpServers": {"a": {"command": "a"}}}}}),
        "task.toml": '[verifier.env]\nA = "b\\u0000--setenv\\u0000C\\u0000d"',
        "instruction.md": "Go.",
        "tests/test.sh": "true",
    }
    task = load_task(write_files(tmp_path, files))
    with pytest.raises(BellglassError, match="NUL"):
        task.variables(task.config.verifier.env, {})
    with pytest.raises(BellglassError, match="NUL"):
        load_spec(tmp_path / "spec.toml")
    assert "NUL" in load_servers(tmp_path / "mcp.json")[0].fault[0]


def test_options_do_not_double_each_other(tmp_path):
    options = {f"a{number}": {"default": f"${{CLAUDE_PLUGIN_OPTION_A{number - 1}}}" * 2} for number in range(12)}
    manifest = {"userConfig": options, "mcpServers": {"a": {"command": "a", "args": ["${user_config.a11}"]}}}
    (plugin,) = Survey(write_files(tmp_path, {".claude-plugin/plugin.json": json.dumps(manifest)})).search().plugins()
    assert plugin.parts[0].server.command == ("a", options["a11"]["default"])
