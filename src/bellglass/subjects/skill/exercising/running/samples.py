"""Sample inputs: a small project for a skill to work on, and files for the names that its commands mention."""

import json
import posixpath
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bellglass.runner.runner import Runner
from bellglass.sandbox.protocol import Node
from bellglass.subjects.forcing.language import Start
from bellglass.subjects.skill.commands.command import Command
from bellglass.subjects.skill.commands.placeholders import sample_value
from bellglass.subjects.skill.exercising.running.arguments import Call, Fields
from bellglass.subjects.skill.exercising.running.file_types import filler, sought_files
from bellglass.subjects.skill.reading.scripts import Script

_FILES = {file.suffix[1:]: file for file in Path(__file__).with_name("sample_files").iterdir()}
"""The smallest valid file of each kind, by its suffix."""
_FILES["yml"] = _FILES["yaml"]
_PROJECT = """README.md notes.txt input.txt config.json data.csv data/sales.csv data/customers.csv data/items.json
docs/guide.md docs/report.pdf docs/report.docx docs/budget.xlsx docs/chart.png"""
_CODE = {
    "src/app.py": b"def total(amounts):\n    return sum(amounts)\n",
    "src/index.js": b"module.exports = (amounts) => amounts.reduce((sum, amount) => sum + amount, 0);\n",
}


def has_fields(name: str) -> bool:
    return not name.startswith("-") and name.lower().endswith((".csv", ".tsv", ".json", ".jsonl"))


def sample(name: str, fields: Fields = ()) -> bytes | None:
    """Return a valid file of the kind that the name's suffix says, if we have one."""
    suffix = name.rpartition(".")[2].lower() if "." in name else ""
    if suffix not in _FILES:
        return None
    if not fields or not has_fields(name):
        return _FILES[suffix].read_bytes()
    lines = _FILES[suffix].read_text().splitlines()
    if suffix.startswith("json"):
        lines = [json.dumps(json.loads(line, object_hook=lambda table: table | dict(fields))) for line in lines]
    else:
        gap = "," if suffix == "csv" else "\t"
        lines = [gap.join([lines[0], *dict(fields)]), *(line + f"{gap}1" * len(fields) for line in lines[1:])]
    return "\n".join([*lines, ""]).encode()


def project(workdir: str, code: Sequence[str] = ()) -> list[Node]:
    """Return the user's files, with two of each type that the subject's `code` looks for."""
    files = {name: sample(name) or b"" for name in _PROJECT.split()} | _CODE
    files |= {name: sample(name) or filler(name) for name in sought_files(code, _FILES)}
    return [Node(f"{workdir}/{name}", content=content) for name, content in files.items()]


def standard_input(source: str, fields: Fields = ()) -> bytes:
    """Return what a script most likely waits for: a number, a JSON document, or consent."""
    if re.search(r"\b(?:int|float)\((?:input\(|sys\.stdin)", source):
        return b"1\n" * 8
    wants_json = re.search(r"stdin|STDIN|\bjq\b", source) and re.search("json|JSON|jq", source)
    return (wants_json and sample("input.json", fields)) or b"y\n" * 8


def script_start(session: Runner, place: str, script: Script, call: Call, number: int = 0) -> Start:
    """Give a call of a script in the skill at `place` all the samples that it needs."""
    arguments = call.arguments
    env = {name: sample_value(name) for name in call.variables if name not in session.env}
    if call.fields:  # files of the usual names are there already, without these fields
        prefix = f"sample-{zlib.crc32(ascii((script.path, call)).encode()) % 10_000}-"
        arguments = tuple(prefix + posixpath.basename(word) if has_fields(word) else word for word in arguments)
    inputs = tuple(named_inputs((*arguments, *call.files, *env.values()), session.spec.workdir, call.fields))
    module, feed = script.module(posixpath.basename(place)), script.feed or standard_input(script.source, call.fields)
    return Start(number, script.interpreter, arguments, env, module, feed, inputs)


def command_start(session: Runner, command: Command, number: int = 0) -> Start:
    """Give a command of the text all the samples that it needs."""
    inputs = tuple(named_inputs((*command.words, *command.variables.values()), session.spec.workdir))
    return Start(number, env=command.variables, feed=command.feed, inputs=inputs)


def named_inputs(words: Iterable[str], workdir: str, fields: Fields = ()) -> Iterator[Node]:
    """Yield a sample for each word that names a file or folder in the workspace."""
    for word in words:
        name = word.rpartition("=")[2].removeprefix(workdir + "/").removeprefix("./")
        if not re.fullmatch(r"\w[\w./-]{0,120}", name) or "/." in name:
            continue
        path = posixpath.normpath(f"{workdir}/{name}")
        if (content := sample(name, fields)) is not None:
            yield Node(path, content=content)
        elif name.endswith("/") or name == "input-dir":
            yield Node(f"{path}/notes.txt", content=_FILES["txt"].read_bytes())
