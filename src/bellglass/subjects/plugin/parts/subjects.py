"""The subjects of the plugins in one folder. Several agents may each have a manifest there."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bellglass.subjects.plugin.parts.ownership import Ownership
from bellglass.subjects.plugin.parts.part import PartSubject
from bellglass.subjects.plugin.parts.server import served
from bellglass.subjects.plugin.parts.tasks import package_scripts, task_files
from bellglass.subjects.plugin.plugin import HooksPart, Part, Plugin, ProgramPart, PromptPart, ServerPart, SkillPart
from bellglass.subjects.skill.hooks.hook import MODULE, Hook
from bellglass.subjects.skill.reading.plugin import Around
from bellglass.subjects.skill.reading.skill import as_folder_name
from bellglass.subjects.skill.vet import PlanAgent, SkillSubject
from bellglass.subjects.subject import Search, Subject
from bellglass.subjects.text.json_text import strings

_FIRST = (SkillPart, ServerPart, HooksPart, ProgramPart, PromptPart)
"""A file that several parts lead to is vetted with the first."""


def subjects(plugins: Sequence[Plugin], search: Search, plan_agent: PlanAgent) -> list[Subject]:
    """Return a subject for each part that is understood, and one for the files that none of them has."""
    first = plugins[0]
    parts = [(plugin, part) for kind in _FIRST for plugin in plugins for part in plugin.parts if isinstance(part, kind)]
    skills = [posixpath.normpath(part.folder) for _, part in parts if isinstance(part, SkillPart)]
    ownership = Ownership(first.root, skills, is_project=not first.name)
    ownership.reserve(part.file for _, part in parts if isinstance(part, PromptPart) and not part.text)
    maker = _Maker(plugins, ownership, search, plan_agent)
    return [*(maker.subject(plugin, part) for plugin, part in parts), *maker.rest(first)]


class _Maker:
    def __init__(self, plugins: Sequence[Plugin], ownership: Ownership, search: Search, plan_agent: PlanAgent) -> None:
        self._plugins, self._ownership, self._search, self._plan_agent = plugins, ownership, search, plan_agent

    def subject(self, plugin: Plugin, part: Part) -> Subject:
        match part:
            case SkillPart():
                return self._skill(plugin, posixpath.normpath(part.folder))
            case ServerPart():
                self._ownership.for_server(part.server.command)
                return _placed(served(plugin, part, self._search), plugin, part.file, part.line)
            case HooksPart():
                return self._hooks(plugin, "hooks", part.name, part.hooks)
            case ProgramPart(kind="program"):
                own = self._ownership.for_hooks([(part.file, "")])
                return _placed(self._part(plugin, part.kind, part.name, own), plugin, part.file, 0)
            case ProgramPart():
                handler = {"type": MODULE} if part.kind == MODULE else {"type": "command", "command": part.command}
                hook = Hook(event=part.kind, handler=handler, file=part.file, line=part.line)
                return self._hooks(plugin, part.kind, part.name, (hook,))
            case PromptPart():
                found = self._part(plugin, part.kind, part.name, self._ownership.for_prompt(part.file, part.text))
                prompt = part.text and "\n" * (part.line - 1) + part.text
                return _placed(replace(found, manifest=part.file, prompt=prompt), plugin, part.file, part.line)
        raise ValueError(part)

    def rest(self, plugin: Plugin) -> Iterator[Subject]:
        if plugin.name and any(rest := self._ownership.rest()):
            found = self._part(plugin, "files", "other-files", rest.files)
            yield _placed(replace(found, aside=rest.aside, unloaded=rest.unloaded, links=rest.links), plugin, "", 0)

    def _skill(self, plugin: Plugin, folder: str) -> Subject:
        found = SkillSubject(
            name=posixpath.basename(folder).strip(".") or plugin.name,
            source=posixpath.normpath(f"{plugin.source}/{folder}"),
            files=plugin.root / folder,
            found_in=plugin.source,
            root=plugin.root,
            plan_agent=self._plan_agent,
            progress=self._search.progress,
            around=replace(self._around(plugin), within=folder) if plugin.name else None,
        )
        return _placed(found, plugin, f"{folder}/SKILL.md", 0)

    def _hooks(self, plugin: Plugin, kind: str, name: str, hooks: tuple[Hook, ...]) -> Subject:
        mentions = self._ownership.mentions
        if not plugin.name:
            hooks += tuple(package_scripts(mentions, ((hook, _code_of(hook)) for hook in hooks)))
        tasks = () if plugin.name else task_files(mentions, map(_code_of, hooks))
        own = self._ownership.for_hooks((_code_of(hook), hook.file) for hook in hooks)
        file, line = (hooks[0].file, hooks[0].line) if hooks else ("", 0)
        found = replace(self._part(plugin, kind, name, own), hooks=hooks, tasks=tasks)
        return _placed(found if plugin.name else found.without_keys(), plugin, file, line)

    def _part(self, plugin: Plugin, kind: str, name: str, own: tuple[str, ...]) -> PartSubject:
        return PartSubject(
            name=name,
            source=plugin.source,
            found_in=plugin.source,
            part=kind,
            progress=self._search.progress,
            code=() if plugin.name else tuple(str(plugin.root / file) for file in own),
            around=replace(self._around(plugin), files=None if plugin.name else own),
            own=own,
        )

    def _around(self, plugin: Plugin) -> Around:
        # A part that several agents load is listed once, so it gets the root under each one's name.
        roots = tuple(dict.fromkeys(name for one in self._plugins for name in one.root_variables))
        parts = (part for one in self._plugins for part in one.parts)
        return Around(
            name=as_folder_name(plugin.name) or "project",
            agent=plugin.agent,
            root=plugin.root,
            root_variables=roots,
            settings=plugin.settings,
            servers=frozenset(part.server.name for part in parts if isinstance(part, ServerPart)),
        )


def _code_of(hook: Hook) -> str:
    if hook.value("type") == MODULE:
        return hook.file
    words = (text for _, text in strings([hook.handler.get("command"), hook.handler.get("args")]))
    return " ".join(words).replace("${/}", "/").replace("${pathSeparator}", "/")


def _placed(subject: Subject, plugin: Plugin, file: str, line: int) -> Subject:
    known_as = posixpath.normpath(f"{plugin.source}/{file}") if file else ""
    root = plugin.root if plugin.name else None
    folder = plugin.source if plugin.name else ""
    return replace(subject, plugin=plugin.name, plugin_root=root, plugin_folder=folder, file=known_as, line=line)
