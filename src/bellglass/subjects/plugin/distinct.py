"""Each part once, though the manifests of several agents, or several entries of a marketplace, may name it."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

from bellglass.subjects.plugin.plugin import (
    BundlePart,
    HooksPart,
    Part,
    Plugin,
    ProgramPart,
    PromptPart,
    ServerPart,
    SkillPart,
    UnknownPart,
)


def distinct(plugins: Iterable[Plugin]) -> list[Plugin]:
    """Leave each part to the first plugin that has it.

    Two plugins of one agent are installed apart, so each keeps what they share, unless it has nothing else.
    """
    kept: list[Plugin] = []
    owners: dict[Hashable, set[tuple[str, str]]] = defaultdict(set)
    servers: set[tuple[str, str]] = set()
    for plugin in plugins:
        keyed = [(part, _keys(plugin, part)) for part in plugin.parts]
        has_more = plugin.name and any(owners.keys().isdisjoint(keys) for _, keys in keyed)
        parts = []
        for part, keys in keyed:
            before = (owner for key in keys for owner in owners.get(key, ()))
            if all(has_more and agent == plugin.agent and name != plugin.name for agent, name in before):
                parts.append(_named_apart(plugin, part, servers))
                for key in keys:
                    owners[key].add((plugin.agent, plugin.name))
        kept.append(replace(plugin, parts=tuple(parts)))
    return kept


def _keys(plugin: Plugin, part: Part) -> tuple[Hashable, ...]:
    def real(path: str) -> str:
        return os.path.realpath(plugin.root / path)

    match part:
        case SkillPart(folder=path) | BundlePart(file=path):
            return (real(path),)
        case PromptPart():
            return ((real(part.file), part.text),)
        case HooksPart():
            return (
                tuple((real("."), real(one.file), one.event, one.matcher, repr(one.handler)) for one in part.hooks),
            )
        case ProgramPart():
            return (("program", real("."), part.command) if part.command else ("program", real(part.file)),)
        case ServerPart(server=one):
            same = (
                real("."),
                one.name,
                one.command,
                one.url,
                repr((one.env, one.headers)),
                one.headers_helper,
                one.fault,
            )
            return (*same, os.path.normpath(one.folder)), ("server", real(part.file), part.line, one.name, real("."))
        case UnknownPart():
            return (("unknown", os.path.abspath(plugin.root / part.path), part.line and (part.line, part.what)),)


def _named_apart(plugin: Plugin, part: Part, servers: set[tuple[str, str]]) -> Part:
    """Waivers and approvals go by name, so a plugin's server that differs from agent to agent needs one for each."""
    if not (isinstance(part, ServerPart) and plugin.name):
        return part
    if (plugin.name, part.server.name) in servers:
        return replace(part, server=replace(part.server, name=f"{part.server.name}-{plugin.agent}"))
    servers.add((plugin.name, part.server.name))
    return part
