"""The options that `vet` takes for MCP servers."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from bellglass.subjects.mcp.probe import Probe, load_arguments


def mcp_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add the options, and pass them on as one argument `probe`, with their files already read."""

    @click.option(
        "--arguments",
        "examples",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Example arguments by tool name, in JSON or TOML.",
    )
    @click.option("--call", "calls", multiple=True, metavar="TOOL=JSON", help="Example arguments for one tool.")
    @click.option("--server", "servers", multiple=True, metavar="NAME", help="Vet only this server of a config.")
    @click.option("--url", default="", metavar="URL", help="Where the command serves streamable HTTP.")
    @click.option(
        "--keep",
        multiple=True,
        metavar="NAME",
        help="A server's variable, option, header or argument that is no secret, and needs no decoy.",
    )
    @click.option(
        "--call-timeout",
        type=click.FloatRange(0.1, 1e6),
        default=Probe().patience,
        metavar="S",
        help="Seconds to wait for a server to start, and for each answer.",
    )
    @functools.wraps(command)
    def with_probe(
        *,
        examples: Path | None,
        calls: tuple[str, ...],
        servers: tuple[str, ...],
        url: str,
        keep: tuple[str, ...],
        call_timeout: float,
        **others: Any,
    ) -> int:
        return command(probe=Probe(load_arguments(examples, calls), servers, url, call_timeout, keep), **others)

    return with_probe
