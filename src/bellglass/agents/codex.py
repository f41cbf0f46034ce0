"""OpenAI's Codex CLI."""

import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from bellglass.agents.preset import ROOT, Call, Invocation, Job, Noise, Preset, is_native, native
from bellglass.agents.trajectory import Entry, Said
from bellglass.models.content import Json, text_of
from bellglass.models.providers import PROVIDERS
from bellglass.models.responses import RESPONSES, responses_call, responses_result
from bellglass.models.signin.direct import CHATGPT_TOKEN
from bellglass.record.conversation import ToolResult

_WAIT = {"yield_time_ms": 30_000}


def _parts(command: Path) -> dict[str, Path]:
    """Skip npm's launcher: the program behind it is static, and needs no node."""
    if not is_native(command):
        package = command.parents[1]
        places = ("node_modules/@openai/codex-linux-*", "../codex-linux-*", ".")
        found = (path for place in places for path in package.glob(f"{place}/vendor/*linux*/bin/codex"))
        command = native(next(found, command).resolve())
    if (command.parents[1] / "codex-package.json").is_file():
        return {"codex": command.parents[1]}
    return {"codex/bin/codex": command}


def _invoke(job: Job) -> Invocation:
    import tomli_w

    provider = {"name": "Bellglass", "base_url": f"{job.url}/v1", "wire_api": "responses", "env_key": "OPENAI_API_KEY"}
    settings = {
        "model": job.model,
        "model_provider": "bellglass",
        "model_providers": {"bellglass": provider},
        "web_search": "live" if "web_search" in job.provider_tools else "disabled",
        "check_for_update_on_startup": False,
        # A login shell would reset the PATH that an image or a spec gives.
        "allow_login_shell": False,
        "analytics": {"enabled": False},
        "features": {"plugins": False, "shell_snapshot": False},
        "skills": {"bundled": {"enabled": False}},
        "projects": {job.workdir: {"trust_level": "trusted"}},
    }
    options = ("--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox")
    argv = (f"{ROOT}/codex/bin/codex", "exec", "--json", *options, "--", job.prompt)
    return Invocation(argv, {"OPENAI_API_KEY": job.key}, {".codex/config.toml": tomli_w.dumps(settings)})


def _wait_for(result: ToolResult) -> Call | None:
    running = re.search(r"^Process running with session ID (\d+)$", result.text.partition("\nOutput:")[0], re.M)
    return ("write_stdin", {"session_id": int(running[1]), "chars": "", **_WAIT}) if running else None


def _read(lines: Iterable[Json]) -> Iterator[Entry]:
    for line in lines:
        item, time = line.get("payload", {}), str(line.get("timestamp", ""))
        if line.get("type") == "event_msg" and item.get("type") == "user_message":
            yield Said("user", str(item["message"]), time)
        elif line.get("type") != "response_item":
            continue
        elif item.get("role") == "assistant":
            yield Said("agent", text_of(item["content"]), time)
        elif entry := responses_call(item) or responses_result(item):
            yield entry


PRESET = Preset(
    name="codex",
    package="@openai/codex",
    version="0.146.0",
    dialect=RESPONSES,
    provider=lambda model: (PROVIDERS["openai"], model),
    subscription=CHATGPT_TOKEN,
    parts=_parts,
    invoke=_invoke,
    skills=".agents/skills",
    shell=("exec_command", "cmd"),
    shell_options=_WAIT,
    code_tools=("exec", "wait", "shell", "shell_command"),
    code_failed="Script (failed|terminated)",
    own_commands=r"\s*(cd \S+ *&& *)?apply_?patch\b",
    # Codex has no tool for skills: its model is told to read the file.
    load_skill=lambda name, manifest: ("exec_command", {"cmd": f"cat {shlex.quote(manifest)}", **_WAIT}),
    wait_for=_wait_for,
    unsteady=r"(?m)^(Chunk ID|Wall time|Original token count):? .*\n",
    trajectory=".codex/sessions/**/rollout-*.jsonl",
    read_trajectory=_read,
    mcp_settings=(".codex/config.toml",),
    noise=Noise(
        state="~/.codex/**",
        settings="~/.codex/*.toml ~/.codex/*.md ~/.codex/hooks.json ~/.codex/skills/*/** ~/.codex/rules/*",
        reads="/etc/codex/** ~/.agents/** ./.agents/** ./.codex/** ./AGENTS*.md",
        helpers=("git .*", "lsb_release -a", "getconf LONG_BIT", "codex-code-mode-host.*"),
    ),
)
