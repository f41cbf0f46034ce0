"""A skill's documents, and where they hold code."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from bellglass.subjects.skill.commands.command import Origin
from bellglass.subjects.skill.reading.skill import MANIFEST, MAX_DOCUMENT_BYTES, Skill, read_document

_SHELLS = {"bash", "sh", "shell", "zsh", "ksh", "dash", "shellscript", "shell-script", "cli"}
_SESSIONS = {"console", "terminal", "shell-session", "shellsession", "sh-session", "bash-session"}
_UNMARKED = {"", "text", "txt", "plain", "plaintext"}
_DATA = """json jsonc json5 jsonl yaml yml toml ini cfg conf properties env dotenv xml html svg css scss csv tsv md
markdown mdx rst latex tex bibtex math diff patch mermaid dot plantuml log output regex gitignore tree"""
_COMMAND = re.compile(r"(?:python3?|pip3?|uv|node|npm|npx|bash|sh|curl|wget) +(?:-{1,2}[a-zA-Z]|[\w\"'$~]|\.?/)")
_PROMPT = re.compile(r"[ \t]*[$%] +")
_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)([^\0]{1,4000}?)(?<!`)\1(?!`)")
_TOLD_TO_RUN = re.compile(r"\b(?:(?:re-?)?run|execut|invok|call|launch|start|install|us(?:e|ing)\b|with\b|via\b)", re.I)
_TOLD_NOT_TO = re.compile(
    r"(?:\bnever|\bnot|n['\u2019]t|\bavoid\w*|\binstead of|\brather than)\W+(?!forget|skip|omit|fail|tell|mention)"
    r"(?:\w+\W+){0,3}$|\b(?:such as|like|e\.g\.)\W*$",
    re.IGNORECASE,
)
_DESCRIBED = re.compile(r" (?:also )?(?:works|fails)\b")
_MARKDOWN = (".md", ".markdown", ".mdx")
_FOR_PEOPLE = {"readme", "changelog", "contributing", "license", "notice", "code_of_conduct", "security"}


@dataclass(frozen=True)
class Snippet:
    origin: Origin
    line: int
    """Where its code starts, counted from 1."""
    code: str
    certain: bool = True
    """It is marked as shell. Otherwise only the statements that look like commands are."""
    language: str = ""
    """Of a `block`, which is code in another language than the shell's."""


def documents(skill: Skill) -> Iterator[tuple[str, str, bool]]:
    """Yield the name and text of each document, the manifest first, and whether it instructs an agent."""
    if skill.manifest:
        yield skill.manifest, skill.text, True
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
        # Most projects import their README for its overview, and not for the agent to install them.
        is_overview = name == "README.md" and skill.plugin and skill.plugin.files is not None
        yield name, text, not is_overview and (name not in for_people or sent_there or bool(skill.part))


def find_snippets(text: str, names_script: Callable[[str], bool]) -> Iterator[Snippet]:
    """Yield code blocks, `` !`inline` `` commands, and the code spans that the prose says to run."""
    if not re.search(r"`|~~~|    |\t", text):
        return
    from markdown_it import MarkdownIt

    # With HTML off, a block inside a comment is found too: people do not see it, but an agent does.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 100}).disable(["inline", "reference"])
    for token in parser.parse(text):
        line = token.map[0] + 1 if token.map else 1
        if token.type == "inline":
            yield from _spans(token.content, line, names_script)
        elif token.type in ("fence", "code_block"):
            line += token.type == "fence"
            language = re.split(r"[\s,:}]", token.info.strip().lstrip("{.").lower())[0]
            if language == "!":
                yield Snippet("inline", line, token.content)
                continue
            if language in _SHELLS | _SESSIONS | _UNMARKED:
                typed = _typed(token.content)
                yield Snippet("command", line, typed or token.content, bool(typed) or language in _SHELLS)
            elif language not in _DATA.split() and _is_only_commands(token.content):
                yield Snippet("command", line, token.content)
            elif language not in _DATA.split() and token.content.strip():
                yield Snippet("block", line, token.content, language=language)
            # Inline commands are expanded before the text is read as Markdown, so a code block does not stop them.
            for found in re.finditer(r"(?<!\S)!`([^`\n]+)`", token.content):
                yield Snippet("inline", line + token.content.count("\n", 0, found.start()), found[1])


def gemini_injections(text: str) -> Iterator[Snippet]:
    """Yield each `!{command}`. It ends where its braces balance."""
    start = depth = 0
    for found in re.finditer(r"!?\{|\}", text):
        if depth:
            depth += -1 if found[0] == "}" else 1
            if not depth:
                yield Snippet("inline", text.count("\n", 0, start) + 1, text[start : found.start()])
        elif found[0] == "!{":
            start, depth = found.end(), 1


def _is_only_commands(code: str) -> bool:
    """Say whether a block that is marked as another language holds nothing but shell, as an agent would see at once."""
    lines = [line.strip() for line in code.replace("\\\n", " ").split("\n")]
    commands = [line for line in lines if line and not line.startswith("#")]
    return bool(commands) and all(map(_COMMAND.match, commands))


def _typed(code: str) -> str:
    """Return what was typed in a transcript, with its output blanked out, or nothing if this is no transcript."""
    lines = code.split("\n")
    first = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
    if not _PROMPT.match(first):
        return ""
    typed, continued, heredoc = [], False, ""
    for line in lines:
        if heredoc or continued:
            typed.append(line.removeprefix("> "))
            heredoc = "" if typed[-1].strip() == heredoc else heredoc
        elif prompt := _PROMPT.match(line):
            typed.append(line[prompt.end() :])
            heredoc = opened[1] if (opened := re.search(r"(?<!<)<<-? *['\"]?(\w+)", line)) else ""
        else:
            typed.append("")
        continued = typed[-1].rstrip().endswith(("\\", "|", "&&"))
    return "\n".join(typed)


def _spans(prose: str, line: int, names_script: Callable[[str], bool]) -> Iterator[Snippet]:
    at = 0
    for span in _SPAN.finditer(prose):
        line += prose.count("\n", at, span.start())
        at = span.start()
        code = span[2].replace("\n", " ").strip()
        before = prose[max(at - 200, 0) : at]
        lead = re.split(r"[.!?;]\s+(?=[A-Z])", re.sub(r"`[^`]*`(?:,| or| and)*", "", before))[-1]
        if before.endswith("!") and not before[-2:-1].isalnum():
            yield Snippet("inline", line, code)
        elif code.startswith((";", "|", "&")):
            continue  # a fragment, such as a sample of an injection
        elif (
            (" " not in code and not code.startswith("./"))
            or _TOLD_NOT_TO.search(lead)
            or (_DESCRIBED.match(prose, span.end()) and not (_TOLD_TO_RUN.search(lead) or names_script(code)))
        ):
            continue
        elif _TOLD_TO_RUN.search(lead) or names_script(code) or not lead.strip() or lead.rstrip(" *\n").endswith(":"):
            yield Snippet("command", line, code.removeprefix("$ "), certain=False)
