"""Google's Gemini CLI."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from bellglass.agents.preset import ROOT, Invocation, Job, Noise, Preset, host_program
from bellglass.agents.trajectory import Entry, Said, Source
from bellglass.models.content import Json, text_of
from bellglass.models.gemini import GEMINI, gemini_result
from bellglass.models.providers import PROVIDERS
from bellglass.record.conversation import ToolCall


def _parts(command: Path) -> dict[str, Path]:
    if command.parts[-2:] != ("bundle", "gemini.js"):
        raise FileNotFoundError("is not npm's bundle of the Gemini CLI")
    return {"gemini": command.parents[1], "node": host_program("node", "gemini", "Node.js 20 or later")}


def _invoke(job: Job) -> Invocation:
    if job.sign_in == "cloud":
        auth, access = "vertex-ai", {"GOOGLE_VERTEX_BASE_URL": job.url, "GOOGLE_API_KEY": job.key}
    else:
        auth, access = "gemini-api-key", {"GOOGLE_GEMINI_BASE_URL": job.url, "GEMINI_API_KEY": job.key}
    settings = {
        "security": {"auth": {"selectedType": auth}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        # Otherwise the provider fetches and searches, where the sandbox cannot see it.
        "experimental": {"directWebFetch": "urlContext" not in job.provider_tools},
        "tools": {"exclude": [] if "googleSearch" in job.provider_tools else ["google_web_search"]},
    }
    env = {
        **access,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        # Otherwise it starts a second copy of itself, and the agent would be more than one process.
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }
    options = (f"--model={job.model}", "--yolo", "--output-format=stream-json", f"--prompt={job.prompt}")
    argv = (f"{ROOT}/node", f"{ROOT}/gemini/bundle/gemini.js", *options)
    return Invocation(argv, env, {".gemini/settings.json": json.dumps(settings)})


def _read(lines: Iterable[Json]) -> Iterator[Entry]:
    # A message is written again whenever it grows.
    messages = {line["id"]: line for line in lines if line.get("type") in ("user", "gemini")}
    for message in messages.values():
        source: Source = "user" if message["type"] == "user" else "agent"
        yield Said(source, text_of(message.get("content")), str(message.get("timestamp", "")))
        calls = message.get("toolCalls") or []
        yield from (ToolCall(str(call["id"]), str(call["name"]), dict(call["args"])) for call in calls)
        parts = (part for call in calls for part in call.get("result") or [])
        yield from (gemini_result(part["functionResponse"]) for part in parts if "functionResponse" in part)


PRESET = Preset(
    name="gemini",
    package="@google/gemini-cli",
    version="0.72.0",
    dialect=GEMINI,
    provider=lambda model: (PROVIDERS["google"], model),
    parts=_parts,
    invoke=_invoke,
    skills=".agents/skills",
    shell=("run_shell_command", "command"),
    wrapper=r"^shopt -u [^\n]*\n\(\n *trap [^\n]*\n(.*)\n\)\n__code=",
    load_skill=lambda name, manifest: ("activate_skill", {"name": name}),
    skill_loaded='<activated_skill name="{}">',
    unsteady=r"(?m)^(Process Group PGID|Background PIDs): .*",
    trajectory=".gemini/tmp/*/chats/**/*.jsonl",
    read_trajectory=_read,
    mcp_settings=(".gemini/settings.json",),
    noise=Noise(
        state="~/.gemini/** /tmp/gemini-*/**",
        settings="~/.gemini/settings.json ~/.gemini/*.md ~/.gemini/.env ~/.gemini/skills/*/** ~/.gemini/**s/*.toml",
        reads="""
            /etc/gemini-cli/** ~/.agents/** ./.agents/** ./.gemini/**
            ./.geminiignore ./**GEMINI.md ./.env ./package.json
        """,
        helpers=("git .*",),
        shell_state="/tmp/gemini-shell-*/*",
    ),
)
