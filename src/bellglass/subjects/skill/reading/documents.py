"""The files of a skill that an agent reads as instructions."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from bellglass.subjects.skill.reading.skill import MANIFEST, MAX_DOCUMENT_BYTES, Skill, read_document

_MARKDOWN = (".md", ".markdown", ".mdx")
_FOR_PEOPLE = {"readme", "changelog", "contributing", "license", "notice", "code_of_conduct", "security"}


class Document(NamedTuple):
    name: str
    text: str
    instructs: bool
    """False if it is for people, and the text never sends an agent there."""


def documents(skill: Skill) -> Iterator[Document]:
    """Yield each document, the manifest first."""
    yield Document(skill.manifest, skill.text, True)
    waiting = {}
    for name in skill.files:
        path = PurePosixPath(name.lower())
        named = name in skill.text
        plain = path.suffix in (".txt", ".rst") and named and path.stem not in _FOR_PEOPLE
        wanted = named or path.name == MANIFEST.lower() or not skill.is_bundled(name)
        if name != skill.manifest and (path.suffix in _MARKDOWN or plain) and wanted:
            with (skill.folder / name).open("rb") as file:
                head = file.read(MAX_DOCUMENT_BYTES)
            # macOS leaves a binary `._NAME` beside each file, and a plain file is most often data.
            if not (path.name.startswith("._") and b"\0" in head) and (not plain or b"```" in head):
                waiting[name] = read_document(skill.folder / name)
    # A README tells people how to install the skill. An agent reads it only when it is sent there.
    for_people = {name for name in waiting if PurePosixPath(name).stem.lower() in _FOR_PEOPLE}
    told = "\n".join([skill.text, *(text for name, text in waiting.items() if name not in for_people)]).lower()
    for name, text in waiting.items():
        path = PurePosixPath(name.lower())
        sent_there = path.name in told or (path.stem == "readme" and "readme" in skill.text.lower())
        yield Document(name, text, name not in for_people or sent_there)
