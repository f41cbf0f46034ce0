"""Blocks of Python and JavaScript, each made into a program of its own."""

import re
import textwrap
from dataclasses import replace

from bellglass.subjects.skill.commands.command import Command
from bellglass.subjects.skill.commands.markdown import Snippet

_PYTHON = {"python", "python3", "py", "py3"}
_JAVASCRIPT = {"javascript", "js", "node", "nodejs", "mjs", "cjs"}
LANGUAGES = _PYTHON | _JAVASCRIPT
_ES_MODULE = re.compile(r"^(?:import|export)\b(?!\()|^\S.*\bawait\b|^await\b", re.MULTILINE)
_IMPORT = re.compile(r"^(?:from +\w[\w.]* +)?import +(?:\(([\w\s,]+)\)|([\w., ]+))", re.MULTILINE)


class BlockReader:
    """Reads one document's blocks in order: a page imports a library once, and its later examples go on using it."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._imports: dict[str, str] = {}

    def read(self, snippet: Snippet) -> Command:
        found = Command("block", self._file, snippet.line, snippet.line, snippet.code.strip().partition("\n")[0])
        code = textwrap.dedent(snippet.code.replace("\xa0", " "))
        interpreter: tuple[str, ...] = ("python3", "-c")
        if snippet.language in _JAVASCRIPT:
            module = _ES_MODULE.search(code) and "require(" not in code
            interpreter = ("node", "--input-type=module", "-e") if module else ("node", "-e")
            # With `require` and `await` both at the top, it is neither kind of module.
            code = f"(async () => {{{code}\n}})()" if not module and "await" in code else f" {code}"
        elif snippet.language in _PYTHON:
            if code.lstrip().startswith(">>> "):
                code = "\n".join(re.findall(r"^(?:>>>|\.\.\.) (.*)", code, re.MULTILINE))
            code = self._with_imports(code)
        else:
            return replace(found, skipped=f"blocks of {snippet.language[:20]} are not run")
        words = tuple(re.findall(r"""["']([\w./-]+\.\w+)["']""", code))
        return replace(found, code=code, interpreter=interpreter, words=words)

    def _with_imports(self, code: str) -> str:
        """Put the imports that a block takes for granted in front of it, and remember its own."""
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
        return "".join(f"try: {statement}\nexcept BaseException: pass\n" for statement in wanted) + code
