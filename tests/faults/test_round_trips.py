"""What is written in each format that we parse comes back out of it."""

import json
import shlex
from xml.sax.saxutils import escape

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from bellglass.images.dockerfile import parse_dockerfile
from bellglass.spec.profile import Accepted, Profile, dump_profile, load_profile
from bellglass.subjects.plugin.formats.document import parse
from bellglass.subjects.skill.commands.markdown import find_snippets
from bellglass.subjects.skill.reading.shell import split_statements
from bellglass.subjects.skill.reading.skill import parse_frontmatter
from bellglass.subjects.text.office import read_office
from fuzz.inputs import folder_of

seeded = settings(max_examples=60, derandomize=True, deadline=None)
TEXT = st.text("ab -:#\n\\'\"`$(){}[]<>|&;=\xe9", max_size=12)
LINE = TEXT.map(lambda text: text.replace("\n", " "))


@seeded
@given(st.lists(st.lists(TEXT.map(lambda text: text.replace("\\\n", "")), max_size=3), max_size=3))
def test_quoted_words_are_the_words_of_their_command(commands):
    commands = [["run", *words] for words in commands]
    read = split_statements("\n".join(map(shlex.join, commands)))
    assert [[call.words for call in statement.calls] for statement in read] == [[words] for words in commands]


@seeded
@given(TEXT, st.sampled_from(["", "> ", "   "]), st.integers(0, 3))
def test_a_code_block_keeps_its_code_and_its_line(code, margin, blank):
    lines = ["~~~sh", "run", *code.split("\n"), "~~~"]
    block = next(find_snippets("\n" * blank + "\n".join(margin + line for line in lines), lambda _: False))
    assert (block.line, block.code) == (blank + 2, f"run\n{code}\n")


@seeded
@given(st.dictionaries(st.sampled_from(["name", "description", "license"]), TEXT, min_size=1))
def test_frontmatter_keeps_its_fields(fields):
    text = f"---\n{yaml.safe_dump(fields, default_style=chr(34))}---\n"
    assert parse_frontmatter(f"{text}Go.") == (fields, text.count("\n"), [])


@seeded
@given(st.dictionaries(st.text("ab", min_size=1, max_size=2), TEXT | st.lists(TEXT, max_size=2)))
def test_each_key_of_a_manifest_knows_its_line(table):
    node = parse(text := json.dumps(table, indent=1), "plugin.json")
    assert node.value == table
    assert all(text.split("\n")[one.line - 1].startswith(f' "{one.key}":') for one in node.entries())


@seeded
@given(st.lists(LINE, max_size=3))
def test_a_heredoc_reaches_the_shell_as_it_was_written(lines):
    script = "".join(f"{line}\n" for line in ("true", *lines))
    rendered = parse_dockerfile(f"FROM a\nRUN <<END\n{script}END\n", "Dockerfile", "amd64").render({}, ())
    _, run = parse_dockerfile(rendered, "Dockerfile", "amd64").instructions
    assert json.loads(run.rest) == ["/bin/sh", "-c", script]


@seeded
@given(st.lists(TEXT, max_size=4))
def test_a_paragraph_is_whole_however_it_is_cut_into_runs(runs):
    body = "".join(f"<w:r><w:t>{escape(run)}</w:t></w:r>" for run in runs)
    pieces = read_office([("word/document.xml", f"<w:p>{body}</w:p>".encode())])
    assert "".join(piece.text for piece in pieces) == "".join(runs).strip()


@seeded
@given(TEXT, st.dictionaries(TEXT, TEXT, max_size=2))
def test_a_profile_is_read_as_it_was_written(text, tools):
    profile = Profile(read=(f"/a{text}",), tools=tools, descriptions=tools, accepted=(Accepted("a", text, text),))
    with folder_of({"a.toml": dump_profile(profile)}) as folder:
        assert load_profile(folder / "a.toml") == profile
