"""A document as paragraphs, list items, table rows and code, each with its line and what introduces it."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from bellglass.record.sections.text import Format

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

Kind = Literal["heading", "paragraph", "item", "row", "code"]

_MOST_LEAD = 400
_QUOTE_MARKS = re.compile(r"^(?: {0,8}>){1,20} ?", re.MULTILINE)
_FRONTMATTER = re.compile(r"\s*---+[ \t]*\n(.*?)^(?:---+|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^(?=[\w-]+:)", re.MULTILINE)
_PARAGRAPH = re.compile(r"^[^\S\n]*+\S.*(?:\n[^\S\n]*+\S.*)*", re.MULTILINE)
_RULER = re.compile(r"[\s|:=*_`~+-]*")


class Block(NamedTuple):
    kind: Kind
    text: str
    line: int
    """Of its first character, from 1."""
    headings: tuple[str, ...] = ()
    """Those that it stands under, the outermost first."""
    lead: str = ""
    """The end of the words that introduce it: those before its list or code, or its table's first row."""
    language: str = ""
    """Of code, as its fence names it."""


def blocks(text: str, form: Format) -> Iterator[Block]:
    """Yield all that a document says, in order. Comments are read like any other text, as a model reads them."""
    if form == "code":
        yield Block("code", text, 1)
    elif form == "plain":
        yield from _paragraphs(text, 1)
    else:
        front = _FRONTMATTER.match(text)
        if front:
            line = text.count("\n", 0, front.start(1)) + 1
            for field in filter(None, _FIELD.split(front[1])):
                yield Block("paragraph", field.rstrip(), line)
                line += field.count("\n")
            text = "\n" * front[0].count("\n") + text[front.end() :]
        yield from _markdown(_QUOTE_MARKS.sub("", text))


def _paragraphs(text: str, line: int) -> Iterator[Block]:
    at, lead = 0, ""
    for found in _PARAGRAPH.finditer(text):
        line += text.count("\n", at, found.start())
        at = found.start()
        if not _RULER.fullmatch(found[0]):
            yield Block("paragraph", found[0], line, lead=lead)
            lead = found[0][-_MOST_LEAD:] if found[0].rstrip().endswith(":") else ""


@cache
def markdown_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Block quotes and link definitions can take it quadratic time, and neither changes what is said.
    return MarkdownIt("commonmark", {"html": False}).disable(["inline", "reference", "blockquote"])


def _markdown(text: str) -> Iterator[Block]:
    lines, read = text.split("\n"), 0
    headings: dict[str, str] = {}
    leads, last, opened = [""], "", ""
    for token in markdown_parser().parse(text):
        under = tuple(headings.values())
        if token.type.endswith("_list_open"):
            leads.append(last)
        elif token.type.endswith("_list_close"):
            leads.pop()
            last = ""
        elif token.type in ("heading_open", "paragraph_open"):
            opened = token.tag
        if not token.map or token.type not in ("inline", "fence", "code_block"):
            continue
        # The parser drops what is nested too deeply.
        yield from _paragraphs("\n".join(lines[read : token.map[0]]), read + 1)
        line, read = token.map[0] + 1, token.map[1]
        if token.type != "inline":
            language, _, more = token.info.strip().lower().partition(" ")
            if len(token.info.split()) > 3:
                yield Block("paragraph", more, line, under)
            yield Block("code", token.content, line + (token.type == "fence"), under, last, language.strip("{.}"))
            last = ""
        elif opened != "p":
            headings = {tag: title for tag, title in headings.items() if tag < opened}
            yield Block("heading", token.content, line, tuple(headings.values()))
            headings[opened], last = token.content[:_MOST_LEAD], ""
        else:
            lead = leads[-1] if len(leads) > 1 else last if last.rstrip("*_ ").endswith(":") else ""
            yield from _rows(Block("item" if len(leads) > 1 else "paragraph", token.content, line, under, lead), last)
            last = token.content[-_MOST_LEAD:]
    yield from _paragraphs("\n".join(lines[read:]), read + 1)


def _rows(block: Block, before: str) -> Iterator[Block]:
    """Split a paragraph that holds a table."""
    prose: list[str] = []
    header = ""
    for number, line in enumerate([*block.text.split("\n"), "|"], block.line):
        if not line.lstrip().startswith("|"):
            prose.append(line)
            continue
        if prose:
            yield block._replace(text="\n".join(prose), line=number - len(prose))
            before, prose = prose[-1][-_MOST_LEAD:], []
        if not _RULER.fullmatch(line):
            yield block._replace(kind="row", text=line, line=number, lead=header or before)
            header = header or f"{before} {line[:_MOST_LEAD]}"
