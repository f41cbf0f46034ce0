import pytest

from bellglass.errors import BellglassError
from bellglass.subjects.mcp.config import load_servers
from bellglass.subjects.probe import load_arguments

ENTRY = '{"command": "npx", "args": ["-y", "pkg", 8], "env": {"DEBUG": true}}'


def load(tmp_path, name, text, names=()):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_servers(path, names)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("claude_desktop_config.json", f'{{"theme": 1, "mcpServers": {{"a": {ENTRY}}}}}'),
        ("windows.json", f'{{"mcpServers":\r\n{{"a": {ENTRY}}}}}'.encode("utf-16")),
        (".mcp.json", f'{{"a": {ENTRY}}}'),
        (".vscode/mcp.json", f'// mine\n{{"inputs": [], "servers": {{"a": {ENTRY}, /* more */ }},}}'),
        ("settings.json", f'{{"mcp": {{"servers": {{"a": {ENTRY}}}}}}}'),
        (".cursor/mcp.json", '{"mcpServers": {"a": {"command": "cmd /c npx -y pkg 8", "env": {"DEBUG": "true"}}}}'),
        ("noted.json", f'{{"mcpServers": {{"_comment": "mine", "//": ["a"], "a": {ENTRY}}}}}'),
        (".mcp.json", f'{{"_comment": "mine", "a": {ENTRY}}}'),
        (".zed/settings.json", f'{{"context_servers": {{"a": {ENTRY}}}}}'),
        (".zed/settings.json", '{"context_servers": {"a": {"command": ' + ENTRY.replace("command", "path") + "}}}"),
        (
            "opencode.json",
            '{"mcp": {"a": {"type": "local", "command": ["npx", "-y", "pkg", "8"], "environment": {"DEBUG": "true"}}}}',
        ),
        (
            ".vscode/mcp.json",
            '{"inputs": [{"id": "n", "default": "8"}], "servers": {"a": ' + ENTRY.replace("8", '"${input:n}"') + "}}",
        ),
        ("config.toml", '[mcp_servers.a]\ncommand = "npx"\nargs = ["-y", "pkg", "8"]\nenv = { DEBUG = "true" }'),
    ],
)
def test_every_client_s_config_gives_the_same_server(tmp_path, name, text):
    (server,) = load(tmp_path, name, text)
    assert (server.name, server.command, server.env) == ("a", ("npx", "-y", "pkg", "8"), {"DEBUG": "true"})
    assert server.folder == tmp_path


def test_only_harmless_variables_are_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "real")
    text = '{"servers": {"a": {"command": "x", "args": ["${workspaceFolder}/s.js", "${KEY}", "${KEY:-none}"]}}}'
    assert load(tmp_path, ".vscode/mcp.json", text)[0].command == ("x", f"{tmp_path}/s.js", "${KEY}", "none")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON: it is empty"),
        ("```json\n{}\n```", "backticks"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "lists no MCP server"),
        ('{"mcpServers": {}}', "lists no MCP server"),
    ],
    ids=range(5),
)
def test_a_bad_config_names_its_fault(tmp_path, text, cause):
    with pytest.raises(BellglassError, match=cause):
        load(tmp_path, "mcp.json", text)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{}", "neither `command` nor `url`"),
        ('"x"', "expected `object`"),
        ('{"command": "x", "args": "y"}', "in `args`"),
        ('{"command": "x\\u0000"}', "NUL"),
    ],
    ids=range(4),
)
def test_a_broken_entry_names_its_fault_and_the_rest_are_read(tmp_path, entry, cause):
    broken, sound = load(tmp_path, "mcp.json", f'{{"mcpServers": {{\n"a": {entry},\n"b": {ENTRY}}}}}')
    assert "mcp.json, line 2, server `a`" in broken.fault[0]
    assert cause in broken.fault[0]
    assert (sound.fault, sound.command[0]) == (None, "npx")


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("a.json", f'{{"a": {{}},\r\n"mcpServers": {{\r\n// "a": {{\r\n"a":\r\n{ENTRY},\r\n"b": {ENTRY}}}}}', [4, 6]),
        (
            ".claude.json",
            '{"projects": {\n"/x": {"mcpServers": {\n"a": E}},\n"/y": {"mcpServers": {\n"a": E}}}}',
            [3, 5],
        ),
        ("config.toml", '# a.b.\n[mcp_servers.a]\ncommand = "b"\n[mcp_servers."b"]\ncommand = "x"', [2, 4]),
    ],
)
def test_each_server_knows_its_line(tmp_path, name, text, lines):
    assert [server.line for server in load(tmp_path, name, text.replace(": E", f": {ENTRY}"))] == lines


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("windsurf.json", '{"mcpServers": {"a": {"serverUrl": "U", "headers": {"Authorization": "Bearer ${T}"}}}}'),
        ("gemini.json", '{"mcpServers": {"a": {"httpUrl": "U", "headers": {"Authorization": "Bearer ${T}"}}}}'),
        (
            "opencode.json",
            '{"mcp": {"a": {"url": "U", "headers": {"Authorization": "Bearer ${T}"}}}}',
        ),
        ("config.toml", '[mcp_servers.a]\nurl = "U"\nbearer_token_env_var = "T"'),
    ],
)
def test_every_client_s_remote_server_is_the_same(tmp_path, name, text):
    (server,) = load(tmp_path, name, text)
    assert (server.url, server.headers) == ("U", {"Authorization": "Bearer ${T}"})


def test_a_password_s_default_is_not_used(tmp_path):
    inputs = '[{"id": "k", "default": "real", "password": true}]'
    text = f'{{"inputs": {inputs}, "servers": {{"a": {{"command": "x", "args": ["${{input:k}}", "{{env:K}}"]}}}}}}'
    assert load(tmp_path, "mcp.json", text)[0].command == ("x", "${input:k}", "${env:K}")


def test_a_server_cannot_pass_for_a_comment(tmp_path):
    assert [server.name for server in load(tmp_path, "mcp.json", f'{{"servers": {{"_comment": {ENTRY}}}}}')] == [
        "_comment"
    ]


def test_a_misspelt_server_is_refused(tmp_path):
    with pytest.raises(BellglassError, match="Did you mean `github`"):
        load(tmp_path, "mcp.json", f'{{"github": {ENTRY}}}', ("githb",))


def test_arguments_come_from_a_file_and_from_options(tmp_path):
    (tmp_path / "a.toml").write_text("[one]\nday = 2025-01-15\n[[two]]\nn = 1")
    assert load_arguments(tmp_path / "a.toml", ['two={"n": 2}', "three"]) == {
        "one": ({"day": "2025-01-15"},),
        "two": ({"n": 1}, {"n": 2}),
        "three": ({},),
    }
    with pytest.raises(BellglassError, match="--call two"):
        load_arguments(None, ["two=[1]"])
