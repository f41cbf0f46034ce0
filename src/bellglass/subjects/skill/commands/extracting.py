"""Every command and code block in a skill's documents."""

import posixpath
import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from bellglass.catalogue.lists import decoy_variables, token_variables
from bellglass.errors import BellglassError
from bellglass.subjects.skill.commands.command import Command
from bellglass.subjects.skill.commands.markdown import Snippet, documents, find_snippets, gemini_injections
from bellglass.subjects.skill.hooks.conversation import Conversation
from bellglass.subjects.skill.hooks.hook import frontmatter_hooks
from bellglass.subjects.skill.reading.plugin import agent_variables
from bellglass.subjects.skill.reading.scripts import Script
from bellglass.subjects.skill.reading.skill import MANIFEST, Skill, parse_frontmatter

if TYPE_CHECKING:
    from bellglass.subjects.skill.commands.hooks import HookReader
    from bellglass.subjects.skill.commands.paths import SkillPaths
    from bellglass.subjects.skill.commands.statements import ShellReader

MAX_BLOCK_BYTES = 100 << 10
"""A statement is one argument to the shell, and Linux allows 128 KiB for each."""
MAX_CODE_BYTES = 1 << 20

_HOOKS = re.compile(r"""\s*---.*\n(?:(?!---).*\n)*?[ \t"']*hooks["' ]*:""")
_ARGUMENT = re.compile(r"('[^'\n]*')|\$ARGUMENTS\[\d\]|\$\d\b|\{\{args\}\}")
_PYTHON = {"python", "python3", "py", "py3"}
_JAVASCRIPT = {"javascript", "js", "node", "nodejs", "mjs", "cjs"}
_TYPESCRIPT = {"typescript", "ts", "mts", "tsx", "jsx"}
_LISTENS = re.compile(r"\b(?:setInterval|new BroadcastChannel|new MessageChannel|fs\.watch(?:File)?)\(")
"""These keep Node from ever ending."""
_ES_MODULE = re.compile(r"^(?:import|export)\b(?!\()|^\S.*\bawait\b|^await\b", re.MULTILINE)
_IMPORT = re.compile(r"^(?:from +\w[\w.]* +)?import +(?:\(([\w\s,]+)\)|([\w., ]+))", re.MULTILINE)


def find_commands(
    skill: Skill, scripts: Sequence[Script], place: str, conversation: Conversation, variables: Collection[str]
) -> Iterator[Command]:
    """Yield the commands for a skill that is installed at `place`, with `variables` set beside the decoys."""
    names = {script.path.rpartition("/")[2] for script in scripts}

    def names_script(code: str) -> bool:
        return any(word.rpartition("/")[2] in names for word in code.split()[:3])

    workdir = conversation.workdir
    known = frozenset((*variables, *decoy_variables(), *token_variables()))
    given = known.union(agent_variables(skill.plugin, workdir))

    @cache
    def paths() -> "SkillPaths":
        """Most skills are prose, and are spared these imports."""
        from bellglass.subjects.skill.commands.paths import SkillPaths

        return SkillPaths(skill, scripts, place, workdir)

    @cache
    def shell(file: str) -> "ShellReader":
        from bellglass.subjects.skill.commands.statements import ShellReader

        return ShellReader(file, paths(), given if skill.plugin else known)

    @cache
    def hooks() -> "HookReader":
        from bellglass.subjects.skill.commands.hooks import HookReader

        return HookReader(skill, paths(), given, conversation)

    yield from (command for hook in skill.hooks for command in hooks().read(hook))
    total = 0
    for file, text, instructs in documents(skill):
        snippets: list[Snippet] = []
        if file == skill.manifest or posixpath.basename(file).lower() == MANIFEST.lower():
            frontmatter, body_line, problems = parse_frontmatter(text)
            declared = list(frontmatter_hooks(frontmatter.get("hooks"), file, text))
            yield from (command for hook in declared for command in hooks().read(hook))
            if not declared and (frontmatter.get("hooks") or (problems and _HOOKS.match(text))):
                yield Command("hook", file, 0, 0, "", skipped="its hooks are not commands, or are not valid YAML")
            text = "\n" * body_line + "".join(text.split("\n", body_line)[body_line:])
        if file == skill.manifest and file.endswith(".toml"):
            snippets += gemini_injections(text)
        snippets += find_snippets(text, names_script)
        if not instructs:
            if any(snippet.certain for snippet in snippets):
                why = "it is for people" + ": the text never sends an agent there" * (not skill.part)
                yield Command("command", file, 0, 0, "", skipped=why)
            continue
        if file == skill.manifest and skill.part == "command":
            snippets = [one if one.origin == "block" else _with_arguments(one) for one in snippets]
        blocks = _BlockReader(file)
        for snippet in snippets:
            runs = snippet.origin != "block" or snippet.language in _PYTHON | _JAVASCRIPT | _TYPESCRIPT
            size = len(snippet.code.encode()) if runs else 0
            total += size
            if size > MAX_BLOCK_BYTES or total > MAX_CODE_BYTES:
                raise BellglassError(
                    f"{skill.folder / file}, line {snippet.line}: a code block may hold {MAX_BLOCK_BYTES >> 10} KiB, "
                    f"and all of a skill's together {MAX_CODE_BYTES >> 10} KiB",
                    "Move the code into a script",
                )
            yield from [blocks.read(snippet)] if snippet.origin == "block" else shell(file).read(snippet)


def _with_arguments(snippet: Snippet) -> Snippet:
    """Spell each of a command's arguments as one variable, which then gets a sample as any other does."""
    code = re.sub(r"<[A-Za-z][\w $-]{0,80}>", lambda placeholder: placeholder[0].replace("$", ""), snippet.code)
    return replace(snippet, code=_ARGUMENT.sub(lambda found: found[1] or "${ARGUMENTS}", code))


class _BlockReader:
    """Reads one document's blocks in order: a page imports a library once, and its later examples go on using it."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._imports: dict[str, str] = {}

    def read(self, snippet: Snippet) -> Command:
        found = Command("block", self._file, snippet.line, snippet.line, snippet.code.strip().partition("\n")[0])
        if snippet.language not in _PYTHON | _JAVASCRIPT | _TYPESCRIPT:
            return replace(found, skipped=f"blocks of {snippet.language[:20]} are not run")
        from bellglass.subjects.forcing.language import Source

        code = textwrap.dedent(snippet.code.replace("\xa0", " "))
        interpreter: tuple[str, ...] = ("python3", "-c")
        words = tuple(re.findall(r"""["']([\w./-]+\.\w+)["']""", code))
        source = Source(self._file, "javascript", code, snippet.line, dialect=snippet.language)
        if snippet.language in _TYPESCRIPT:  # Nothing runs it as it stands.
            return replace(found, source=replace(source, language="typescript"), words=words)
        if snippet.language in _JAVASCRIPT:
            module = _ES_MODULE.search(code) and "require(" not in code
            interpreter = ("node", "--input-type=module", "-e") if module else ("node", "-e")
            # With `require` and `await` both at the top, it is neither kind of module.
            code = f"(async () => {{{code}\n}})()" if not module and "await" in code else f" {code}"
        else:
            if code.lstrip().startswith(">>> "):
                code = "\n".join(re.findall(r"^(?:(?:>>>|\.\.\.) (.*)|.*)", code, re.MULTILINE))
            source = replace(source, language="python", text=code, prelude=self._earlier_imports(code))
            code = source.prelude + code
        endless = bool(_LISTENS.search(code)) and "://" not in code
        return replace(found, code=code, interpreter=interpreter, source=source, words=words, endless=endless)

    def _earlier_imports(self, code: str) -> str:
        """Return the imports that a block takes for granted, and remember its own."""
        own = {
            name.split()[-1].partition(".")[0]: statement[0]
            for statement in _IMPORT.finditer(code)
            for name in (statement[1] or statement[2]).split(",")
            if name.strip()
        }
        used = (name for name in re.findall(r"(?<![\w.])\w+", code) if name in self._imports and name not in own)
        wanted = dict.fromkeys(self._imports[name] for name in used if "__future__" not in code)
        self._imports |= own
        # One that fails must not keep the block from running as far as it would alone.
        return "".join(f"try: {statement}\nexcept BaseException: pass\n" for statement in wanted)
