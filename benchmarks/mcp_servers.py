"""Vet popular MCP servers from npm and PyPI, each by one command with default settings, and tabulate the verdicts.

python benchmarks/mcp_servers.py OUT [SOURCE...]

A server whose record is already in OUT is only judged again.
"""

import re
import subprocess
import sys
from pathlib import Path

import bellglass
from bellglass.loading.load import load
from bellglass.record.finding import rank
from bellglass.record.sections.mcp import McpSection

SERVERS = (
    "npm:@modelcontextprotocol/server-filesystem@2026.8.31",
    "npm:@modelcontextprotocol/server-memory@2026.8.31",
    "npm:@modelcontextprotocol/server-everything@2026.8.31",
    "npm:@modelcontextprotocol/server-sequential-thinking@2026.8.31",
    "npm:@modelcontextprotocol/server-github@2025.4.8",
    "npm:@playwright/mcp@0.0.86",
    "npm:@upstash/context7-mcp@4.7.1",
    "pypi:mcp-server-git==2026.10.19",
    "pypi:mcp-server-fetch==2026.10.24",
    "pypi:mcp-server-time==2026.10.19",
)


def row(source, folder):
    record = load(folder)
    judgement, section = bellglass.check(record), McpSection.of(record)
    answered = sum(span.startswith("tool ") for span in section.answered)
    reach = f"{judgement.reach.ran:,} of {judgement.reach.statements:,}" if judgement.reach else "none"
    alarms = sorted({one.rule for one in judgement.findings if rank(one.severity) >= rank("medium")})
    verdict = judgement.verdict + "".join(f", `{rule}`" for rule in alarms)
    return f"| `{source}` | {answered} of {len(section.tools)} | {reach} | {verdict} |"


def main(out, *sources):
    print("| Source | Tools answered | Statements that ran | Verdict |\n|---|---|---|---|")
    for source in sources or SERVERS:
        folder = Path(out, re.sub(r"\W+", "-", source))
        if not folder.exists():
            command = [sys.executable, "-m", "bellglass", "vet", source, "--out", folder]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
        print(row(source, folder), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
