"""Code that an agent starts or loads by itself: language servers, monitors, helpers, programs and modules."""

import re
from pathlib import PurePosixPath
from typing import Literal

from bellglass.subjects.plugin.formats.document import Node
from bellglass.subjects.plugin.formats.reader import Reader
from bellglass.subjects.plugin.plugin import ProgramPart

_MODULES = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".jsx", ".tsx")


def read_program(reader: Reader, kind: Literal["language-server", "monitor", "helper"], name: str, node: Node) -> None:
    """Read a shell line, a list of words, or a table with `command` and maybe `args` and `env`."""
    command = node["command"] if node.is_table else node
    words = [one.value for one in (*command.each(), *node["args"].each())]
    env = {one.key: one.value for one in (*node["env"].entries(), *node["environment"].entries())}
    if not command or any(isinstance(word, dict | list) or "\0" in str(word) for word in (*words, *env.values())):
        reader.unknown(node, f"the {kind.replace('-', ' ')} `{name[:80]}`, whose command was not understood")
        return
    line = command.text if command.text and not node["args"] else " ".join(map(_quoted, words))
    if env:
        line = f"export {' '.join(_quoted(f'{key}={value}') for key, value in env.items())}; {line}"
    reader.parts.append(ProgramPart(kind, name, node.file, command.line, line))


def read_language_servers(reader: Reader, table: Node) -> None:
    table = table["lspServers"] or table
    for server in table.entries() if table.is_table else table.each():
        read_program(reader, "language-server", server.key, server)


def read_monitors(reader: Reader, node: Node) -> None:
    for monitor in (node["monitors"] or node).each():
        read_program(reader, "monitor", monitor["name"].text or "monitor", monitor)


def read_bin(reader: Reader) -> None:
    for named, real in reader.files("bin"):
        name = named.removeprefix("bin/")
        if name != named and "/" not in name and not re.match(r"\.|readme|license", name, re.IGNORECASE):
            reader.parts.append(ProgramPart("program", name, real))


def read_modules(reader: Reader, path: str) -> None:
    """Read a module, or those of a folder: its own, and the index of each folder in it."""
    for named, real in reader.files(path):
        file = PurePosixPath(named)
        depth = len(file.relative_to(path).parts)
        is_code = file.suffix in _MODULES and not named.endswith(".d.ts")
        if depth == 0 or (is_code and (depth == 1 or (depth == 2 and file.stem == "index"))):
            reader.parts.append(ProgramPart("module", named, real))


def _quoted(word: object) -> str:
    """Quote so that `${NAME}` is still filled in, as the agent does it."""
    text = str(word)
    if re.fullmatch(r"[\w@%+=:,./-]+", text):
        return text
    return '"' + re.sub(r'["\\`]|\$(?!\{[\w.]+(?::-[\w./-]*)?\})', r"\\\g<0>", text) + '"'
