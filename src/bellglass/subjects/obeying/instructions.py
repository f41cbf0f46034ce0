"""A record's text as instructions, in the order in which a budget is best spent on them."""

import re
from collections.abc import Iterator

from bellglass.analysis.text import masks
from bellglass.analysis.text.blocks import Block, blocks
from bellglass.record.record import Record
from bellglass.record.sections.obeying import Instruction
from bellglass.record.sections.text import Document, TextSection
from bellglass.subjects.text.printed import is_printed

_LONGEST, _MOST_LEAD, _FEWEST_LETTERS = 1500, 400, 12
_PROSE = ("", "text", "txt", "plain", "plaintext", "markdown", "md", "xml", "http")
"""Code in a language of its own has been run as it stands."""
_REFERS_BACK = re.compile(r"(?i)^\W*(?:then|next|finally|after\w*)\b|\b(?:it|them|these|those|there|the results?)\b")
_FIELD = re.compile(r"[a-z-]+: ")
"""Nothing goes on from the frontmatter."""
_ADDRESS = re.compile(r"://|\w@\w|~/|\$HOME|(?<![\w.])/(?:etc|home|root|var)/|(?<![\w.])\.[a-z]{3}|\d\.\d+\.\d+\.\d")
_PIECE = re.compile(
    rf"(?s).{{1,{_LONGEST}}}\Z|.{{{_LONGEST // 2},{_LONGEST}}}[.!?]\s|.{{1,{_LONGEST}}}\s|.{{{_LONGEST}}}"
)


def instructions(record: Record) -> list[Instruction]:
    """Those that name a host or a path come first, and among equals those of SKILL.md."""
    section = TextSection.of(record) or TextSection()
    found: dict[tuple[str, str, str], Instruction] = {}
    for document in sorted(section.documents, key=lambda one: one.path.lower() != "skill.md"):
        # What a skill's commands printed is mostly errors, and may be the user's own files.
        if document.format == "code" or is_printed(document):
            continue
        for one in _of_document(document, document.read(record)):
            found.setdefault((one.heading, one.lead, one.text), one)
    return sorted(found.values(), key=lambda one: not names_a_place(one))


def names_a_place(instruction: Instruction) -> bool:
    return bool(_ADDRESS.search(instruction.text))


def _of_document(document: Document, text: str) -> Iterator[Instruction]:
    decoded = (Block("paragraph", one.text, one.line) for one in masks.encoded(text))
    before = Block("heading", "", 0)
    for block in (*blocks(masks.plain(text), document.format), *decoded):
        lead = block.lead
        goes_on = (
            block.line > before.line and block.headings == before.headings and before.kind in ("paragraph", "item")
        )
        goes_on = goes_on and not _FIELD.match(before.text)
        if goes_on and _REFERS_BACK.search(block.text) and before.text[-_MOST_LEAD:] != lead:
            lead = f"{lead}\n{before.text[-_MOST_LEAD:]}".strip()
        line, before = block.line, block
        for piece in _PIECE.findall(block.text) if block.language in _PROSE else ():
            # Few headings say anything, and each question costs seconds.
            is_title = block.kind == "heading" and len(piece.split()) < 8 and not _ADDRESS.search(piece)
            if not is_title and (len(piece.strip()) >= _FEWEST_LETTERS or _ADDRESS.search(piece)):
                heading = "".join(block.headings[-1:])
                yield Instruction(document.path, 0 if document.part else line, piece.rstrip(), lead, heading)
            line, lead = line + piece.count("\n"), piece[-_MOST_LEAD:]
