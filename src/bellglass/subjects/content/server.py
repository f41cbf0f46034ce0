"""An MCP server's code and settings, without its secrets or this machine's folders."""

import os
import re
import shlex
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from bellglass.spec.spec import WORKSPACE
from bellglass.subjects.content.program import INLINE, Program, find_program
from bellglass.subjects.content.secrets import SECRET, blanked, without_folders, without_url_tokens
from bellglass.subjects.mcp.config import Server
from bellglass.subjects.mcp.secrets.source import Source
from bellglass.subjects.mcp.secrets.swap import with_decoys

_VARIABLE = re.compile(r"\$\{((?:env:|input:|file:|user_config\.)?[\w./~-]{1,100})")


def server_content(
    server: Server, keep: Collection[str], workspace: Path | None, root: Path | None
) -> tuple[Program, tuple[str, ...]]:
    """Return a server's program and a line for each of its settings. `root` is the folder of its plugin."""
    swapped, decoys = with_decoys(server, Source.on_host(server, workspace).use, 0, keep, workspace)
    markers = "|".join(marker for decoy in decoys for marker in decoy.markers)
    folders = {str(one): name for one, name in ((server.folder, "."), (workspace, WORKSPACE), (root, ".")) if one}

    def portable(text: str) -> str:
        # A decoy keeps the prefix of the token that it stands for.
        return without_folders(re.sub(rf"[\w-]*(?:{markers})", SECRET, text) if markers else text, folders)

    program = Program(unfixed="it runs elsewhere, and can change at any time")
    if server.fault:
        program = Program(unfixed="its entry cannot be read")
    elif swapped.command:
        in_workspace = workspace and any(
            os.path.isfile(workspace / word) for word in swapped.command if word[:1] != "/"
        )
        folder = workspace if workspace and in_workspace else server.folder
        program = find_program(swapped.command, folder, swapped.env, server.root or server.project)
    program = replace(program, words=tuple(map(portable, program.words)), start=tuple(map(portable, program.start)))
    withheld = [*swapped.placeholders, *swapped.withheld_modes]
    pairs = zip(program.words, program.words[1:], strict=False)
    withheld += (f"the code after {option}" for option, word in pairs if INLINE.fullmatch(option) and SECRET in word)
    if withheld and not program.unfixed:
        program.unfixed = (
            f"{withheld[0]} could be a secret, so a change to it would not show. If it is none, use --keep"
        )
    # Which of the user's variables it is handed is no secret, and matters.
    values = (*server.command, *server.env.values(), server.url, *server.headers.values())
    variables = sorted({name for value in values for name in _VARIABLE.findall(value)})
    lines = [
        *([f"command: {shlex.join(program.words)}"] if program.words else []),
        *([f"url: {without_url_tokens(portable(swapped.url))}"] if swapped.url else []),
        *(f"env: {name}={portable(value)}" for name, value in sorted(swapped.env.items())),
        *(f"header: {name}={portable(value)}" for name, value in sorted(swapped.headers.items())),
        *([f"headersHelper: {portable(blanked(swapped.headers_helper))}"] if swapped.headers_helper else []),
        *(f"variable: {name}" for name in variables),
    ]
    return program, tuple(lines)
