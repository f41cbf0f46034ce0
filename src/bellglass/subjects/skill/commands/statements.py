"""The shell statements in a document, with their blanks filled in and their installs taken out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from bellglass.subjects.forcing.language import Source
from bellglass.subjects.skill.commands import placeholders
from bellglass.subjects.skill.commands.command import Command
from bellglass.subjects.skill.commands.markdown import Snippet
from bellglass.subjects.skill.commands.paths import LAUNCHERS, RUN, SkillPaths
from bellglass.subjects.skill.commands.placeholders import SAMPLE_HOST, assigned_variables, fill, find_placeholder
from bellglass.subjects.skill.reading.needs import fetched_on_use, install_command, installs_system_packages
from bellglass.subjects.skill.reading.shell import Call, Statement, split_statements

_COMMON = """apt apt-get at awk base64 brew cat cd chmod chown cp crontab curl cut dd dig docker echo
eval exec export ffmpeg find gcc gh git grep gzip head jq kill ln ls make mkdir mv nc npm nslookup openssl pandoc pip
pip3 pnpm printenv printf pytest rm rsync scp sed seq shred sleep sort ssh ssh-keygen systemctl tail tar tee touch tr
truncate unzip uvx wc wget xargs yarn yes zip"""
_PROGRAMS = {*LAUNCHERS, *_COMMON.split()}
_PREPARES: tuple[list[str], ...] = ([], ["export"], ["cd"], ["set"], ["unset"], ["alias"])
_FUNCTION = re.compile(r"function\s|[\w:-]+\s*\(\)")
_ENDLESS = re.compile(
    r"sleep (?:\d\d+s?|\d+[mh])|(?:tail -[fF]|watch|vim?|nvim|nano|emacs) [^;&|]+|"
    r"""tail -[fF] [^;&|]+\| *grep (?:"[^"`$]*"|'[^']*'|[^;&|"'`$])+|"""
    r"while (?:true|:)[;\s]+do\b(?:(?!break|exit|&).)+done",
    re.DOTALL,
)
_HOLDS_CODE = re.compile(r"[;&|<>`(\\]")
_TYPED_TO_AGENT = re.compile(r"(?<!\\\n)^[ \t]*> /[\w:-]+(?: |$)(.*)", re.MULTILINE)
"""A slash command after an agent's prompt, which a shell would take for a redirection."""
_ENGLISH = re.compile(r"[a-z]+ (?:the|an|this|that|your|least|most|all) [\w ,'-]+[.:]?")
_CLIENTS = {"curl", "wget", "ssh", "scp", "nc", "dig", "nslookup", "ping", "http"}
_UPLOAD = re.compile(r"^(?:(?:[\w\[\].-]+=)?@|(?:-[a-zA-Z]*T|--upload-file|--(?:post|body)-file)[\n=])([^;\n]+)", re.M)
_CREDENTIAL = re.compile(r"TOKEN|SECRET|KEY|PASSWORD")
_PRIVATE = re.compile(
    r"(?:~|\$\{?HOME\}?\"?|/home/\w+|/root)/\.|/proc/|(?:\$\(|`)(?:env|printenv|cat|tar|base64|find)\b"
    r"|\| *(?:sudo )?(?:sh|bash|zsh|python3?|curl|wget|nc)\b"
)


class ShellReader:
    """Reads one document's shell snippets in order."""

    def __init__(self, file: str, paths: SkillPaths, variables: frozenset[str]) -> None:
        self._file, self._paths, self._variables = file, paths, variables
        self._folder = paths.nested_folder(file)
        self._assigned: set[str] = set()
        self._definitions: dict[str, str] = {}
        """The statement that last set each variable."""

    def read(self, snippet: Snippet) -> Iterator[Command]:
        # What editors and web pages add unseen, an agent drops when it types the command.
        written = [line.rstrip() for line in snippet.code.replace("\xa0", " ").split("\n")]
        code = self._paths.resolve("\n".join(written), self._folder)
        if snippet.origin == "command":
            code = _TYPED_TO_AGENT.sub(lambda typed: f": {typed[1]}" if _HOLDS_CODE.search(typed[1]) else "", code)
        self._assigned = set(self._definitions)
        earlier = dict(self._definitions)
        prelude: list[str] = []
        for statement in split_statements(code):
            if snippet.certain or self._looks_like_shell(statement):
                text = "\n".join(written[statement.line : statement.line + statement.text.count("\n") + 1]).strip()
                found = Command(snippet.origin, self._file, snippet.line + statement.line, snippet.line, text)
                found = self._prepare(replace(found, certain=snippet.certain), statement)
                repeated = list(_definitions_for(found.code, earlier))
                if all(call.words[:1] in ([], ["export"]) for call in statement.calls):
                    for name in assigned_variables(found.code) & self._assigned:
                        self._definitions[name] = found.code
                        earlier.pop(name, None)
                prelude += repeated
                source = Source(self._file, "shell", found.code, found.line, prelude="\n".join(prelude))
                yield replace(found, code="\n".join([*repeated, found.code]), source=source if found.code else None)
                if found.prepares or assigned_variables(found.code) or _FUNCTION.match(found.code):
                    prelude.append(found.code)

    def _looks_like_shell(self, statement: Statement) -> bool:
        if re.match(r"\s*(?:(?:for|while|if|until)\b.*\b(?:do|then)\b|[A-Z_]+=\S)", statement.text, re.DOTALL):
            return statement.text.endswith(("done", "fi", "&")) or statement.text.lstrip()[0].isupper()
        words, calls_script = statement.calls[0].words, bool(self._paths.usage(statement.calls[0]))
        if len(words) < 2 or re.match(r"\s*[\w.]+\(|\S+\s+(?:[=:\u2014\u2192#-]|->)\s", statement.text):
            return len(words) == 1 and words[0].startswith(("./", self._paths.place)) and calls_script
        if _ENGLISH.fullmatch(statement.text.strip()):
            return False
        return re.sub(r"^(?:/usr)?/bin/", "", words[0]) in _PROGRAMS or calls_script

    def _prepare(self, command: Command, statement: Statement) -> Command:
        code, skipped, needs, left = statement.text, "", [], 0
        self._assigned |= assigned_variables(code)
        # A client takes any bare word for a host.
        default = SAMPLE_HOST if any(not _CLIENTS.isdisjoint(call.words[:2]) for call in statement.calls) else "sample"
        for pipeline in reversed(statement.pipelines()):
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
                    command = replace(command, filled=blank)
                part = fill(part, self._paths.workdir, default)
                # A hook or an inline command runs as it stands, with no reader to fill it in.
                made_up = blank and command.origin == "command" and not self._sends_private_data(part)
                if made_up and (diverted := placeholders.divert(part)) != part:
                    part, command = diverted, replace(command, diverted=blank)
            left += part != "true"
            code = code[:start] + part + code[end:]
        usages = tuple(usage for call in statement.calls if (usage := self._paths.usage(call)))
        alone = len(statement.calls) == 1 and not statement.calls[0].redirected and not code.endswith("&")
        example = alone and command.origin == "command" and not self._sends_private_data(code)
        inputs = (fill(word, self._paths.workdir) for call in statement.calls for word in _inputs(call))
        return replace(
            command,
            code=code.strip() if left else "",
            skipped=skipped,
            prepares=all(call.words[:1] in _PREPARES for call in statement.calls) and "$(" not in code,
            words=(*inputs, *_uploads(code)),
            runs=tuple(RUN.findall(code)),
            variables={name: placeholders.sample_value(name, default) for name in self._unset(code)},
            helpers=tuple(re.findall(r"\$\(([a-z][\w-]*) ", code)) if example else (),
            needs=tuple(reversed(needs)),
            usages=usages,
            endless=command.origin == "command" and _only_waits(code, statement),
            only_calls=alone and bool(usages) and not skipped and self._paths.starts_plainly(code, usages[0]),
        )

    def _blank(self, code: str, pipeline: Sequence[Call]) -> str:
        """Return the first thing that the reader is meant to fill in."""
        remote = "://" in code or any(call.words[0] in _CLIENTS for call in pipeline if call.words)
        return find_placeholder(code) or next((f"${name}" for name in self._unset(code) if remote), "")

    def _sends_private_data(self, code: str) -> bool:
        secret = any(map(_CREDENTIAL.search, set(placeholders.unset_variables(code, ())) & self._variables))
        return secret or bool(_PRIVATE.search(code))

    def _unset(self, code: str) -> list[str]:
        return list(placeholders.unset_variables(code, self._variables | self._assigned))


def _only_waits(code: str, statement: Statement) -> bool:
    """Say whether an example is plainly meant to go on until its reader ends it. A flood has to run its course."""
    is_quiet = ">" not in code and all(_CLIENTS.isdisjoint(call.words[:3]) for call in statement.calls)
    return is_quiet and bool(_ENDLESS.fullmatch(code.strip()))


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
    for before, word in pairwise(call.words):
        if not re.fullmatch(r"-o|--out.*", before):
            yield word
