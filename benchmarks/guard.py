"""What `guard` adds to a tool call's round trip: real servers, called by the official client."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from timing import BELLGLASS, against_target, command, interleave, machine

SERVERS = Path(sys.prefix) / "mcp-servers"
GIT_ARGUMENTS = Path(__file__).parents[1] / "examples/mcp/git-arguments.json"
ROUNDS = 400
TARGET = 1.10


def measure(tool: str, arguments: dict[str, str], server: list[str], workspace: Path, scratch: Path) -> bool:
    record, profile = scratch / tool, str(scratch / f"{tool}.toml")
    options = ["--arguments", GIT_ARGUMENTS] if tool == "git_status" else []
    command([BELLGLASS, "vet", "--mcp", "--workspace", workspace, *options, "--out", record, "--", *server])()
    command([BELLGLASS, "profile", record, "--out", profile])()
    guard = [BELLGLASS, "guard", "--profile", profile]
    commands = {
        "bare": server,
        "bare again": server,
        "guard": [*guard, "--", *server],
        "guard --trace": [*guard, "--trace", "--", *server],
    }
    with start_blocking_portal() as portal, ExitStack() as stack:

        def caller(argv: list[str]):
            client = Client(StdioServerParameters(command=argv[0], args=argv[1:]))
            stack.enter_context(portal.wrap_async_context_manager(client))
            return lambda: portal.call(call, client, tool, arguments)

        times = interleave({name: caller(argv) for name, argv in commands.items()}, ROUNDS, warm_up=30)
    for name, each in times.items():
        print(f"{tool:18} {name:14} {each.wall * 1000:7.2f} ms {each.wall / times['bare'].wall:5.2f}")
    return against_target(f"{tool}, guard over bare", times["guard"].wall / times["bare"].wall, TARGET)


async def call(client: Client, tool: str, arguments: dict[str, str]) -> None:
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        raise RuntimeError(f"{tool} failed: {result.content}")


def main() -> int:
    print(f"{machine()}; medians of {ROUNDS} calls")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        workspace = scratch / "repository"
        subprocess.run(["git", "init", "-q", "-b", "main", workspace], check=True)
        (workspace / "a.txt").write_text("text\n" * 200)
        git = ["git", "-C", workspace, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in (["add", "."], ["commit", "-qm", "Begin"]):
            subprocess.run([*git, *step], check=True)
        python, filesystem = SERVERS / "python/bin", SERVERS / "node_modules/.bin/mcp-server-filesystem"
        cases = [
            ("get_current_time", {"timezone": "UTC"}, [f"{python}/mcp-server-time"]),
            ("git_status", {"repo_path": str(workspace)}, [f"{python}/mcp-server-git"]),
            ("read_text_file", {"path": f"{workspace}/a.txt"}, [str(filesystem), str(workspace)]),
        ]
        met = [measure(*case, workspace, scratch) for case in cases]
        start = {"guard": command([BELLGLASS, "guard", "--profile", scratch / "git_status.toml", "--", "true"])}
        print(f"starting and ending `guard -- true`: {interleave(start, 10)['guard'].wall * 1000:.0f} ms")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
