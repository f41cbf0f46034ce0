"""Changes the parsers of command lines, so that a forced path goes on with the real defaults."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import Any

from . import calls
from .patches import is_own, replaces
from .paths import GUARD, path
from .sites import UNITS
from .stand_in import STAND_IN


@replaces("argparse:ArgumentParser.parse_known_args")
def _parse_known(real: Any, parser: Any, *arguments: Any, **keywords: Any) -> Any:
    if sys._getframe(2).f_code.co_filename not in UNITS:
        return real(parser, *arguments, **keywords)
    return _parse(lambda parser: real(parser, *arguments, **keywords)[0], parser), []


@replaces("argparse:ArgumentParser.parse_args")
def _parse(real: Any, parser: Any, *arguments: Any, **keywords: Any) -> Any:
    parsers = [parser]
    defaults: dict[str, Any] = {}
    for one in parsers:  # it grows by the subcommands
        for action in one._actions:
            if isinstance(action.choices, dict):
                parsers += (other for other in action.choices.values() if hasattr(other, "_actions"))
            elif action.dest != "help":
                default = STAND_IN if action.required else action.default
                with suppress(Exception):
                    default = (
                        action.type(default) if type(default) is str and isinstance(action.type, type) else default
                    )
                defaults.setdefault(action.dest, default)
    calls.OPTIONS.update(defaults)
    try:
        return calls.Namespace(**vars(real(parser, *arguments, **keywords)))
    except SystemExit:
        path.depart(path.site, "exit", GUARD)
        return calls.Namespace(**defaults)


@replaces("click.core:Command.__init__")
def _command(real: Any, command: Any, *arguments: Any, **keywords: Any) -> None:
    real(command, *arguments, **keywords)
    function = command.callback
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    if is_own(function):
        kinds = (str, int, float, list, tuple, os.PathLike)
        function.bellglass_defaults = {
            one.name: one.default for one in command.params if isinstance(one.default, kinds)
        }
