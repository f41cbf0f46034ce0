"""Hooks, as Claude Code, Codex and Gemini nest them under matchers and as Cursor and Copilot list them."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace

from bellglass.subjects.plugin.formats.components.programs import read_modules
from bellglass.subjects.plugin.formats.document import Node
from bellglass.subjects.plugin.formats.reader import Reader
from bellglass.subjects.plugin.plugin import Hook, HooksPart

_KINDS = {"": "command", "runCommand": "command", "askAgent": "prompt"}
_NOT_EVENTS = {"$schema", "description", "version", "enabled", "disabled", "notifications", "state", "modules", "hooks"}


def read_hooks(reader: Reader, node: Node) -> None:
    """Read a table of events, which a file of its own wraps in `hooks`."""
    if node and not node.is_table:
        reader.unknown(node, "hooks that are not a table of events")
    for module in node["modules"].each():
        if path := reader.declared(module, posixpath.dirname(node.file) or "."):
            read_modules(reader, path)
    if node["hooks"] and not node["hooks"].is_table:
        reader.unknown(node["hooks"], "hooks that are not a table of events")
    events = [one for one in (*node.entries(), *node["hooks"].entries()) if one.key not in _NOT_EVENTS]
    if node["when"]["type"].text and node["then"].is_table and node.file.endswith(".kiro.hook"):
        events = [replace(node["then"], key=node["when"]["type"].text)]
    hooks = [hook for event in events if not event.key.startswith(("_", "//")) for hook in _hooks(reader, event)]
    if hooks:
        name = "hooks" if reader.name and node.file == "hooks/hooks.json" else node.file.lstrip("./")
        before = [part for part in reader.parts if isinstance(part, HooksPart) and part.name == name]
        reader.parts = [part for part in reader.parts if part not in before]
        reader.parts.append(HooksPart(tuple([hook for part in before for hook in part.hooks] + hooks), name))


def _hooks(reader: Reader, event: Node) -> Iterator[Hook]:
    for group in event.each():
        if "hooks" not in (group.value if group.is_table else ()) or group["command"]:
            yield from _handlers(reader, event, group, group)
        for handler in group["hooks"].each():
            yield from _handlers(reader, event, group, handler)


def _handlers(reader: Reader, event: Node, group: Node, handler: Node) -> Iterator[Hook]:
    kind = _KINDS.get(handler["type"].text, handler["type"].text)
    # Copilot has a line for each shell.
    lines = [handler[key] for key in ("command", "bash", "linux", "osx") if handler[key]]
    declared = [{**handler.value, "type": kind, "command": line.value} for line in lines]
    if not lines and (kind != "command" or handler["prompt"]):
        declared, lines = [{**handler.value, "type": "prompt" if kind == "command" else kind}], [handler]
    if not lines:
        reader.unknown(handler, f"a hook for {event.key[:80]} with no command that runs on Linux")
    for one, line in zip(declared, lines, strict=True):
        yield Hook(event=event.key, matcher=group["matcher"].text, handler=one, file=handler.file, line=line.line)
