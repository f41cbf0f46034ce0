"""Reading rule files: the built-in ones beside this module, and those that users write."""

import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from bellglass.catalogue.lists import built_in_lists, expand, with_lists
from bellglass.catalogue.rule import Rule, Text
from bellglass.errors import BellglassError
from bellglass.textfile import read_text
from bellglass.tomlfile import Strict, convert, parse_toml, suggest

_FOLDER = Path(__file__).parent


class _Reference(Strict, frozen=True):
    list: str


class _RuleFile(Strict, frozen=True):
    lists: dict[str, Annotated[tuple[Text | _Reference, ...], Meta(min_length=1)]] = {}
    rule: Annotated[tuple[Rule, ...], Meta(max_length=5000)] = ()


@cache
def rule_file(name: str) -> Mapping[str, Rule]:
    """Return the built-in rules of one file, by id. A run reads only the files that it needs."""
    # Every run reads these, so they are spared the search for hostile input that a user's file gets.
    tables = tomllib.loads((_FOLDER / f"{name}.toml").read_text("utf-8"))["rule"]
    return {table["id"]: convert(expand(table, built_in_lists()), Rule, f"{name}.toml") for table in tables}


@cache
def all_rules() -> Mapping[str, Rule]:
    return {rule.id: rule for path in sorted(_FOLDER.glob("*.toml")) for rule in rule_file(path.stem).values()}


def load_rules(paths: Iterable[Path]) -> tuple[Rule, ...]:
    """Read users' rule files. A rule that could never match is an error, as it would look like safety."""
    added = [(path, rule) for path in paths for rule in _read(path)]
    known = dict(all_rules()) if added else {}
    for path, rule in added:
        if rule.id in known:
            raise BellglassError(f"{path}: there is already a rule `{rule.id}`", "Give this one another id")
        _require_conditions(rule, f"{path}: rule `{rule.id}`")
        known[rule.id] = rule
    names = {*known, *(rule.rule_class for rule in known.values())}
    for path, rule in added:
        for name in rule.after:
            if name not in names:
                raise BellglassError(
                    f"{path}: rule `{rule.id}` comes after `{name}`, which is no rule or class", suggest(name, names)
                )
    return tuple(rule for _, rule in added)


def _read(path: Path) -> tuple[Rule, ...]:
    text, where = read_text(path), str(path)
    data = parse_toml(text, where)
    # The rules can be checked only once their lists are filled in.
    own = convert(data | {"rule": []}, _RuleFile, where, text).lists
    lists = with_lists(built_in_lists(), msgspec.to_builtins(own), where)
    tables = data.get("rule", [])
    if isinstance(tables, list):
        tables = [expand(table, lists, where) if isinstance(table, dict) else table for table in tables]
    rules = convert({"rule": tables}, _RuleFile, where, text).rule
    if not rules:
        raise BellglassError(f"{path} holds no rule", "Start each rule with a `[[rule]]` line")
    # Whoever writes `resources = ["NAME"]`, or hopes to extend a built-in rule, would see no finding and no error.
    in_rules = [array for table in data["rule"] for array in table.values() if isinstance(array, list)]
    for name in own:
        in_lists = (array for other, array in data["lists"].items() if other != name)
        if not any({"list": name} in array for array in (*in_rules, *in_lists)):
            fix = f'Write `{{ list = "{name}" }}` in a rule of this file, since no other rule sees it'
            raise BellglassError(f"{path}: nothing uses the list `{name}`", fix)
    return rules


def _require_conditions(rule: Rule, name: str) -> None:
    if rule.detector:
        raise BellglassError(f"{name} names a detector, which only a built-in rule can", "Give it `actions` instead")
    if not rule.actions:
        raise BellglassError(f"{name} names no action", 'Add one, as in `actions = ["read"]`')
    if "tool" in rule.actions:
        fix = "Match what the call did, with `exec`, `read`, `write` or `request`"
        raise BellglassError(f"{name} has the action `tool`, which no run records", fix)
    if rule.adds and rule.actions != ("write",):
        raise BellglassError(f"{name} has `adds`", 'Give it `actions = ["write"]`')
