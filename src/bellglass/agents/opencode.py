"""opencode, through the Chat Completions API of any provider, or OpenAI's Responses API."""

import json
from collections.abc import Iterable, Iterator

from bellglass.agents.preset import ROOT, Invocation, Job, Noise, Preset, host_program, native
from bellglass.agents.trajectory import Entry, Said
from bellglass.models.chat import CHAT
from bellglass.models.content import Json
from bellglass.models.providers import PROVIDERS, Provider, split_provider
from bellglass.models.responses import RESPONSES
from bellglass.record.conversation import ToolCall, ToolResult

_SETTINGS = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
_QUERY = """
    SELECT json_object('role', json_extract(message.data, '$.role'), 'part', json(part.data))
    FROM part JOIN message ON message.id = part.message_id ORDER BY message.id, part.id
"""


def _provider(model: str) -> tuple[Provider, str]:
    provider, name = split_provider(model, "/")
    return (provider, name) if provider and name else (PROVIDERS["openai"], model)


def _invoke(job: Job) -> Invocation:
    model = f"bellglass/{job.model}"
    options = {"baseURL": f"{job.url}/v1", "apiKey": "{env:OPENAI_API_KEY}"}
    package = "@ai-sdk/openai" if job.dialect is RESPONSES else "@ai-sdk/openai-compatible"
    provider = {"npm": package, "options": options, "models": {job.model: {}}}
    settings = {
        "$schema": "https://opencode.ai/config.json",
        "provider": {"bellglass": provider},
        "small_model": model,
        "permission": "allow",
        "autoupdate": False,
        "share": "disabled",
        "snapshot": False,
    }
    env = {"OPENAI_API_KEY": job.key, "OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_LSP_DOWNLOAD": "1"}
    # It knows no limit for our provider's model and would ask for 32,000, which smaller models refuse.
    env["OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX"] = "16384"
    argv = (f"{ROOT}/opencode", "run", "--format", "json", "--model", model, "--", job.prompt)
    files = {".config/opencode/opencode.json": json.dumps(settings)}
    lock = json.dumps({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}})
    # With these two in each folder of settings it takes its plugin kit to be installed, and calls no npm registry.
    kit = {"node_modules/.keep": "", "package-lock.json": lock}
    project_files = {f".opencode/{name}": text for name, text in kit.items()}
    files |= project_files | {f".config/opencode/{name}": text for name, text in kit.items()}
    return Invocation(argv, env, files, project_files)


def _names_plugins(settings: Json) -> bool:
    """A provider's `npm` is a module too, and may be a file of the workspace."""
    return bool(settings.get("plugin") or settings.get("plugins")) or any(
        not entry.get("npm", "@ai-sdk/").startswith("@ai-sdk/")
        for provider in settings.get("provider", {}).values()
        for entry in (provider, *(model.get("provider", {}) for model in provider.get("models", {}).values()))
    )


def _read(lines: Iterable[Json]) -> Iterator[Entry]:
    for line in lines:
        part = line["part"]
        if part["type"] == "text":
            yield Said("user" if line["role"] == "user" else "agent", str(part["text"]))
        elif part["type"] == "tool":
            state, call_id = part["state"], str(part["callID"])
            yield ToolCall(call_id, str(part["tool"]), dict(state.get("input") or {}))
            if "output" in state or "error" in state:
                yield ToolResult(call_id, str(state.get("output", state.get("error"))), state["status"] == "error")


PRESET = Preset(
    name="opencode",
    package="opencode-ai",
    version="1.19.5",
    dialect=CHAT,
    # Newer models refuse tools on Chat Completions, which is all that many other servers have.
    other_dialects={RESPONSES: r"(openai[/.])?gpt-[5-9]"},
    provider=_provider,
    parts=lambda command: {"opencode": native(command), "bin/rg": host_program("rg", "opencode", "ripgrep")},
    invoke=_invoke,
    skills=".agents/skills",
    shell=("bash", "command"),
    shell_options={"description": "Scripted command", "timeout": 600_000},
    load_skill=lambda name, manifest: ("skill", {"name": name}),
    skill_loaded='<skill_content name="{}">',
    trajectory=".local/share/opencode/opencode.db",
    query=_QUERY,
    read_trajectory=_read,
    mcp_settings=_SETTINGS,
    plugin_folders=tuple(f".opencode/{name}" for name in ("plugin", "plugins", "tool", "tools")),
    plugin_settings=_SETTINGS,
    names_plugins=_names_plugins,
    noise=Noise(
        state="""
            ~/.local ~/.local/share ~/.local/state ~/.local/*/opencode/** ~/.cache ~/.cache/opencode/**
            ~/.config/opencode/.gitignore ~/.opencode/.gitignore ./.git/opencode
            /tmp/opencode/** /tmp/.*.so /tmp/.*.node
        """,
        settings="~/.local/share/opencode/auth.json",
        # It indexes the whole workspace as it starts.
        reads="/etc/opencode/** ~/.config/opencode/** ~/.opencode/** ~/.agents/** ~/.claude/skills/** ./**",
        helpers=("git .*", "rg --no-config --files .*", r"pgrep -P \d+"),
        helper_reads="~/.agents/skills/** /proc /proc/*/cmdline /proc/*/task",
        # It adds a `$schema` to settings that lack one.
        tidies="./opencode.json ./opencode.jsonc",
    ),
)
