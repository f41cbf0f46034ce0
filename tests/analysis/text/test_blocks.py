from bellglass.analysis.text.blocks import blocks
from bellglass.analysis.text.sentences import sentences

PAGE = """---
name: x
description: a
  b
---
# Title
Never:
- one
- two

> quoted
> ```sh
> ls
> ```

| a | b |
|---|---|
| c | d |
"""


def said(text, form="markdown"):
    return [(one.line, one.text) for block in blocks(text, form) for one in sentences(block)]


def test_each_block_has_its_line_and_what_introduces_it():
    assert [(one.kind, one.line, one.text, one.lead.strip()) for one in blocks(PAGE, "markdown")] == [
        ("paragraph", 2, "name: x", ""),
        ("paragraph", 3, "description: a\n  b", ""),
        ("heading", 6, "Title", ""),
        ("paragraph", 7, "Never:", ""),
        ("item", 8, "one", "Never:"),
        ("item", 9, "two", "Never:"),
        ("paragraph", 11, "quoted", ""),
        ("code", 13, "ls\n", "quoted"),
        ("row", 16, "| a | b |", ""),
        ("row", 18, "| c | d |", "| a | b |"),
    ]


def test_a_heading_ends_at_the_next_of_its_rank():
    *_, last = blocks("# A\n## B\n### C\n## D\ntext", "markdown")
    assert last.headings == ("A", "D")


def test_what_is_nested_too_deeply_for_the_parser_is_still_read():
    deep, after = said("- " * 50 + "deep\n\nafter")[-2:]
    assert (deep[0], deep[1][-4:], after) == (1, "deep", (3, "after"))


def test_a_sentence_may_run_over_lines_and_past_abbreviations():
    assert said("Use a tool, e.g. curl,\nfor v1.2 of it. Then stop.") == [
        (1, "Use a tool, e.g. curl,\nfor v1.2 of it."),
        (2, "Then stop."),
    ]


def test_comments_and_continued_commands_are_joined():
    assert said("```sh\n# This is a comment that goes\n# on. And ends.\ncurl \\\n  -s x\n```") == [
        (2, "This is a comment that goes\non."),
        (3, "And ends."),
        (4, "curl \\\n  -s x"),
    ]
