"""What a record says of where its subject came from, and of what it is made."""

import dataclasses
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bellglass.record.sections.mcp import digest
from bellglass.record.sections.origin import LOCK, UNKNOWN, OriginSection
from bellglass.spec.spec import Spec
from bellglass.subjects.content.files import Files
from bellglass.subjects.content.secrets import SECRET, blanked, without_folders, without_url_tokens
from bellglass.subjects.plugin.parts.keys import MASK, masked_values
from bellglass.subjects.plugin.parts.part import PartSubject
from bellglass.subjects.plugin.unknown import UnknownSubject
from bellglass.subjects.subject import Subject


@dataclasses.dataclass(frozen=True, kw_only=True)
class Known(Subject):
    """Stands in for a subject whose origin has been worked out."""

    origin: OriginSection


def origin_of(subject: Subject, spec: Spec) -> OriginSection:
    """Call it before the subject runs. It reads the subject's files, and runs nothing."""
    if isinstance(subject, Known):
        return subject.origin
    pin = subject.pin
    origin = OriginSection(
        kind=subject.part or subject.kind,
        name=subject.name,
        source=pin.source if pin else subject.source,
        version=pin.version if pin else "",
        plugin=subject.plugin,
        file=subject.file,
        line=subject.line,
        fetched=pin is not None,
        plugin_folder=subject.plugin_folder,
        entry=subject.entry[0],
        entry_line=subject.entry[1],
    )
    origin = _of_server(origin, subject, spec) if subject.kind == "server" else _of_files(origin, subject)
    if not pin and origin.source != origin.runs:
        origin = replace(origin, path=os.path.realpath(origin.plugin_folder or origin.source))
    if origin.unfixed:
        return origin
    # A lock file cannot hold a hash of itself. `Approvals` makes sure that it is the user's own.
    files = {name: one for name, one in origin.files.items() if name != LOCK}
    # The parts of a plugin share their files.
    part = origin.name if subject.plugin_root else ""
    return replace(origin, content=digest([origin.kind, part, origin.settings, files]))


def _of_server(origin: OriginSection, subject: Subject, spec: Spec) -> OriginSection:
    # Skills are read on systems that have none of what servers need.
    from bellglass.subjects.content.server import server_content
    from bellglass.subjects.mcp.find import ServerSubject

    if not isinstance(subject, ServerSubject):
        return _of_files(origin, subject)
    server = dataclasses.replace(subject.server, env=subject.server.env | spec.env)
    workspace = Path(spec.workspace).absolute() if spec.workspace else None
    root = subject.plugin_root or (Path(server.root) if server.root else None)
    program, settings = server_content(server, subject.options.probe.keep, workspace, root)
    files, package = program.files, program.package
    if root:
        files = Files()
        files.add(root)
        if program.entry and not program.entry.resolve().is_relative_to(root.resolve()):
            files.hashes |= {f"(server)/{name}": one for name, one in program.files.hashes.items()}
        files.unknown = files.unknown or program.files.unknown
        files.hashes |= {name: UNKNOWN for name, one in program.files.hashes.items() if one == UNKNOWN}
    runs = program.runs
    return replace(
        origin,
        name=origin.name or runs.removeprefix("npm:").removeprefix("pypi:"),
        source=origin.source or (package.source if package else str(program.entry or server.folder)),
        files=files.listed(),
        settings=settings,
        unfixed=program.unfixed or files.unknown,
        runs=runs or next((line.removeprefix("url: ") for line in settings if line.startswith("url: ")), ""),
        release=package.version if package else "",
        program=program.digest,
    )


def _of_files(origin: OriginSection, subject: Subject) -> OriginSection:
    files, root, settings = Files(), subject.plugin_root or subject.files, []
    if root:
        files.add(root)
    if not subject.plugin_root:
        for name, path in _scattered(subject):
            files.add(path, name, follow=False)
        if root and root.is_dir():
            files.add_named_outside(root)
    elif subject.files and subject.files.is_relative_to(subject.plugin_root):
        settings.append(f"folder: {subject.files.relative_to(subject.plugin_root).as_posix()}")
    if isinstance(subject, PartSubject):
        folders = {str(subject.around.root): "."}
        for line, masked in zip(
            _declared(subject, lambda value: value), _declared(subject, masked_values), strict=True
        ):
            line, masked = (blanked(without_folders(one, folders)) for one in (line, masked))
            masked = without_url_tokens(masked.replace(MASK, SECRET))
            # A plugin's text is its author's. The user's own settings may hold a key in any form.
            settings.append(line if subject.plugin_root else masked)
            if settings[-1] != line:
                files.lack(
                    line.partition("=")[0][:40], "holds what could be a secret, so a change to it would not show"
                )
    elif subject.kind == "server":
        files.lack(subject.name, "was not read")
    elif subject.pin and not files.hashes:
        settings.append(f"version: {subject.pin.source} {subject.pin.version}")  # What was not fetched with it.
    if isinstance(subject, UnknownSubject) and (files.hashes or settings):
        # The entries of one marketplace, or the keys of one file, are approved one by one.
        settings.append(f"part: {subject.plugin} {subject.name}={subject.unvetted.what}")
    unfixed = files.unknown or ("" if files.hashes or settings else "it has no files of its own")
    return replace(origin, files=files.listed(), settings=tuple(settings), unfixed=unfixed)


def _scattered(subject: Subject) -> Iterator[tuple[str, Path]]:
    """Yield the files that a record is about, in a folder of which the subject is not made as a whole."""
    if isinstance(subject, PartSubject):
        yield from ((name, subject.around.root / name) for name in (*subject.own, *subject.tasks))
    elif isinstance(subject, UnknownSubject):
        declared_in = [subject.file] if not subject.pin and os.path.isfile(subject.file) else []
        yield from ((os.path.basename(path), Path(path)) for path in subject.code or declared_in)


def _declared(part: PartSubject, shown: Callable[[Any], Any]) -> Iterator[str]:
    """A marketplace or an agent's settings may declare a part, and those files are not the plugin's."""
    yield f"agent: {part.around.agent}"
    for hook in part.hooks:
        handler = json.dumps(shown(dict(hook.handler)), sort_keys=True, ensure_ascii=False, default=str)
        yield f"hook: {hook.event}={hook.matcher} {handler}"
    if part.prompt:
        yield f"prompt: {part.prompt.strip()}"
    yield from (f"option: {name}={value}" for name, value in sorted(part.around.settings.items()))
