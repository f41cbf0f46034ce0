"""The flags that fill in a spec."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click

from bellglass.api.recording import NetworkMode, RecorderName, SandboxName, User

F = TypeVar("F", bound=Callable[..., Any])


class CommandAfterDashes(click.Command):
    """Passes all that follows `--` as `command`, so that it cannot be taken for the other arguments."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["command"] = tuple(args[split + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


def _pairs(_context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"`{value}` is not {option.metavar}.")
    return dict(value.split("=", 1) for value in values)


def _limit(context: click.Context, option: click.Parameter, seconds: float | None) -> None:
    context.params.setdefault("limits", {})[option.name] = seconds


def seconds_option(name: str, text: str) -> Callable[[F], F]:
    return click.option(name, type=float, callback=_limit, expose_value=False, metavar="S", help=text)


def _choice(kind: Any) -> click.Choice[str]:
    return click.Choice(get_args(kind), case_sensitive=False)


# Each is named for its key in `Spec`.
_OPTIONS = [
    click.option("--workspace", metavar="DIR", help="Copy this folder in as /workspace. It is never changed."),
    seconds_option("--timeout", "Seconds for each command."),
    seconds_option("--linger", "Seconds to go on watching a server, or what a command leaves running."),
    click.option(
        "--network",
        type=_choice(NetworkMode),
        help="Give hosts that are not allowed a dummy answer (sinkhole, the default), forward to them (open), or "
        "refuse every host (none).",
    ),
    click.option("--allow-host", "allow_hosts", multiple=True, metavar="HOST", help="Forward traffic to this host."),
    click.option("--sandbox", type=_choice(SandboxName), help="Namespaces by default, or a microVM."),
    click.option(
        "--recorder",
        type=_choice(RecorderName),
        help="What records system calls. By default, the best that works here.",
    ),
    click.option(
        "--tool",
        "tools",
        multiple=True,
        metavar="DIR",
        help="Mount this folder read-only, and put it or its bin on PATH.",
    ),
    click.option("--env", multiple=True, callback=_pairs, metavar="NAME=VALUE", help="Set a variable for the subject."),
    click.option(
        "--setup",
        multiple=True,
        metavar="LINE",
        help="Run this shell line first, unrecorded. If it fails, the run stops.",
    ),
    click.option("--user", type=_choice(User), help="Who the subject is inside the sandbox."),
    click.option("--image", metavar="SOURCE", help="Run in this root file system."),
    click.option(
        "--base-image",
        "base_images",
        multiple=True,
        callback=_pairs,
        metavar="NAME=SOURCE",
        help="Use SOURCE for a Dockerfile's base.",
    ),
    click.option("--enforce", metavar="PROFILE", help="Grant only what this profile lists."),
    click.option(
        "--agent", metavar="NAME", help="An agent that `doctor` lists, or your own FILE.toml. For a task, also oracle."
    ),
    click.option(
        "--model",
        metavar="MODEL",
        help="A provider's model, script:FILE or replay:RECORD. In a vet with no agent, one that obeys the text: "
        "openai:NAME, anthropic:NAME, PUBLISHER/NAME or a folder.",
    ),
    click.option("--prompt", metavar="TEXT", help="What to ask the agent."),
    click.option("--base-url", metavar="URL", help="Where the model is served, if not by its usual provider."),
]


def spec_options(function: F) -> F:
    """Add the flags. The command gets them as keyword arguments."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function
