"""The files of plugins, marketplaces, MCP clients, skills and tasks. Nothing that they list is fetched or started."""

import json
import re
from contextlib import ExitStack, suppress

from bellglass.errors import BellglassError
from bellglass.spec.spec import Spec
from bellglass.subjects.kinds import of_plugins
from bellglass.subjects.mcp.config import load_servers
from bellglass.subjects.mcp.find import ServerSubject
from bellglass.subjects.packages.plain import has_scripts, manifest_request, pip_request
from bellglass.subjects.plugin.survey import Survey
from bellglass.subjects.skill.vet import ReadSubject
from bellglass.subjects.subject import Search
from bellglass.subjects.task.definition import load_task
from fuzz.inputs import examples, folder_of, named, split
from fuzz.shell import SKILL, check_contents
from tests.subjects.plugin.test_survey import CLAUDE, FORMATS, HOOKS, MARKET

SPEC = Spec()
TASK = {"task.toml": "", "instruction.md": "Count.", "tests/test.sh": "true"}
FRONT_MATTER = (
    f"---\nname: notes\ndescription: >\n  Notes.\nallowed-tools: [Bash]\nhooks: {json.dumps(HOOKS)}\n---\nGo."
)
ENTRIES = [
    {"name": "a", "source": "./a", "skills": ["./s"], "hooks": HOOKS},
    {"name": "b", "source": {"source": "git-subdir", "url": "https://b.invalid/b", "path": "b", "ref": "v1"}},
    {"name": "c", "source": {"source": "npm", "package": "c", "version": "1"}},
]
OPTIONS = {
    "userConfig": {"a": {"type": "string", "default": "b", "options": ["c"]}},
    "hooks": {
        "PreToolUse": [
            {"matcher": "Bash|E.*", "hooks": [{"command": "sh", "args": ["${user_config.a}"]}]},
            {"type": "http", "url": "https://a.invalid", "headers": {"A": "$B"}},
        ]
    },
    "mcpServers": {"a": {"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/a.js"], "cwd": ".", "env": {"A": "b"}}},
    "lspServers": {"a": {"command": "a", "env": {"A": "b"}}},
    "commands": {"a": {"content": "Run !`ls`."}},
    "dependencies": [{"name": "a"}],
}
OPENCODE = {"instructions": ["docs/*.md"], "plugin": ["./a.js"], "command": {"a": {"template": "{file:docs/a.md}"}}}
SERVER = '[mcp_servers.a]\ncommand = "node a.js"\ncwd = "${PWD}"\nenv = { A = "${B:-c}" }\nenv_vars = ["D"]\n'


def check_server(server):
    words = (*server.command, *server.env, *server.env.values(), str(server.folder))
    assert server.fault or not any("\0" in word for word in words)
    json.dumps([server.name, server.command, server.env, server.headers, server.url], ensure_ascii=False).encode()
    assert not (server.fault and server.is_started_here)


def read_plugins(folder):
    with ExitStack() as stack:
        subjects = of_plugins(Survey(folder).search().plugins(), Search(SPEC), stack, "notes")
        for subject in subjects:
            assert not subject.files or subject.files.resolve().is_relative_to(folder)
            if isinstance(subject, ServerSubject):
                check_server(subject.server)
            elif isinstance(subject, ReadSubject):
                with suppress(BellglassError):
                    check_contents(subject.read(SPEC))
        return subjects


def read_config(file):
    for server in (servers := load_servers(file)):
        check_server(server)
    return servers


def read_task(folder):
    task = load_task(folder)
    assert task.instruction.strip() and all(limit > 0 for limit in task.limits.values())
    for table in (task.config.environment, task.config.verifier, task.config.solution):
        assert "\0" not in "".join(task.variables(table.env, {}).values())
    return task


def read_packages(folder):
    """The shared cache takes only names from a registry: no option, path or address."""
    requests = pip_request(["-r", "requirements.txt"], folder), manifest_request(folder)
    for word in (word for request in filter(None, requests) for word in request.requirements):
        assert re.fullmatch(r"(?:@[\w.-]+/)?\w[^/\\:\n\0]*", word), word
    return has_scripts(folder, own=True), requests


def _as_text(files):
    return {name: one if isinstance(one, str | bytes) else json.dumps(one, indent=1) for name, one in files.items()}


# Each case is a reader, and a folder in which an input takes the place of one file.
CASES = {
    **{name: (read_plugins, _as_text(files)) for name, (files, _) in FORMATS.items()},
    "options": (read_plugins, _as_text({CLAUDE: OPTIONS})),
    "patterns": (read_plugins, _as_text({"opencode.json": OPENCODE, "docs/a.md": "Go.", "a.js": "a()"})),
    "market": (read_plugins, _as_text({MARKET: {"plugins": ENTRIES}, "a/s/SKILL.md": SKILL["SKILL.md"]})),
    "skill": (
        read_plugins,
        {
            "SKILL.md": FRONT_MATTER,
            "requirements.txt": "a==1\n",
            "pyproject.toml": '[project]\ndependencies = ["a>=1"]\n',
            "a.py": '# /// script\n# dependencies = ["a"]\n# ///\nimport yaml, os.path\n',
        },
    ),
    "packages": (
        read_packages,
        {
            "requirements.txt": "a[b]>=1,<2 ; os_name == 'posix'  # c\nd\n",
            "package.json": '{"dependencies": {"@a/b": "^1", "c": "*"}, "scripts": {"test": "a"}}',
        },
    ),
    "config": (lambda folder: read_config(folder / "a.json"), {"a.json": examples("config.json")[0]}),
    "codex-config": (lambda folder: read_config(folder / "a.toml"), {"a.toml": SERVER}),
    "harbor": (read_task, TASK | {"task.toml": max(examples("task.toml"), key=len)}),
    "benchflow": (
        read_task,
        {
            "task.md": examples("task.md")[0],
            "tests/verifier.md": "---\nverifier:\n  strategies:\n    a: {type: script, command: sh a}\n---\n",
        },
    ),
}


def seeds():
    for case, (_, files) in CASES.items():
        for name, content in files.items():
            if len(content) > 20 and (case == "skill" or not name.endswith("SKILL.md")):
                yield from named(f"{case} {name}", [content])


def feed(data):
    title, content = split(data)
    case, _, name = title.partition(" ")
    read, files = CASES.get(case, (None, {}))
    if name not in files:
        return None
    with folder_of(files | {name: content}) as folder, suppress(BellglassError):
        return read(folder)
    return None
