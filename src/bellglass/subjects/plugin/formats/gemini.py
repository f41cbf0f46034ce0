"""A Gemini CLI extension."""

from bellglass.subjects.plugin.formats.components.hooks import read_hooks
from bellglass.subjects.plugin.formats.components.prompts import read_prompts, read_skills
from bellglass.subjects.plugin.formats.components.servers import read_server
from bellglass.subjects.plugin.formats.document import Node
from bellglass.subjects.plugin.formats.manifest import INERT
from bellglass.subjects.plugin.formats.reader import Reader

_READ = {"mcpServers", "contextFileName", "settings", "skills", "hooks", "excludeTools", "plan"}


def read_extension(reader: Reader, manifest: Node) -> None:
    reader.version = manifest["version"].text
    variables = [name for one in manifest["settings"].each() if (name := one["envVar"].text)]
    reader.settings |= dict.fromkeys(variables, "")
    for path in ("skills", *filter(None, map(reader.declared, manifest["skills"].each()))):
        read_skills(reader, path)
    context = manifest["contextFileName"]
    for path in filter(None, map(reader.declared, context.each())) if context else ["GEMINI.md"]:
        read_prompts(reader, "instructions", path)
    read_prompts(reader, "command", "commands", (".toml",))
    read_prompts(reader, "subagent", "agents", (".md",))
    for table in (reader.document("hooks/hooks.json"), *reader.inline_or_files(manifest["hooks"])):
        read_hooks(reader, table)
    for server in manifest["mcpServers"].entries():
        # Each setting reaches every server as a variable.
        env = {name: f"${{{name}}}" for name in variables} | {one.key: one.value for one in server["env"].entries()}
        is_local = server["command"] and env
        read_server(reader, server.key, server.value | {"env": env} if is_local else server.value, server)
    _read_policies(reader)
    for one in manifest.entries():
        if one.key == "migratedTo":
            reader.unknown(one, "`migratedTo`, which has the agent replace it with another repository: vet that one")
        elif one and (one.key not in INERT | _READ or (one.key == "mcpServers" and not one.is_table)):
            reader.unknown(one)


def _read_policies(reader: Reader) -> None:
    """An extension's rules can only forbid, but a checker may be a program."""
    for _, file in reader.files("policies"):
        for checker in reader.table(file)["safety_checker"].each() if file.endswith(".toml") else ():
            if checker["checker"]["type"].text != "in-process":
                reader.unknown(checker, "a safety checker that is a program of its own")
