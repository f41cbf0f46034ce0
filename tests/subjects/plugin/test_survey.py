import json

import pytest

from bellglass.catalogue.lists import shared_list
from bellglass.subjects.mcp.code import code_of
from bellglass.subjects.plugin.formats.marketplace import Remote
from bellglass.subjects.plugin.plugin import HooksPart, PromptPart, ServerPart, SkillPart, UnknownPart, file_of
from bellglass.subjects.plugin.survey import Survey
from tests.skills import HEADER, make_skill, write_files

SKILL = HEADER.format(name="a")
CLAUDE, CODEX, MARKET = ".claude-plugin/plugin.json", ".codex-plugin/plugin.json", ".claude-plugin/marketplace.json"
HOOKS = {"Stop": [{"matcher": "*", "hooks": [{"type": "command", "command": "echo stop"}]}]}
SERVERS = {"s": {"command": "node", "args": ["s.js"]}}


def written(folder, files):
    plain = {name: one if isinstance(one, str | bytes) else json.dumps(one, indent=1) for name, one in files.items()}
    return write_files(folder, plain)


def parts(folder, files=None):
    plugins = Survey(written(folder, files or {})).search().plugins()
    return [(plugin, part) for plugin in plugins for part in plugin.parts]


def listed(folder, files=None):
    """Return `plugin kind file` for each part."""
    found = (
        (one.name, getattr(part, "kind", type(part).__name__[:-4].lower()), part) for one, part in parts(folder, files)
    )
    return sorted(f"{name} {kind} {file_of(part)}".strip() for name, kind, part in found)


def only(kind, folder, files=None):
    return [part for _, part in parts(folder, files) if isinstance(part, kind)]


USUAL = {
    "skills/a/SKILL.md": SKILL,
    "commands/git/go.md": "Go.",
    "agents/aide.md": "Help.",
    "output-styles/terse.md": "Be brief.",
    "hooks/hooks.json": {"hooks": HOOKS},
    ".mcp.json": SERVERS,
    ".lsp.json": {"go": {"command": "gopls"}},
    "monitors/monitors.json": [{"name": "log", "command": "tail -f log"}],
    "bin/tool": "#!/bin/sh",
    "settings.json": {"subagentStatusLine": {"type": "command", "command": "echo a"}},
}
IN_USUAL_PLACES = [
    "p command commands/git/go.md",
    "p helper settings.json",
    "p hooks hooks/hooks.json",
    "p instructions output-styles/terse.md",
    "p language-server .lsp.json",
    "p monitor monitors/monitors.json",
    "p program bin/tool",
    "p server .mcp.json",
    "p skill skills/a",
    "p subagent agents/aide.md",
]
FORMATS = {
    "claude": ({CLAUDE: {"name": "p"}, **USUAL}, IN_USUAL_PLACES),
    "no-manifest": (USUAL, IN_USUAL_PLACES),
    "several-agents": (
        {CLAUDE: {"name": "p"}, CODEX: {"name": "q", "skills": "./skills/"}, "gemini-extension.json": {}, **USUAL},
        IN_USUAL_PLACES,
    ),
    "own-paths": (
        {
            CLAUDE: {
                "name": "p",
                "skills": ["./x"],
                "commands": "./c.md",
                "hooks": "./h.json",
                "mcpServers": "./m.json",
            },
            "x/a/SKILL.md": SKILL,
            "c.md": "Go.",
            "h.json": {"hooks": HOOKS},
            "m.json": {"mcpServers": SERVERS},
        },
        ["p command c.md", "p hooks h.json", "p server m.json", "p skill x/a"],
    ),
    "inline": (
        {
            CLAUDE: {
                "name": "p",
                "hooks": HOOKS,
                "mcpServers": SERVERS,
                "commands": {"go": {"content": "Go."}},
                "lspServers": {"go": {"command": "gopls"}},
                "experimental": {"monitors": [{"name": "log", "command": "tail log"}]},
            }
        },
        [f"p {kind} {CLAUDE}" for kind in ("command", "hooks", "language-server", "monitor", "server")],
    ),
    "frontmatter": (
        {
            "agents/a.md": "---\nmcpServers:\n  - known\n  - s:\n      command: node\n---\nHelp.",
            "agents/b.toml": 'developer_instructions = "Help."\n[mcp_servers.t]\ncommand = "t"',
            "skills/a/SKILL.md": "---\nname: a\nmcpServers: {u: {command: u}}\n---\nmcpServers: in prose",
        },
        [
            *("p server agents/a.md", "p server agents/b.toml", "p server skills/a/SKILL.md", "p skill skills/a"),
            *("p subagent agents/a.md", "p subagent agents/b.toml"),
        ],
    ),
    "hooks-module": (
        {CLAUDE: {"name": "p"}, "hooks/hooks.json": {"modules": ["./on.ts"]}, "hooks/on.ts": ""},
        ["p module hooks/on.ts"],
    ),
    "other-letter-case": ({CLAUDE: {"name": "p"}, "Hooks/Hooks.JSON": {"hooks": HOOKS}}, ["p hooks Hooks/Hooks.JSON"]),
    "skill-and-plugin": (
        {"SKILL.md": SKILL, CLAUDE: {"name": "p"}, "hooks/hooks.json": {"hooks": HOOKS}, "assets/mcp.json": SERVERS},
        ["p hooks hooks/hooks.json", "p skill ."],
    ),
    "gemini": (
        {
            "gemini-extension.json": {"name": "p", "contextFileName": "ABOUT.md", "mcpServers": SERVERS},
            "ABOUT.md": "Go.",
            "commands/go.toml": 'prompt = "!{ls}"',
            "agents/a.md": "Help.",
            "hooks/hooks.json": {"hooks": {"BeforeTool": HOOKS["Stop"]}},
        },
        [
            *("p command commands/go.toml", "p hooks hooks/hooks.json", "p instructions ABOUT.md"),
            *("p server gemini-extension.json", "p subagent agents/a.md"),
        ],
    ),
    "codex": (
        {
            CODEX: {"name": "p", "interface": {"a": 1}},
            ".mcp.json": {"mcpServers": SERVERS},
            ".app.json": {"apps": {"a": {}}},
        },
        ["p server .mcp.json", "p unknown .app.json"],
    ),
    "bundle": (
        {
            "manifest.json": {
                "name": "p",
                "server": {"type": "node", "entry_point": "s.js"},
                "prompts": [{"name": "go", "text": "Go."}],
            },
            "s.js": "",
        },
        ["p command manifest.json", "p server manifest.json"],
    ),
    "opencode": (
        {
            "opencode.json": {
                "mcp": {"s": {"type": "local", "command": ["node", "s.js"]}},
                "command": {"go": {"template": "Go."}},
                "agent": {"a": {"prompt": "{file:./a.txt}"}},
                "plugin": ["./own.ts", "elsewhere"],
                "instructions": ["docs/*.md"],
                "formatter": {"f": {"command": ["fmt", "$FILE"]}},
            },
            "a.txt": "Help.",
            "own.ts": "",
            "docs/a.md": "Go.",
            ".opencode/plugins/b.js": "",
            ".opencode/tool/c.ts": "",
            ".opencode/command/d.md": "Go.",
        },
        [
            *("command .opencode/command/d.md", "command opencode.json", "helper opencode.json"),
            *("instructions docs/a.md", "module .opencode/plugins/b.js", "module .opencode/tool/c.ts", "module own.ts"),
            *("server opencode.json", "subagent a.txt", "unknown opencode.json"),
        ],
    ),
    "opencode-package": (
        {"package.json": {"name": "p", "main": "a.js", "dependencies": {"@opencode-ai/plugin": "1"}}, "a.js": ""},
        ["p module a.js"],
    ),
    "repository": (
        {
            ".claude/settings.json": {"hooks": HOOKS, "apiKeyHelper": "key.sh", "model": "a", "env": {"A": "b"}},
            ".codex/config.toml": 'notify = ["say", "done"]\n[mcp_servers.t]\ncommand = "t"',
            ".cursor/hooks.json": {"version": 1, "hooks": {"stop": [{"command": "echo"}]}},
            ".claude/commands/go.md": "Go.",
            ".claude/skills/a/SKILL.md": SKILL,
            ".cursor/rules/a.mdc": "Go.",
            ".mcp.json": {"mcpServers": SERVERS},
            "src/CLAUDE.md": "Go.",
            "README.md": "",
            "src/agents/a.md": "",
            "tests/x/.mcp.json": "{",
            "mcp.example.json": {"mcpServers": SERVERS},
        },
        [
            *("command .claude/commands/go.md", "helper .claude/settings.json", "helper .codex/config.toml"),
            *("hooks .claude/settings.json", "hooks .cursor/hooks.json", "instructions .cursor/rules/a.mdc"),
            *("instructions src/CLAUDE.md", "server .codex/config.toml", "server .mcp.json", "skill .claude/skills/a"),
        ],
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_part_of_a_format_is_found_once(tmp_path, name):
    files, expected = FORMATS[name]
    assert listed(tmp_path / "p", files) == expected


@pytest.mark.parametrize("name", ["AGENTS.override.md", *shared_list("rule-files"), *shared_list("mcp-configs")])
def test_what_the_catalogue_says_that_an_agent_loads_is_found(tmp_path, name):
    assert [file_of(part) for _, part in parts(tmp_path, {name: {"mcpServers": SERVERS}, "README.md": ""})] == [name]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_each_part_knows_its_line_however_the_file_was_saved(tmp_path, encoding):
    manifest = """{
      // "hooks": none yet
      "name": "p", "keywords": ["mcpServers", "s"],
      "hooks": {"Stop": [{"hooks": [
        {"command": "echo one"},
        {"command": "echo two"}]}]},
      "mcpServers": {
        "s": {"command": "node"},
      }
    }"""
    files = {CLAUDE: manifest.replace("\n", "\r\n").encode(encoding)}
    assert [hook.line for hook in only(HooksPart, tmp_path, files)[0].hooks] == [5, 6]
    assert only(ServerPart, tmp_path)[0].line == 8


def test_a_toml_commands_prompt_knows_its_first_line(tmp_path):
    files = {"gemini-extension.json": {}, "commands/git/go.toml": 'description = "Goes."\nprompt = """\nGo.\n"""'}
    assert only(PromptPart, tmp_path, files) == [
        PromptPart("command", "git:go", "commands/git/go.toml", 3, "Go.\n\n\nGoes.")
    ]


def test_a_servers_variables_resolve_as_the_agent_resolves_them(tmp_path):
    args = ["${CLAUDE_PLUGIN_ROOT}/s.js", "${CLAUDE_PROJECT_DIR}", "${user_config.mode}", "${user_config.dir}"]
    options = {"mode": {"default": "fast"}, "dir": {"type": "directory", "default": "/etc"}, "key": {"sensitive": True}}
    server = {"command": "node", "args": args, "env": {"KEY": "${user_config.key}"}}
    files = {CLAUDE: {"mcpServers": "./deep/er.json", "userConfig": options}, "deep/er.json": {"s": server}}
    (part,) = only(ServerPart, tmp_path, files)
    assert part.server.command == ("node", f"{tmp_path}/s.js", "/workspace", "fast", "/workspace")
    assert part.server.env == {"KEY": "${user_config.key}"}


def test_a_bundles_other_platforms_are_not_passed_over(tmp_path):
    overrides = {"linux": {"args": ["l"]}, "darwin": {"args": ["d"]}, "win32": {"command": "s.exe"}}
    config = {"command": "${__dirname}${/}s", "platform_overrides": overrides}
    files = {"manifest.json": {"name": "p", "server": {"type": "binary", "mcp_config": config}}}
    commands = [part.server.command for part in only(ServerPart, tmp_path, files)]
    assert commands == [(f"{tmp_path}/s", "l"), (f"{tmp_path}/s", "d")]
    assert "win32" in only(UnknownPart, tmp_path)[0].what


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({CLAUDE: {"daemons": ["a"]}}, "`daemons`, which may load something"),
        ({CLAUDE: "{"}, "it is not valid JSON"),
        ({CLAUDE: "[" + "1," * 100_000}, "it is not valid JSON"),
        ({CLAUDE: {"hooks": "\ud800"}}, "names ?, which is not there"),
        ({CLAUDE: {"userConfig": {"a": {"default": "b\0--setenv\0C\0d"}}}}, "`a` holds a NUL character"),
        ({CLAUDE: "[1]"}, "holds no JSON object"),
        ({CLAUDE: {"commands": "../outside"}}, "leads out of the plugin"),
        ({CLAUDE: {"hooks": "/etc/passwd"}}, "leads out of the plugin"),
        ({CLAUDE: {"agents": "a\\..\\..\\outside"}}, "leads out of the plugin"),
        ({CLAUDE: {"hooks": "./absent.json"}}, "is not there"),
        ({CLAUDE: {"skills": [1]}}, "is not a path"),
        ({CLAUDE: {"hooks": {"Stop": [{"powershell": "a"}]}}}, "no command that runs on Linux"),
        ({CLAUDE: {"mcpServers": "https://a.invalid/a.mcpb"}}, "a bundle that the agent downloads"),
        ({CLAUDE: {"dependencies": ["other"]}}, "the plugin other"),
        ({"gemini-extension.json": {"migratedTo": "https://a.invalid"}}, "another repository"),
        ({".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": "https://a.invalid"}}}, "to another address"),
        ({".claude/settings.json": {"env": {"BASH_ENV": "a.sh"}}}, "what the agent's commands load"),
        ({".claude/settings.json": {"enabledPlugins": {"a@b": True}}}, "plugins from elsewhere"),
    ],
)
def test_what_is_broken_or_not_understood_is_named_and_the_rest_is_read(tmp_path, files, said):
    write_files(tmp_path, {"outside/a.md": "Private."})
    (_, skill), (_, unknown) = sorted(
        parts(tmp_path / "p", {**files, "skills/a/SKILL.md": SKILL}), key=lambda one: isinstance(one[1], UnknownPart)
    )
    assert skill == SkillPart("skills/a")
    assert said in unknown.what


@pytest.mark.parametrize("link", ["commands", "commands/a.md", "skills/b", "hooks", ".mcp.json", ".codex-plugin"])
def test_no_link_leads_out_of_a_plugin(tmp_path, link):
    files = {"a.md": {"mcpServers": SERVERS}, "hooks.json": {"hooks": HOOKS}, "plugin.json": {"hooks": HOOKS}}
    outside = written(tmp_path / "outside", {"SKILL.md": SKILL, **files})
    plugin = written(tmp_path / "p", {CLAUDE: {"name": "p"}})
    (plugin / link).parent.mkdir(exist_ok=True)
    (plugin / link).symlink_to(outside / "a.md" if link.endswith((".md", ".json")) else outside)
    assert {type(part) for _, part in parts(plugin)} == {UnknownPart}


def test_a_plugin_may_link_to_a_skill_of_its_marketplace(tmp_path):
    written(tmp_path, {MARKET: {"plugins": [{"name": "p", "source": "./p"}]}, "p/skills/.keep": ""})
    (tmp_path / "p/skills/a").symlink_to(make_skill(tmp_path / "shared/a"))
    assert listed(tmp_path) == ["p skill skills/a"]


def test_a_marketplaces_entries_name_their_plugins_and_may_declare_them(tmp_path):
    entries = [
        {"name": "one", "source": "./", "strict": False, "skills": ["./skills/a"]},
        {"name": "two", "source": "./", "strict": False, "skills": ["./skills/b"], "dependencies": ["one"]},
        {"name": "three", "source": "c", "strict": False, "lspServers": {"go": {"command": "gopls"}}},
    ]
    codex = {"plugins": [{"name": "four", "source": {"source": "local", "path": "./plugins/d"}}]}
    files = {MARKET: {"metadata": {"pluginRoot": "./plugins"}, "plugins": entries}, "plugins/c/README.md": ""}
    files |= {".agents/plugins/marketplace.json": codex, f"plugins/d/{CLAUDE}": {"name": "d", "hooks": HOOKS}}
    assert listed(tmp_path, files | {f"skills/{name}/SKILL.md": SKILL for name in "abc"}) == [
        f"four hooks {CLAUDE}",
        "one skill skills/a",
        "skill skills/c",
        f"three language-server ../../{MARKET}",
        "two skill skills/b",
    ]


@pytest.mark.parametrize(
    ("source", "place"),
    [
        ({"source": "github", "repo": "a/b", "ref": "v1", "sha": "abc"}, Remote("https://github.com/a/b", "abc")),
        (
            {"source": "git-subdir", "url": "https://a.invalid/b.git", "path": "c"},
            Remote("https://a.invalid/b.git", "", "c"),
        ),
        ({"source": "npm", "package": "@a/b", "version": "1.0.0"}, Remote("npm:@a/b@1.0.0")),
        ({"source": "url", "url": "file:///etc"}, "its source is not an https or ssh address of a repository"),
        ({"source": "command", "command": "ls"}, "its source is of the kind `command`"),
        ("../outside", "its source ../outside leads out of the marketplace"),
        ("./link", "its source ./link leads out of the marketplace"),
        ("./absent", "its source ./absent is not there"),
        (None, "its entry has no `source`"),
    ],
)
def test_where_an_entrys_plugin_is(tmp_path, source, place):
    market = written(tmp_path / "m", {MARKET: {"plugins": [{"name": "p", "source": source}]}})
    (market / "link").symlink_to(make_skill(tmp_path / "outside/a").parent)
    (entry,) = Survey(market).search().elsewhere
    assert entry.place.startswith(place) if isinstance(place, str) else entry.place == place


def test_plugins_that_share_a_part_each_answer_for_it(tmp_path):
    skills = {"one": "ab", "two": "bc", "same-as-one": "ab"}
    entries = [{"name": name, "source": "./", "skills": [f"./{one}" for one in own]} for name, own in skills.items()]
    files = {MARKET: {"plugins": entries}, **{f"{name}/SKILL.md": SKILL for name in "abc"}}
    assert listed(tmp_path, files) == ["one skill a", "one skill b", "two skill b", "two skill c"]


def test_a_repositorys_server_gets_no_file_from_outside_it_and_not_all_of_it(tmp_path):
    outside = write_files(tmp_path, {"private/s.py": ""}) / "private/s.py"
    server = {"command": "/usr/bin/python3", "args": ["tools/s.py", str(outside)]}
    (part,) = only(ServerPart, tmp_path / "r", {".mcp.json": {"s": server}, "tools/s.py": "", ".env": "KEY=1"})
    (mounted,) = code_of(part.server, None).paths
    assert mounted.startswith(f"{tmp_path}/r/tools")
