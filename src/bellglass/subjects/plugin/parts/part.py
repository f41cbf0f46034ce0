"""A part of a plugin that is neither a skill nor a server, as a subject."""

from dataclasses import dataclass, replace

from msgspec import structs

from bellglass.spec.spec import Spec
from bellglass.subjects.skill.contents import Contents, read_contents
from bellglass.subjects.skill.hooks.hook import Hook
from bellglass.subjects.skill.reading.plugin import Around
from bellglass.subjects.skill.reading.skill import Skill, as_folder_name, bundles_in, read_document, readable
from bellglass.subjects.skill.vet import ReadSubject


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
        return replace(contents, section=structs.replace(contents.section, unloaded=self.unloaded))

    def settings(self) -> object:
        hooks = [[hook.event, hook.matcher, dict(hook.handler)] for hook in self.hooks]
        return [self.part, self.around.agent, self.own, self.prompt.lstrip("\n"), hooks, dict(self.around.settings)]
