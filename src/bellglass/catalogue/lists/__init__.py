"""The lists that rules, decoys, profiles and `guard` share. The TOML files beside this one say what each key means."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from bellglass.errors import BellglassError
from bellglass.tomlfile import Strict, parse_toml, suggest

CLIENT_NETRC = ".config/netrc"
"""A decoy that `$NETRC` names. HTTP libraries open it on every request, and so have no cause to open `~/.netrc`."""
Lists = Mapping[str, Sequence[Any]]
"""As written: an entry is a string, a table with a `path`, or `{list = NAME}`."""


class Credential(Strict, frozen=True):
    path: str
    decoy: str = ""
    tools: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    unasked: bool = False


class Interpreter(Strict, frozen=True):
    names: tuple[str, ...]
    suffixes: tuple[str, ...]
    inline: str = ""
    code: tuple[str, ...] = ()
    valued: str = ""
    attached: str = ""


class Service(Strict, frozen=True):
    prefix: str
    mark: str = ""
    variable: str = ""
    decoy: str = ""
    url: str = ""
    url_variables: tuple[str, ...] = ()


@cache
def _file(name: str) -> dict[str, Any]:
    return parse_toml(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"), f"{name}.toml")


@cache
def built_in_lists() -> Lists:
    return {**_file("credentials")["lists"], **_file("places")["lists"], **_file("interpreters")["lists"]}


def expand(table: Mapping[str, Any], lists: Lists, where: str = "") -> dict[str, Any]:
    """Return a table in whose arrays each `{list = NAME}` has given way to that list's entries."""

    def entries(array: Sequence[Any], within: tuple[str, ...]) -> Iterator[Any]:
        for entry in array:
            name = entry.get("list") if isinstance(entry, dict) and len(entry) == 1 else None
            if not isinstance(name, str):
                yield entry["path"] if within and isinstance(entry, dict) else entry
            elif name not in lists:
                raise BellglassError(f"{where}: there is no list `{name}`", suggest(name, lists))
            elif name in within:
                raise BellglassError(f"{where}: the list `{name}` includes itself", "Take it out of itself")
            else:
                yield from entries(lists[name], (*within, name))

    return {key: list(entries(value, ())) if isinstance(value, list) else value for key, value in table.items()}


@cache
def shared_list(name: str) -> tuple[str, ...]:
    return tuple(expand({name: [{"list": name}]}, built_in_lists())[name])


@cache
def credentials() -> tuple[Credential, ...]:
    """Return the credential paths of which more is known than the path."""
    lists = _file("credentials")["lists"]
    tables = [entry for entries in lists.values() for entry in entries if isinstance(entry, dict) and "path" in entry]
    return msgspec.convert([expand(table, lists) for table in tables], tuple[Credential, ...])


def libraries() -> Mapping[str, Sequence[str]]:
    """Return the files by which each library that reads credentials is known."""
    return msgspec.convert(_file("credentials")["libraries"], dict[str, tuple[str, ...]])


@cache
def interpreters() -> Mapping[str, Interpreter]:
    """Return each interpreter by its name, which has no version."""
    file = _file("interpreters")
    found = (msgspec.convert(expand(table, file["lists"]), Interpreter) for table in file["interpreters"])
    return {name: interpreter for interpreter in found for name in interpreter.names}


@cache
def code_suffixes() -> tuple[str, ...]:
    known = dict.fromkeys(suffix for interpreter in interpreters().values() for suffix in interpreter.suffixes)
    return (*known, *shared_list("other-code-suffixes"))


@cache
def script_commands() -> Mapping[str, str]:
    """Return the command that starts a script, by the script's suffix in lower case."""
    return {suffix: command for command, suffixes in _file("interpreters")["scripts"].items() for suffix in suffixes}


@cache
def services() -> Mapping[str, Service]:
    return msgspec.convert(_file("services")["services"], dict[str, Service])


@cache
def token_prefix() -> re.Pattern[str]:
    """Return what matches the start of any service's token."""
    return re.compile("|".join(service.prefix for service in services().values()))
