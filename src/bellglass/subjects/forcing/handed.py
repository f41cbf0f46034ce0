"""Code that rewritten code hands to another interpreter. It is only known once it has been made, and is then forced.

A runtime appends five fields to `language.HANDED`, each ended by a NUL: the source, the line, the folder, a shell
command, and that command's input. A script, or text for JavaScript's `eval`, is reported as its interpreter's input.
"""

import posixpath
import re
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache

from bellglass.record.forcing import STAND_IN
from bellglass.subjects.forcing.language import LONGEST_TEXT, Rewritten, Source
from bellglass.subjects.forcing.rewriters import rewriter
from bellglass.subjects.forcing.shell.embedded import prelude

_FIELDS = 5
_MOST_REPORTS, _MOST_SOURCES = 2000, 64
_MOST_SECONDS = 10
_CONTEXT = 4
_INPUT = "bg_input"
_CANNOT_BE_FORCED = {"marshal": "it is Python bytecode", "pipe": "it is read from a pipe"} | {
    name: f"it is a script for {name}" for name in ("perl", "ruby", "php", "lua")
}
# A command with none of these has shown all that it does.
_MAY_HIDE = re.compile(
    r"&&|\|\||\(\s*\)|(?:^|[\n;&|({])[ \t]*(?:if|case|for|while|until|sleep|eval|exit|trap|function)\s"
    r"|\|\s*(?:\S{0,40}/)?(?:(?:ba|da|z)?sh|python[\d.]*|node)\s*(?:$|[\n;&)])"
)
_IS_CODE = re.compile(r"\b(?:import|require|function|fetch|exec|eval)\b|__import__|=>")
_PATH = re.compile(r"[\w./+-]+")
_QUOTED_PATH = re.compile(r"""(?<=["'])[\w./+-]+(?=["'])""")
_INCIDENTAL = re.compile(r"/tmp/[\w./-]+|(?<![\w.])\d+(?![\w.])")


class Handed:
    def __init__(self, sources: Sequence[Source], rewritten: Sequence[Rewritten], workdir: str) -> None:
        self._sources, self._rewritten, self._workdir = sources, rewritten, workdir
        self._seen: set[str] = set()

    def read(self, data: bytes, files: Collection[str]) -> Iterator[tuple[int, Source]]:
        """Yield each new piece of code, after the source that handed it over.

        `files` are the user's. Raises `ValueError` or `IndexError` for what no runtime writes.
        """
        fields = data.decode(errors="replace").split("\0")[:-1]
        reports = dict.fromkeys(zip(*(fields[at::_FIELDS] for at in range(_FIELDS)), strict=False))
        known = {source.text.strip() for source in self._sources}
        # A runtime cannot tell another language's rewritten file from a script that was just made.
        files_of_ours = (node.content for one in self._rewritten for node in one.files)
        ours = {content.decode(errors="replace").strip() for content in files_of_ours if isinstance(content, bytes)}
        deadline = time.thread_time() + _MOST_SECONDS
        for count, (number, line, folder, command, feed) in enumerate(reports):
            outer = self._sources[int(number)]
            here = Source(outer.path, "shell", command, max(int(line), 1))
            if count >= _MOST_REPORTS or len(self._seen) >= _MOST_SOURCES or time.thread_time() > deadline:
                yield int(number), replace(here, text="...", problem="too many texts are handed to interpreters")
                return
            for code in () if feed and feed.strip() in ours else _code_in(here, feed):
                if code.text.strip() in known or self._was_embedded(int(number), code):
                    continue
                code = self._apart(code, outer, folder, files)
                if (key := _INCIDENTAL.sub("", code.text) + code.problem) not in self._seen:
                    self._seen.add(key)
                    yield int(number), code

    def _was_embedded(self, number: int, code: Source) -> bool:
        """Say whether the shell's rewriter found it in the statement, though with stand-ins for its variables."""
        if self._sources[number].language != "shell":
            return False
        outer = self._rewritten[number]
        last = max((last for first, last in outer.statements if first == code.line), default=code.line)
        return any(one.language == code.language and code.line <= one.line <= last + 1 for one in outer.embedded)

    def _apart(self, code: Source, outer: Source, folder: str, files: Collection[str]) -> Source:
        """Forced by itself, `grep -q OLD a.txt && rm a.txt` must not get the file that a loop had put into it."""

        @cache
        def spare(before: str, word: str) -> str:
            is_users = word.strip("./") and posixpath.normpath(posixpath.join(folder, word)) in files
            # The subject may name the same file for another reason, so what precedes it must be spelt out too.
            return STAND_IN if is_users and before + word not in outer.text else word

        text = (_PATH if code.language == "shell" else _QUOTED_PATH).sub(
            lambda found: spare(code.text[max(found.start() - _CONTEXT, 0) : found.start()], found[0]), code.text
        )
        return replace(
            code, text=text, prelude=code.prelude + prelude(code.language, "", moved=folder != self._workdir)
        )


def _code_in(command: Source, feed: str, depth: int = 3) -> Iterator[Source]:
    if problem := _CANNOT_BE_FORCED.get(command.text):
        yield replace(command, text=f"({command.text})", problem=problem)
        return
    if len(command.text) > LONGEST_TEXT or len(feed) > LONGEST_TEXT:
        yield replace(command, text="(text)", problem="it is too long")
        return
    text = f"{command.text} <<< {_INPUT}" if feed else command.text
    read = rewriter("shell").rewrite(replace(command, text=text), 0)
    # `sh -c 'a && b'` has its branch in the inner text alone.
    is_wrapper = len(read.statements) == 1 and read.embedded
    is_plain = len(read.statements) == 1 and read.straight
    if not depth or (_MAY_HIDE.search(command.text) and not is_wrapper and not is_plain):
        yield command
        return
    for inner in read.embedded:
        inner = replace(inner, text=feed if inner.text == _INPUT else inner.text, line=command.line)
        if inner.problem:
            yield inner
        elif inner.language == "shell":
            yield from _code_in(inner, "", depth - 1)
        elif not (found := rewriter(inner.language).rewrite(inner, 0)).straight and found.statements:
            # A wrapper may take one of our sample files for the script that it is to run.
            yield from [inner] if not found.problem or _IS_CODE.search(inner.text) else []
