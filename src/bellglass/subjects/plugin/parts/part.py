"""A part of a plugin that is neither a skill nor a server, as a subject."""

import re
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from bellglass.record.finding import place_of
from bellglass.record.sections.skill import Unvetted
from bellglass.spec.spec import Spec
from bellglass.subjects.skill.contents import Contents, read_contents
from bellglass.subjects.skill.hooks.hook import Hook
from bellglass.subjects.skill.reading.plugin import Around
from bellglass.subjects.skill.reading.skill import Skill, as_folder_name, bundles_in, read_document, readable
from bellglass.subjects.skill.vet import ReadSubject
from bellglass.subjects.text.secrets import without_secrets


@dataclass(frozen=True, kw_only=True)
class PartSubject(ReadSubject):
    around: Around
    own: tuple[str, ...] = ()
    """The files that are run, forced and read with it, from the plugin's root."""
    manifest: str = ""
    prompt: str = ""
    """The text, if it is only one value of `manifest`. Blank lines before it keep it at its line."""
    hooks: tuple[Hook, ...] = ()
    links: tuple[tuple[str, str], ...] = ()
    aside: tuple[str, ...] = ()
    unloaded: tuple[str, ...] = ()
    unvetted: tuple[Unvetted, ...] = ()

    def __str__(self) -> str:
        return f"{self.source}: {self.part} {self.name}"

    def read(self, spec: Spec) -> Contents:
        root = self.around.root
        with readable():
            text = self.prompt or (read_document(root / self.manifest) if self.manifest else "")
        skill = Skill(
            as_folder_name(self.name) or self.part,
            root,
            self.manifest,
            text,
            self.own,
            dict(self.links),
            (),
            bundles_in(self.own),
            self.around,
            self.part,
            self.hooks,
            self.aside,
        )
        contents = read_contents(skill, self.source, spec)
        unvetted = (*self.unvetted, *contents.section.unvetted)
        return replace(contents, section=structs.replace(contents.section, unloaded=self.unloaded, unvetted=unvetted))

    def without_keys(self) -> "PartSubject":
        """Keep the keys in a user's own hooks out of the record. What is withheld from a command could be code."""
        hooks = tuple(replace(hook, handler=masked_values(dict(hook.handler))) for hook in self.hooks)
        changed = (
            Unvetted(place_of(hook.file, hook.line), "what looks like a key in its command, which was withheld")
            for hook, masked in zip(self.hooks, hooks, strict=True)
            if any(hook.handler.get(key) != masked.handler.get(key) for key in ("command", "args"))
        )
        return replace(self, hooks=hooks, unvetted=tuple(changed))

    def settings(self) -> object:
        hooks = [[hook.event, hook.matcher, dict(hook.handler)] for hook in self.hooks]
        return [self.part, self.around.agent, self.own, self.prompt.lstrip("\n"), hooks, dict(self.around.settings)]


def masked_values(value: Any, name: str = "") -> Any:
    """A value's name, such as that of a header, may be all that tells it for a key."""
    if isinstance(value, dict):
        return {key: masked_values(item, f'"{key}": "') for key, item in value.items()}
    if isinstance(value, list):
        return [masked_values(item, name) for item in value]
    if not isinstance(value, str):
        return value
    value = re.sub(r"\S+=\S+", lambda assignment: without_secrets(assignment[0]), value)
    return without_secrets(f'{name}{value}"')[len(name) : -1]
