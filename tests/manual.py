"""The manual's examples, as its pages show them.

A page's `sh`, `console` and `python` blocks run in order, in a new folder that holds `examples`. A command must exit
with 0, unless a comment after it ends in `exits with N`. In a `console` block, the lines after a `$` command must be
its whole standard output, where `...` stands for any text and white space may differ. A comment on the line before
a block changes that:

    <!-- saved as NAME -->          the block is written to that file, for the commands after it
    <!-- shows PATH -->             the block is a copy of that file, which a command on the page or a named test uses
    <!-- run by FILE::TEST -->      that test runs it, since it is slow or needs more set-up
    <!-- not run: WHY -->           it cannot run here. Its commands and options must still exist
"""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class Command(NamedTuple):
    line: str
    exit_code: int
    output: str | None

    def matches(self, printed):
        parts = (re.escape(" ".join(part.split())) for part in self.output.split("..."))
        return re.fullmatch(".*".join(parts), " ".join(printed.split())) is not None


class Block(NamedTuple):
    comment: str
    language: str
    text: str

    def marked(self, words):
        """Return the word after `words` in the comment, if it has them."""
        found = re.search(rf"{words} ([^\s,]+)", self.comment)
        return found and found[1]

    def commands(self):
        text = self.text.replace("\\\n", "")
        if self.language == "console":
            pairs = [part.split("\n", 1) for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
        else:
            pairs = [(line, None) for line in text.splitlines() if self.language == "sh"]
        for line, output in pairs:
            code = re.search(r"#.*exits with (\d)$", line)
            yield Command(line, int(code[1]) if code else 0, output)


def blocks(page):
    found = re.findall(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [Block(*parts) for parts in found]
