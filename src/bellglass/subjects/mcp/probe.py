"""The user's choices of how an MCP server is exercised."""

from collections.abc import Mapping
from typing import Any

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
    """Where the command serves streamable HTTP, inside the sandbox."""
    call_timeout: float = 30.0
    """Seconds to wait for the server to start, and for each answer."""
    keep: tuple[str, ...] = ()
    """Variables, options, headers and values that are no secrets, and reach the server as they are."""


def load_probe(options: Mapping[str, Any]) -> Probe:
    """Take the options that the user gave: `examples` is a JSON or TOML file, and each of `calls` is `TOOL=JSON`."""
    arguments: dict[str, tuple[Arguments, ...]] = {}
    if file := options.get("examples"):
        text = read_text(file)
        data = parse_toml(text, str(file)) if file.suffix.lower() == ".toml" else parse_json(text, str(file))
        for tool, given in convert(data, dict[str, Arguments | list[Arguments]], str(file), text).items():
            arguments[tool] = tuple(given) if isinstance(given, list) else (given,)
    for call in options.get("calls", ()):
        tool, _, text = call.partition("=")
        name = f"--call {tool}"
        arguments[tool] = (*arguments.get(tool, ()), convert(parse_json(text or "{}", name), Arguments, name))
    choices = {key: options[key] for key in Probe.__struct_fields__ if key in options}
    return Probe({tool: msgspec.to_builtins(given) for tool, given in arguments.items() if given}, **choices)
