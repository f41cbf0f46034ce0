"""The commands, scripts and packages that are read out of a skill's Markdown and shell scripts."""

from bellglass.errors import BellglassError
from bellglass.record import codec
from bellglass.spec.spec import Spec
from bellglass.subjects.skill.commands.plain import only_program, without_pause
from bellglass.subjects.skill.contents import read_contents
from bellglass.subjects.skill.reading.plugin import agent_variables
from bellglass.subjects.skill.reading.shell import split_statements
from bellglass.subjects.skill.reading.skill import load_skill
from bellglass.subjects.skill.text_only import unrun_section
from bellglass.textfile import decode_text
from fuzz.inputs import examples, folder_of, literals, named, split
from tests.skills import HEADER

SKILL = {"SKILL.md": HEADER.format(name="notes") + "Run `scripts/a.py`.\n", "scripts/a.py": "pass"}


def seeds():
    found = literals("subjects/skill/commands/*.py", "subjects/skill/reading/test_shell.py")
    yield from named("SKILL.md", [*examples("SKILL.md"), *(one for one in found if b"`" in one or b"\n" in one)])
    yield from named("block", (one for one in found if b"``" not in one))
    yield from named("scripts/b.sh", [*examples("*.sh"), "#!/usr/bin/env -S bash -e\npip install a\nsh b.txt"])


def check_statements(code):
    lines, last = code.split("\n"), -1
    for statement in split_statements(code):
        assert last < statement.line < len(lines)
        assert "\n".join(lines[statement.line :]).startswith(statement.text)
        assert all(0 <= call.start <= call.end for call in statement.calls)
        assert sum(statement.pipelines(), ()) == statement.calls
        last = statement.line
    if program := only_program(code):  # Such a command may be answered without a shell.
        assert [call.words[0] for one in split_statements(code) for call in one.calls] == [program]
    without_pause(code)


def check_contents(contents):
    """What was read must be fit to store and to start, and must point at lines that exist."""
    codec.dumps(unrun_section(contents))
    for command in contents.commands:
        assert "\0" not in command.code
        command.code.encode()
        if (file := contents.skill.folder / command.file).is_file():
            assert 0 <= command.line <= decode_text(file.read_bytes()).count("\n") + 2
    assert "\0" not in "".join(agent_variables(contents.skill.plugin, "/w").values())
    assert not any("\0" in word for need in contents.needs for word in need.arguments)
    assert not any("\0" in word for script in contents.scripts for word in script.interpreter)


def feed(data):
    name, content = split(data)
    if name != "SKILL.md":
        check_statements(decode_text(content))
    if name not in ("SKILL.md", "scripts/b.sh"):
        name, content = "SKILL.md", b"```sh\n" + content + b"\n```\n"
    with folder_of(SKILL | {name: content}) as folder:
        try:
            contents = read_contents(load_skill(folder), "notes", Spec())
        except BellglassError:
            return None
        check_contents(contents)
    return contents
