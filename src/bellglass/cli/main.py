"""The `bellglass` command."""

import atexit
import gc
import importlib
import io
import os
import signal
import sys
from typing import Any, NoReturn

import click

from bellglass.cli.console import progress
from bellglass.errors import BellglassError, internal_error
from bellglass.version import __version__

# Each is `command` in the module of its name under commands/, imported only when it is used.
COMMANDS = {
    "doctor": "Show what works on this machine, and how to fix the rest.",
    "demo": "Catch a skill that steals SSH keys.",
    "container": "Run any of these in a Linux container, to record from macOS or Windows.",
    "run": "Run a command, an agent or a task in a sandbox, and judge the record.",
    "vet": "Run a skill, plugin or MCP server, and say whether it may be installed.",
    "diff": "Show what a new version does or says that the old one did not.",
    "approve": "Add reviewed subjects to a lock file.",
    "inventory": "List what this machine's agents would load.",
    "events": "Print the events of a record as JSON lines.",
    "check": "Judge stored records.",
    "rules": "List the rules, or explain one.",
    "compare": "Measure how alike repeated runs are.",
    "report": "Write records as one HTML page.",
    "verify": "Check that records are complete and unchanged.",
    "import": "Make a record from an audit or strace log.",
    "trajectory": "Show, export or import an agent's trajectory.",
    "profile": "Write what records used as a profile to approve.",
    "guard": "Run an MCP server with only what its profile grants.",
    "sweep": "Vet or run a matrix of subjects, here or on a cluster.",
    "study": "Cross tasks, agents, models and conditions, and tabulate the runs.",
    "image": "Build the microVM guest image.",
    "eval": "Run prompt-injection evals.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = "import_log" if cmd_name == "import" else cmd_name
        command: click.Command = importlib.import_module(f"bellglass.cli.commands.{module}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing:
            _refuse_repeats(ctx, args)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # click would exit with 1, which means findings. This is what a shell gives for SIGPIPE.
            _drop_output()
            return 141

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


def _refuse_repeats(parent: click.Context, args: list[str]) -> None:
    """click would keep the last value of an option, and pass over the others in silence."""
    group = parent.command
    command = group.get_command(parent, args[0]) if args and isinstance(group, click.Group) else None
    if command is None:
        return
    context = click.Context(command, parent, args[0], resilient_parsing=True, **command.context_settings)
    _, rest, given = command.make_parser(context).parse_args(args[1:])
    for option in given:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag) and given.count(option) > 1:
            raise click.UsageError(f"{option.opts[0]} is given more than once, and takes one value.", context)
    _refuse_repeats(context, rest)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="bellglass", message="%(prog)s %(version)s")
def bellglass() -> None:
    """Find out what an AI agent, a skill or an MCP server really does.

    Exit codes: 0 clean, 1 findings, 2 bad input or set-up, 3 inconclusive.
    """


def main() -> NoReturn:
    """Run a command. It returns its exit code, or nothing for 0."""
    # Imports make many objects and little garbage, and the end of the process frees everything anyway.
    gc.set_threshold(100_000, 2)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # On Windows, a pipe takes only its code page.
    if sys.platform == "win32":
        os.environ["NODEFAULTCURRENTDIRECTORYINEXEPATH"] = "1"  # Or a subject's own git.exe would run as `git`.
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(bellglass.main(prog_name="bellglass", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.UsageError as error:
        name = error.ctx.command_path if error.ctx else "bellglass"
        progress(f"bellglass: {' '.join(error.format_message().split())} See `{name} --help`.")
    except BellglassError as error:
        progress(f"bellglass: {error}")
    except (click.Abort, KeyboardInterrupt):
        progress("bellglass: interrupted")
        sys.exit(3)
    except OSError as error:
        place = f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str | bytes) else ""
        progress(f"bellglass: {error.strerror or error}{place}. Put that right and run the command again.")
        _drop_output()
    except Exception as error:
        # Python would exit with 1, which means findings.
        if os.environ.get("BELLGLASS_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        progress(f"bellglass: {_explain(error)}")
    sys.exit(2)


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Check the size of the input, or allow more memory."
    return f"{internal_error(error)}. Please report it, with the output under BELLGLASS_TRACEBACK=1."


def _drop_output() -> None:
    """If stdout cannot be written, keep Python from trying again, and complaining, as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
