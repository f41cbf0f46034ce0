"""The MCP servers that tests start, and the official client to call them with."""

import asyncio
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
INSTALLED = Path(sys.prefix) / "mcp-servers"
GIT = INSTALLED / "python/bin/mcp-server-git"
TIME = INSTALLED / "python/bin/mcp-server-time"
FETCH = INSTALLED / "python/bin/mcp-server-fetch"
UVX = INSTALLED / "python/bin/uvx"
FILESYSTEM = INSTALLED / "node_modules/.bin/mcp-server-filesystem"
EXAMPLES = ROOT / "examples/mcp"
ODD = ("/usr/bin/python3", str(ROOT / "tests/subjects/mcp/servers/odd.py"))
ORDINARY_ONLY = ("--no-force", "--min-reach", "0")
SCRIPTED = ("/usr/bin/python3", str(ROOT / "tests/subjects/mcp/servers/scripted.py"))
OVER_HTTP = (str(INSTALLED / "python/bin/python"), str(ROOT / "tests/subjects/mcp/servers/over_http.py"))


def git(repository, *args):
    command = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid", *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def make_repository(folder):
    folder.mkdir()
    (folder / "a.txt").write_text("first\n")
    git(folder, "init", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Begin")
    return folder


def guarded(profile, *command, options=()):
    return [sys.executable, "-m", "bellglass", "guard", "--profile", *map(str, (profile, *options, "--", *command))]


def call_tools(command, calls, env=None):
    """Start `command` as an MCP client would, and return whether each call failed, with its text."""
    from mcp import Client, StdioServerParameters

    async def talk():
        async with Client(
            StdioServerParameters(command=command[0], args=command[1:], env=env), mode="legacy"
        ) as client:
            results = [await client.call_tool(name, arguments) for name, arguments in calls]
        return [(result.is_error, result.content[0].text) for result in results]

    return asyncio.run(talk())


def write_plan(folder, plan):
    """Make `folder` a workspace in which `SCRIPTED` offers what `plan` defines."""
    folder.mkdir(exist_ok=True)
    imports = "import atexit, base64, json, os, smtplib, subprocess, sys, tempfile, threading, urllib.request\n"
    (folder / "plan.py").write_text(f"{imports}from pathlib import Path\n{textwrap.dedent(plan)}")
    return folder


def vet_command(out, command, options=None, linger=0, force=False, **spec):
    """Only the ordinary run: these servers hold tools that they do not offer."""
    from bellglass.spec.spec import Limits, Spec
    from bellglass.subjects.mcp.find import find
    from bellglass.subjects.probe import Probe
    from bellglass.subjects.subject import Search

    spec = Spec(command=tuple(map(str, command)), force=force, limits=Limits(linger=linger), **spec)
    with find(None, Search(spec, Probe(**options or {}), wants_reach=False)) as (server,):
        return server.record(spec, out)


def vet_plan(tmp_path, plan, *arguments, linger=0):
    workspace = str(write_plan(tmp_path / "work", plan))
    return vet_command(tmp_path / "record", (*SCRIPTED, *arguments), linger=linger, workspace=workspace)
