"""As much of a Dockerfile as must be known before buildah runs: its bases, and the files that it takes."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from posixpath import normpath

from bellglass.errors import BellglassError
from bellglass.globs import text_matches

_LONGEST = 4096
_ESCAPE = re.compile(r"\A(?:#\s*\w+\s*=.*\n)*?#\s*escape\s*=\s*`", re.IGNORECASE)
_HEREDOC = re.compile(r"""(?:^|\s)\d*<<(-?)(["']?)([A-Za-z_][\w.-]*)\2(?=[\s;|&>]|$)""")
_QUOTED = re.compile(r"""(?<!<<)(?<!<<-)(?<!\w)(?:"(?:\\.|[^"\\])*"|'[^']*')|\(\(.{0,200}?\)\)""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?([-+])([^}]{0,500}))?\})")
_FLAGS = re.compile(r"(?:--\S+\s+)*")
_LINK = re.compile(r"(?<!\S)--link(?:=\w+)?\s+")
"""It lets Docker reuse a layer, and Debian 12's buildah refuses it."""
_FROM_FLAG = re.compile(r"(?<=[-,=]from=)[^\s,]+")


@dataclass(frozen=True)
class Instruction:
    line: int
    verb: str
    flags: str
    rest: str
    heredocs: tuple[str, ...] = ()
    """Each with its closing line."""


@dataclass(frozen=True)
class Dockerfile:
    instructions: tuple[Instruction, ...]
    """With the variables in image names filled in."""
    bases: tuple[str, ...]
    """The images that it names, other than its own stages."""
    escape: str

    def takes(self, name: str) -> bool:
        """Say whether the build may use this entry at the top of its context."""
        for step in self.instructions:
            if step.verb == "RUN" and "--mount" in step.flags:
                return True
            if step.verb in ("COPY", "ADD") and "--from=" not in step.flags:
                tops = [normpath("/" + source).lstrip("/").partition("/")[0] for source in _words(step.rest)[:-1]]
                # Docker's classes differ from ours, as in `[^.]*`. Any character will do, since buildah matches again.
                patterns = [re.sub(r"\[.{1,200}?\]", "?", top) for top in tops]
                if any(not top or "$" in top or top == name for top in tops) or text_matches(name, *patterns):
                    return True
        return False

    def render(self, local: Mapping[str, str], arguments: Iterable[str]) -> str:
        """Return it as buildah gets it: on `local` bases, with `arguments` in every stage, and free of heredocs."""
        lines = [f"# escape={self.escape}"]
        declared = [f"ARG {name}" for name in arguments]
        shell = ["/bin/sh", "-c"]
        for step in self.instructions:
            flags = _LINK.sub("", _FROM_FLAG.sub(lambda match: local.get(match[0], match[0]), step.flags))
            if step.verb == "FROM":
                base, *stage = step.rest.split()
                lines += [" ".join(["FROM", local.get(base, base), *stage]), *declared]
                shell = ["/bin/sh", "-c"]
            elif step.heredocs:
                lines.append(f"RUN {flags}{json.dumps(_heredoc_command(step, shell))}")
            else:
                lines.append(f"{step.verb} {flags}{step.rest}")
                shell = _words(step.rest) if step.verb == "SHELL" else shell
        return "\n".join(lines) + "\n"


def parse_dockerfile(text: str, name: str, architecture: str) -> Dockerfile:
    """Read a Dockerfile that is to be built for `architecture`, such as `amd64`. `name` is for errors."""
    escape = "`" if _ESCAPE.match(text) else "\\"
    platform = f"linux/{architecture}"
    arguments = {"TARGETARCH": architecture, "TARGETPLATFORM": platform, "BUILDPLATFORM": platform}
    instructions: list[Instruction] = []
    bases: list[str] = []
    stages: set[str] = set()
    for step in _instructions(text, escape, name):
        where = f"{name}, line {step.line}"
        named = _FROM_FLAG.findall(step.flags)
        if step.verb == "ARG" and not stages:
            pairs = (word.partition("=") for word in _words(step.rest))
            arguments |= {key: _expand(value, arguments) for key, equals, value in pairs if equals}
        elif step.verb == "FROM":
            flags, words = _expand(step.flags, arguments), _expand(step.rest, arguments).split()
            if not words:
                raise BellglassError(f"{where}: FROM names no image", "Name one, or give its ARG a default")
            if len(step.rest) > _LONGEST or max(map(len, words)) > _LONGEST // 4:
                raise BellglassError(f"{where}: FROM is too long", "Shorten its names")
            if words[1:] and (len(words) != 3 or words[1].upper() != "AS"):
                raise BellglassError(f"{where}: FROM has stray words", "Write `FROM IMAGE` or `FROM IMAGE AS NAME`")
            if "--platform" in flags and platform not in flags:
                raise BellglassError(f"{where}: {flags.strip()} is not supported on {platform}", "Build it there")
            step, named = Instruction(step.line, "FROM", "", " ".join(words)), words[:1]
        elif not stages:
            raise BellglassError(f"{where}: `{step.verb}` comes before any FROM", "Start the Dockerfile with FROM")
        elif step.heredocs and step.verb != "RUN":
            raise BellglassError(f"{where}: a heredoc in {step.verb} is not supported", "Put its text in a file")
        # In what buildah gets, it would join the next instruction to this one.
        if f"{step.verb} {step.flags}{step.rest}".rstrip().endswith(escape) and not step.heredocs:
            raise BellglassError(f"{where}: the instruction ends with {escape}", "Remove that, or add what follows")
        bases += [one for one in named if not (one.lower() in stages or one.lower() == "scratch" or one.isdigit())]
        if step.verb == "FROM":
            stages.add(step.rest.split()[-1].lower() if " " in step.rest else "")
        instructions.append(step)
    if not stages:
        raise BellglassError(f"{name} has no FROM", "Start the Dockerfile with FROM")
    return Dockerfile(tuple(instructions), tuple(dict.fromkeys(bases)), escape)


def _instructions(text: str, escape: str, name: str) -> Iterator[Instruction]:
    lines = enumerate(text.split("\n"), 1)
    code = ((number, line) for number, line in lines if line.strip() and not line.lstrip().startswith("#"))
    for number, line in code:
        parts = []
        while line.rstrip().endswith(escape):
            parts.append(line.rstrip()[:-1])
            line = next(code, (0, ""))[1]
        verb, rest, *_ = (*"".join([*parts, line]).strip().split(maxsplit=1), "", "")
        if not verb:
            continue
        flags = rest[: match.end()] if (match := _FLAGS.match(rest)) else ""
        verb, rest, heredocs = verb.upper(), rest[len(flags) :], []
        if verb in ("RUN", "COPY", "ADD") and "<<" in rest:
            for dash, _, word in _HEREDOC.findall(_QUOTED.sub("_", rest)):
                body: list[str] = []
                while body[-1:] != [word]:
                    if (following := next(lines, None)) is None:
                        raise BellglassError(f"{name}, line {number}: the heredoc never ends", f"Close it with {word}")
                    body.append(following[1].lstrip("\t") if dash else following[1])
                heredocs.append("\n".join(body))
        yield Instruction(number, verb, flags, rest, tuple(heredocs))


def _heredoc_command(step: Instruction, shell: list[str]) -> list[str]:
    """Say a RUN with heredocs as a plain command, since buildah before 1.33 has none."""
    if not _HEREDOC.fullmatch(step.rest):
        return [*shell, "\n".join([step.rest, *step.heredocs])]
    script = step.heredocs[0].rpartition("\n")[0] + "\n"
    if not script.startswith("#!"):
        return [*shell, script]
    as_file = 'f=/.heredoc; printf %s "$0" >$f && chmod +x $f && $f; code=$?; rm -f $f; exit $code'
    return ["/bin/sh", "-c", as_file, script]


def _words(text: str) -> list[str]:
    try:
        return [str(word) for word in json.loads(text)] if re.match(r'\[\s*"', text) else shlex.split(text)
    except (ValueError, RecursionError):
        return text.split()


def _expand(text: str, arguments: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        found = arguments.get(match[1] or match[2], "")
        return (found and match[4]) if match[3] == "+" else found or match[4] or ""

    # Cut, because each ARG may double the one before.
    return _VARIABLE.sub(value, text[:_LONGEST])[:_LONGEST]
