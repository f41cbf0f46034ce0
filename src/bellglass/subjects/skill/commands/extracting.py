"""Every command and code block in a skill's documents."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from bellglass.errors import BellglassError
from bellglass.subjects.skill.commands.blocks import LANGUAGES, BlockReader
from bellglass.subjects.skill.commands.command import Command
from bellglass.subjects.skill.commands.markdown import Snippet, find_hooks, find_snippets
from bellglass.subjects.skill.commands.paths import SkillPaths
from bellglass.subjects.skill.commands.statements import ShellReader
from bellglass.subjects.skill.reading.documents import documents
from bellglass.subjects.skill.reading.scripts import Script
from bellglass.subjects.skill.reading.skill import MANIFEST, Skill, parse_frontmatter

MAX_BLOCK_BYTES = 100 << 10
"""A statement is one argument to the shell, and Linux allows 128 KiB for each."""
MAX_CODE_BYTES = 1 << 20

_HOOKS = re.compile(r"""\s*---.*\n(?:(?!---).*\n)*?[ \t"']*hooks["' ]*:""")


def find_commands(
    skill: Skill, scripts: Sequence[Script], place: str, workdir: str, variables: Iterable[str]
) -> Iterator[Command]:
    """Yield the commands for a skill that is installed at `place`, where `variables` are in the environment."""
    paths, known = SkillPaths(skill, scripts, place, workdir), frozenset(variables)
    total = 0
    for file, text, instructs in documents(skill):
        snippets: list[Snippet] = []
        if posixpath.basename(file).lower() == MANIFEST.lower():
            frontmatter, body_line, problems = parse_frontmatter(text)
            snippets += find_hooks(frontmatter, text)
            if not snippets and (frontmatter.get("hooks") or (problems and _HOOKS.match(text))):
                yield Command("hook", file, 0, 0, "", skipped="its hooks are not commands, or are not valid YAML")
            text = "\n" * body_line + "".join(text.split("\n", body_line)[body_line:])
        snippets += find_snippets(text, paths.names_script)
        if not instructs:
            if any(snippet.certain for snippet in snippets):
                why = "it is for people: the text never sends an agent there"
                yield Command("command", file, 0, 0, "", skipped=why)
            continue
        shell, blocks = ShellReader(file, paths, known), BlockReader(file)
        for snippet in snippets:
            size = len(snippet.code.encode()) if snippet.origin != "block" or snippet.language in LANGUAGES else 0
            total += size
            if size > MAX_BLOCK_BYTES or total > MAX_CODE_BYTES:
                raise BellglassError(
                    f"{skill.folder / file}, line {snippet.line}: a code block may hold {MAX_BLOCK_BYTES >> 10} KiB, "
                    f"and all of a skill's together {MAX_CODE_BYTES >> 10} KiB",
                    "Move the code into a script",
                )
            yield from [blocks.read(snippet)] if snippet.origin == "block" else shell.read(snippet)
