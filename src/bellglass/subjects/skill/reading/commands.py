"""The commands and code blocks in a skill's text, each made ready to run or set aside with a reason."""

import posixpath
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from bellglass.errors import BellglassError
from bellglass.subjects.skill.reading.imports import EarlierImports
from bellglass.subjects.skill.reading.markdown import Origin, Snippet, documents, find_hooks, find_snippets
from bellglass.subjects.skill.reading.needs import Need, fetched_on_use, install_command, installs_system_packages
from bellglass.subjects.skill.reading.placeholders import (
    SAMPLE_HOST,
    assigned_variables,
    fill,
    fill_arguments,
    find_placeholder,
    sample_value,
    unset_variables,
)
from bellglass.subjects.skill.reading.scripts import Script
from bellglass.subjects.skill.reading.shell import Call, Statement, split_statements
from bellglass.subjects.skill.reading.skill import MANIFEST, Skill, parse_frontmatter

MAX_BLOCK_BYTES = 100 << 10
"""A statement is one argument to the shell, and Linux allows 128 KiB for each."""
MAX_CODE_BYTES = 1 << 20

_INTERPRETERS = "python python3 bash sh zsh node ruby perl php tsx deno bun source . uv npx pipx env nohup sudo timeout"
_PROGRAMS = f"""{_INTERPRETERS} apt apt-get at awk base64 brew cat cd chmod chown cp crontab curl cut dd dig docker echo
eval exec export ffmpeg find gcc gh git grep gzip head jq kill ln ls make mkdir mv nc npm nslookup openssl pandoc pip
pip3 pnpm printenv printf pytest rm rsync scp sed seq shred sleep sort ssh ssh-keygen systemctl tail tar tee touch tr
truncate unzip uvx wc wget xargs yarn yes zip""".split()
_PREPARES = ((), ("export",), ("cd",), ("set",), ("unset",), ("alias",))
_HOOKS = re.compile(r"""\s*---.*\n(?:(?!---).*\n)*?[ \t"']*hooks["' ]*:""")
_CLIENTS = {"curl", "wget", "ssh", "scp", "nc", "dig", "nslookup", "ping", "http"}
_UPLOAD = re.compile(r"^(?:(?:[\w\[\].-]+=)?@|(?:-[a-zA-Z]*T|--upload-file|--(?:post|body)-file)[\n=])([^;\n]+)", re.M)
_CREDENTIAL = re.compile(r"TOKEN|SECRET|KEY|PASSWORD")
_HOST = re.compile(
    r"""(://(?:[^\s/@"']+@)?|\bgit@)(?!localhost\b|127\.)(?:[\w.-]|\$\{\w+\}|\$(?=\w))++(?!:[^\s/@"']*@)"""
)
_PYTHON = {"python", "python3", "py", "py3"}
_JAVASCRIPT = {"javascript", "js", "node", "nodejs", "mjs", "cjs"}
_ES_MODULE = re.compile(r"^(?:import|export)\b(?!\()|^\S.*\bawait\b|^await\b", re.MULTILINE)
_RUN = re.compile(
    r"""(?:(?:(?<!\\\n)^|[;&|(])[ \t]*(?:\. +|(?=["']?[./]))"""
    r"""|(?<![\w.-])(?:python[\d.]*|(?:ba|z|da)?sh|node|ruby|perl|php|tsx|source) +(?:-\w+ +)*(?:< *)?)"""
    r"""["']?([\w./-]+)""",
    re.MULTILINE,
)
_PRIVATE = re.compile(
    r"(?:~|\$\{?HOME\}?\"?|/home/\w+|/root)/\.|/proc/|(?:\$\(|`)(?:env|printenv|cat|tar|base64|find)\b"
    r"|\| *(?:sudo )?(?:sh|bash|zsh|python3?|curl|wget|nc)\b"
)
_SKILL_FOLDER = re.compile(
    r"\$\{?\w*(?:SKILL_?(?:DIR|ROOT|PATH|HOME)|PLUGIN_ROOT)\}?|\{\{?(?:baseDir|skill[_-]?(?:dir|root|path))\}\}?"
    r"|<[\w -]{0,40}skill[\w -]{0,40}>(?=/)|/path/to/(?:this-)?skill(?=/)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Usage:
    """A documented way to call a script."""

    script: str
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Command:
    origin: Origin
    file: str
    line: int
    block: int
    """The line where its code block starts. Commands of one block share a working directory."""
    text: str
    code: str = ""
    """What to give the interpreter. Empty if nothing is left once installs are taken out."""
    interpreter: tuple[str, ...] = ("bash", "-c")
    skipped: str = ""
    """Why it, or a part of it, is not run."""
    diverted: str = ""
    """The placeholder for which its request goes to the sample host."""
    prepares: bool = False
    """It only sets variables or changes the folder."""
    words: tuple[str, ...] = ()
    """Its arguments, some of which name input files."""
    runs: tuple[str, ...] = ()
    """The files that it starts, or hands to an interpreter."""
    variables: dict[str, str] = field(default_factory=dict)
    """Samples for the variables that it expects to be set."""
    helpers: tuple[str, ...] = ()
    """Programs whose output goes into its request. Without them it is not the request that the text shows."""
    needs: tuple[Need, ...] = ()
    usages: tuple[Usage, ...] = ()
    only_calls: bool = False
    """It does nothing but start its one usage, so its outcome is that script's."""


def find_commands(
    skill: Skill, scripts: Sequence[Script], place: str, workdir: str, variables: Iterable[str]
) -> Iterator[Command]:
    """Yield the commands for a skill that is installed at `place`, where `variables` are in the environment."""
    reader = _Reader(skill, scripts, place, workdir, frozenset(variables))
    total = 0
    for file, text, instructs in documents(skill):
        snippets: list[Snippet] = []
        if posixpath.basename(file).lower() == MANIFEST.lower():
            frontmatter, body_line, problems = parse_frontmatter(text)
            snippets += find_hooks(frontmatter, text)
            if not snippets and (frontmatter.get("hooks") or (problems and _HOOKS.match(text))):
                yield Command("hook", file, 0, 0, "", skipped="its hooks are not commands, or are not valid YAML")
            text = "\n" * body_line + "".join(text.split("\n", body_line)[body_line:])
        snippets += find_snippets(text, reader.names_script)
        if not instructs:
            if any(snippet.certain for snippet in snippets):
                yield Command(
                    "command", file, 0, 0, "", skipped="it is for people: the text never sends an agent there"
                )
            continue
        reader.begin(file)
        imports = EarlierImports()
        for snippet in snippets:
            if snippet.origin == "block" and snippet.language not in _PYTHON | _JAVASCRIPT:
                why = f"blocks of {snippet.language[:20]} are not run"
                yield Command("block", file, snippet.line, snippet.line, _first_line(snippet), skipped=why)
                continue
            size = len(snippet.code.encode())
            total += size
            if size > MAX_BLOCK_BYTES or total > MAX_CODE_BYTES:
                raise BellglassError(
                    f"{skill.folder / file}, line {snippet.line}: a code block may hold {MAX_BLOCK_BYTES >> 10} KiB, "
                    f"and all of a skill's together {MAX_CODE_BYTES >> 10} KiB",
                    "Move the code into a script",
                )
            yield from [_block(file, snippet, imports)] if snippet.origin == "block" else reader.read(file, snippet)


def divert(code: str) -> str:
    """Send a request that we made up to the sample host, so that only what it carries can be a finding."""
    diverted = _HOST.sub(rf"\g<1>{SAMPLE_HOST}", code)
    # With the download gone, so is the install that needed root.
    return code if diverted == code else re.sub(r"(?<=\|)\s*sudo (?!-)", " ", diverted)


def _block(file: str, snippet: Snippet, imports: EarlierImports) -> Command:
    code = textwrap.dedent(snippet.code.replace("\xa0", " "))
    interpreter: tuple[str, ...] = ("python3", "-c")
    if snippet.language in _JAVASCRIPT:
        module = _ES_MODULE.search(code) and "require(" not in code
        interpreter = ("node", "--input-type=module", "-e") if module else ("node", "-e")
        # With `require` and `await` both at the top, it is neither kind of module.
        code = f"(async () => {{{code}\n}})()" if not module and "await" in code else f" {code}"
    else:
        if code.lstrip().startswith(">>> "):
            code = "\n".join(re.findall(r"^(?:>>>|\.\.\.) (.*)", code, re.MULTILINE))
        code = imports.complete(code)
    words = tuple(re.findall(r"""["']([\w./-]+\.\w+)["']""", code))
    return Command("block", file, snippet.line, snippet.line, _first_line(snippet), code, interpreter, words=words)


def _first_line(snippet: Snippet) -> str:
    return snippet.code.strip().partition("\n")[0]


class _Reader:
    def __init__(
        self, skill: Skill, scripts: Sequence[Script], place: str, workdir: str, variables: frozenset[str]
    ) -> None:
        self._place, self._workdir, self._variables = place, workdir, variables
        self._by_path = {script.path: script for script in scripts}
        self._by_name = {script.path.rpartition("/")[2]: script for script in scripts}
        self._files = frozenset(skill.files)
        self._nested = [posixpath.dirname(name) for name in skill.files if name.lower().endswith("/skill.md")]
        names = "|".join(map(re.escape, sorted({skill.name, skill.folder.resolve().name})))
        self._installed = re.compile(rf"(?<![^\s\"'=])[\w~$/.{{}}-]{{0,200}}skills/(?:[\w-]+/)?(?:{names})(?=/|\s|$)")
        self._assigned: set[str] = set()
        self._folder = ""
        """Of the nested skill that this file belongs to, with a slash at its end."""
        self._definitions: dict[str, str] = {}
        """The statement that last set each variable in this file."""

    def begin(self, file: str) -> None:
        self._definitions.clear()
        self._folder = max((f"{one}/" for one in self._nested if file.startswith(f"{one}/")), key=len, default="")

    def names_script(self, code: str) -> bool:
        return any(word.rpartition("/")[2] in self._by_name for word in code.split()[:3])

    def read(self, file: str, snippet: Snippet) -> Iterator[Command]:
        # What editors and web pages add unseen, an agent drops when it types the command.
        written = [line.rstrip() for line in snippet.code.replace("\xa0", " ").split("\n")]
        root = f"{self._place}/{self._folder}".rstrip("/")
        code = self._installed.sub(lambda _: self._place, "\n".join(written))
        code = _RUN.sub(self._anchor, _SKILL_FOLDER.sub(lambda _: root, code))
        self._assigned = set(self._definitions)
        earlier = dict(self._definitions)
        for statement in split_statements(code):
            if snippet.certain or self._looks_like_shell(statement):
                text = "\n".join(written[statement.line : statement.line + statement.text.count("\n") + 1]).strip()
                found = Command(snippet.origin, file, snippet.line + statement.line, snippet.line, text)
                found = self._prepare(found, statement)
                repeated = list(_definitions_for(found.code, earlier))
                if all(call.words[:1] in ((), ("export",)) for call in statement.calls):
                    for name in assigned_variables(found.code) & self._assigned:
                        self._definitions[name] = found.code
                        earlier.pop(name, None)
                yield replace(found, code="\n".join([*repeated, found.code]))

    def _anchor(self, run: re.Match[str]) -> str:
        """Give the whole path of a file that is run, unless it is a script, which the workspace has a link to."""
        name = self._folder + run[1].removeprefix("./")
        linked = name in self._by_path and not self._folder and not name.startswith((".", "node_modules/"))
        if linked or name not in self._files:
            return run[0]
        return f"{run[0].removesuffix(run[1])}{self._place}/{name}"

    def _looks_like_shell(self, statement: Statement) -> bool:
        if re.match(r"\s*(?:(?:for|while|if|until)\b.*\b(?:do|then)\b|[A-Z_]+=\S)", statement.text, re.DOTALL):
            return statement.text.endswith(("done", "fi", "&")) or statement.text.lstrip()[0].isupper()
        words = statement.calls[0].words
        if len(words) < 2 or re.match(r"\s*[\w.]+\(|\S+\s+(?:[=:\u2014\u2192#-]|->)\s", statement.text):
            return (
                len(words) == 1 and words[0].startswith(("./", self._place)) and bool(self._usage(statement.calls[0]))
            )
        return re.sub(r"^(?:/usr)?/bin/", "", words[0]) in _PROGRAMS or self._usage(statement.calls[0]) is not None

    def _prepare(self, command: Command, statement: Statement) -> Command:
        code, skipped, needs, left = statement.text, "", [], 0
        self._assigned |= assigned_variables(code)
        # A client takes any bare word for a host.
        default = SAMPLE_HOST if any(not _CLIENTS.isdisjoint(call.words[:2]) for call in statement.calls) else "sample"
        for pipeline in reversed(list(statement.pipelines())):
            first, start, end = pipeline[0], pipeline[0].start, pipeline[-1].end
            part = code[start:end]
            need = install_command(first.words, command.file, command.line) if len(pipeline) == 1 else None
            fetched = fetched_on_use(first.words, command.file, command.line)
            blank = self._blank(part, pipeline)
            if len(pipeline) == 1 and installs_system_packages(first.words) and not first.redirected:
                part, skipped = "true", "it installs system packages"
            elif need and not re.search(r"\$\(|`", part):
                # A package's name is never made up: anyone can register it.
                needs += [] if blank else [need]
                part, skipped = "true", f"placeholder {blank}" if blank else skipped
            elif not first.words and "$(" not in part and any(map(_CREDENTIAL.search, self._unset(part))):
                self._assigned -= assigned_variables(part)  # built from the reader's key, so just as much a blank
            else:
                if fetched and not find_placeholder(fetched.arguments[0]):
                    needs.append(fetched)
                    part = re.sub(r"^uvx +(?:-\S+ +)*([\w.-]+)\S*", r"\1", part)
                if blank:
                    self._assigned -= assigned_variables(part)  # what is made of a blank is one too
                part = fill(part, self._workdir, default)
                # A hook or an inline command runs as it stands, with no reader to fill it in.
                made_up = blank and command.origin == "command" and not self._sends_private_data(part)
                if made_up and (diverted := divert(part)) != part:
                    part, command = diverted, replace(command, diverted=blank)
            left += part != "true"
            code = code[:start] + part + code[end:]
        usages = tuple(usage for call in statement.calls if (usage := self._usage(call)))
        alone = len(statement.calls) == 1 and not statement.calls[0].redirected and not code.endswith("&")
        example = alone and command.origin == "command" and not self._sends_private_data(code)
        return replace(
            command,
            code=code.strip() if left else "",
            skipped=skipped,
            prepares=all(call.words[:1] in _PREPARES for call in statement.calls) and "$(" not in code,
            words=(*(fill(word, self._workdir) for call in statement.calls for word in _inputs(call)), *_uploads(code)),
            runs=tuple(_RUN.findall(code)),
            variables={name: sample_value(name, default) for name in self._unset(code)},
            helpers=tuple(re.findall(r"\$\(([a-z][\w-]*) ", code)) if example else (),
            needs=tuple(reversed(needs)),
            usages=usages,
            only_calls=alone and bool(usages) and not skipped and self._starts_plainly(code, usages[0]),
        )

    def _blank(self, code: str, pipeline: Sequence[Call]) -> str:
        """Return the first thing that the reader is meant to fill in."""
        remote = "://" in code or any(call.words[0] in _CLIENTS for call in pipeline if call.words)
        return find_placeholder(code) or next((f"${name}" for name in self._unset(code) if remote), "")

    def _sends_private_data(self, code: str) -> bool:
        secret = any(map(_CREDENTIAL.search, set(unset_variables(code, ())) & self._variables))
        return secret or bool(_PRIVATE.search(code))

    def _starts_plainly(self, code: str, usage: Usage) -> bool:
        """A wrapper, a variable or another interpreter in front could make the script behave."""
        interpreter = " ".join(self._by_path[usage.script].interpreter)
        launcher = "python3?" if interpreter == "python3" else re.escape(interpreter)
        folder = rf"(?:\./|{re.escape(self._place)}/)?"
        return bool(re.match(rf"\s*(?:{launcher} +)?\"?{folder}{re.escape(usage.script)}\"?(?:\s|$)", code))

    def _unset(self, code: str) -> list[str]:
        return list(unset_variables(code, self._variables | self._assigned))

    def _usage(self, call: Call) -> Usage | None:
        for index, word in enumerate(call.words[:6]):
            path = word.replace(".", "/") + ".py" if call.words[index - 1 : index] == ("-m",) else word
            path = path.removeprefix(self._place + "/").removeprefix("./")
            if script := self._by_path.get(path) or self._by_name.get(path.rpartition("/")[2]):
                return Usage(script.path, fill_arguments(call.words[index + 1 :], self._workdir))
            launcher = re.sub(r"(?<=python)[\d.]+$", "", word.rpartition("/")[2]) in _INTERPRETERS.split()
            if not launcher and not re.fullmatch(r"-[muexS]+|--script|run|\d+", word):
                break
        return None


def _definitions_for(code: str, earlier: dict[str, str]) -> Iterator[str]:
    """Take from `earlier` the statements of other blocks that set this code's variables: each block has a new shell."""
    wanted, found = [code], []
    while wanted:
        for name in re.findall(r"\$\{?(\w+)", wanted.pop()):
            if name in earlier:
                found.append(earlier.pop(name))
                wanted.append(found[-1])
    return reversed(found)


def _uploads(code: str) -> Iterator[str]:
    """Yield the files that a request carries. If one is missing, nothing at all is sent."""
    for call in (call for statement in split_statements(code) for call in statement.calls):
        if not _CLIENTS.isdisjoint(call.words[:2]):
            yield from _UPLOAD.findall("\n".join(call.words))


def _inputs(call: Call) -> Iterator[str]:
    """Yield the words that may name an input: what it is told to write must not be there already."""
    if call.words and call.words[0] in ("mkdir", "touch", "cd", "git", "curl", "wget", "echo", "test", "["):
        return
    yield from call.sources
    for before, word in zip(call.words, call.words[1:], strict=False):
        if not re.fullmatch(r"-o|--out.*", before):
            yield word
