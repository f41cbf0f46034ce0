"""The user's choices of how an MCP server is exercised."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from bellglass.record.sections.mcp import Arguments
from bellglass.textfile import read_text
from bellglass.tomlfile import convert, parse_json, parse_toml


class Probe(msgspec.Struct, frozen=True):
    arguments: dict[str, tuple[Arguments, ...]] = {}
    """The calls to make, in place of generated ones, by a tool's name, `prompt NAME` or `resource URI`."""
    servers: tuple[str, ...] = ()
    """Which servers of a config to vet. By default, all."""
    url: str = ""
    """Where the command serves HTTP, inside the sandbox."""
    call_timeout: float = 30.0
    """Seconds to wait for the server to start, and for each answer."""
    keep: tuple[str, ...] = ()
    """Variables, options, headers and values that are no secrets, and reach the server as they are."""
    list_remote: bool = False
    """Ask a server that runs elsewhere for its listings. Nothing is called."""
    send_secrets: tuple[str, ...] = ()
    """The headers and variables, or `url`, whose real value such a server may get."""
    is_config: bool = False
    """Take the path for a config, whatever its name."""


def load_arguments(file: Path | None, calls: Iterable[str]) -> dict[str, tuple[Arguments, ...]]:
    """Read `Probe.arguments` from a JSON or TOML file, and from calls that are written as `TOOL=JSON`."""
    arguments: dict[str, tuple[Arguments, ...]] = {}
    if file:
        text = read_text(file)
        data = parse_toml(text, str(file)) if file.suffix.lower() == ".toml" else parse_json(text, str(file))
        for tool, given in convert(data, dict[str, Arguments | list[Arguments]], str(file), text).items():
            arguments[tool] = tuple(given) if isinstance(given, list) else (given,)
    for call in calls:
        tool, _, text = call.partition("=")
        name = f"--call {tool}"
        arguments[tool] = (*arguments.get(tool, ()), convert(parse_json(text or "{}", name), Arguments, name))
    return {tool: msgspec.to_builtins(given) for tool, given in arguments.items() if given}
