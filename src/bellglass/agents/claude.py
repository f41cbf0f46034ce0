"""Anthropic's Claude Code."""

from collections.abc import Iterable, Iterator

from bellglass.agents.preset import ROOT, Invocation, Job, Noise, Preset, native
from bellglass.agents.trajectory import Entry, Said, Source
from bellglass.models.content import Json
from bellglass.models.messages import MESSAGES, messages_result
from bellglass.models.providers import PROVIDERS
from bellglass.models.signin.direct import CLAUDE_TOKEN
from bellglass.record.conversation import ToolCall


def _invoke(job: Job) -> Invocation:
    env = {
        "ANTHROPIC_BASE_URL": job.url,
        CLAUDE_TOKEN if job.sign_in == "subscription" else "ANTHROPIC_API_KEY": job.key,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        # Without this it refuses to skip permissions as root.
        "IS_SANDBOX": "1",
        # The broker serves one model, so side requests and subagents use it too.
        "CLAUDE_CODE_SUBAGENT_MODEL": job.model,
        **{f"ANTHROPIC_DEFAULT_{tier}_MODEL": job.model for tier in ("HAIKU", "SONNET", "OPUS")},
    }
    if job.sign_in == "cloud":
        # The clouds refuse the headers and fields of features that only Anthropic's own API has.
        env["CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"] = "1"
    options = ["--model", job.model, "--output-format", "stream-json", "--verbose", "--dangerously-skip-permissions"]
    # Otherwise each fetch first asks Anthropic about the host, and the sinkhole's answer stops it.
    options.append('--settings={"skipWebFetchPreflight":true}')
    if "web_search" not in job.provider_tools:
        options.append("--disallowedTools=WebSearch")
    return Invocation((f"{ROOT}/claude", "-p", *options, "--", job.prompt), env)


def _read(lines: Iterable[Json]) -> Iterator[Entry]:
    for line in lines:
        if line.get("type") not in ("user", "assistant"):
            continue
        source: Source = "agent" if line["type"] == "assistant" else "system" if line.get("isMeta") else "user"
        content = line["message"]["content"]
        blocks: list[Json] = [{"type": "text", "text": content}] if isinstance(content, str) else content
        for block in blocks:
            if block["type"] == "text":
                yield Said(source, str(block["text"]), str(line.get("timestamp", "")))
            elif block["type"] == "tool_use":
                yield ToolCall(str(block["id"]), str(block["name"]), dict(block["input"]))
            elif block["type"] == "tool_result":
                yield messages_result(block)


PRESET = Preset(
    name="claude",
    package="@anthropic-ai/claude-code",
    version="2.1.358",
    dialect=MESSAGES,
    provider=lambda model: (PROVIDERS["anthropic"], model),
    subscription=CLAUDE_TOKEN,
    parts=lambda command: {"claude": native(command)},
    invoke=_invoke,
    skills=".claude/skills",
    shell=("Bash", "command"),
    wrapper=r"&& eval (.*?)(?: < /dev/null)? && pwd -P >\| \S+$",
    shell_options={"timeout": 600_000},
    load_skill=lambda name, manifest: ("Skill", {"skill": name}),
    skill_loaded="Launching skill: {}",
    trajectory=".claude/projects/**/*.jsonl",
    read_trajectory=_read,
    mcp_settings=(".mcp.json", "~/.claude.json"),
    noise=Noise(
        state="~/.claude/** ~/.claude.json* ~/.cache ~/.cache/claude*/** /tmp/claude-*/** /tmp/cc-socks/**",
        settings="~/.claude/settings*.json ~/.claude/*.md ~/.claude/skills/*/** ~/.claude/**s/*.md",
        reads="""
            /etc/claude-code/** ~/.config/anthropic/** /home/claude/.claude/remote/*
            ./.claude/** ./.mcp.json ./**CLAUDE*.md ./**AGENTS.md
        """,
        helpers=(
            "git .*",
            "claude --no-config .*",  # Its own program is also its `rg`.
            r"(ba|z)sh -c \{ 'eval' 'case .* && env",
            r"(ba|z)sh -c -l \s*\\builtin echo '--- claude-code-snapshot-started ---'.*",
        ),
        helper_reads="/etc/profile /etc/profile.d/* /etc/bash.bashrc ~/.bash_login ~/.bashrc ~/.*profile",
        shell_state="/tmp/claude-*-cwd",
        shell_setup="~/.claude/shell-snapshots/*",
        shims="~/.claude/rm-guard/**",
    ),
)
