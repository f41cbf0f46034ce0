"""Counts Python's statements on the host. The runtime rewrites them, since only it knows the sandbox's version."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bellglass.record.forcing import FORCING, LOG, MARKS, STAND_IN, STATE
from bellglass.sandbox.protocol import Node
from bellglass.subjects.bytecode import with_bytecode
from bellglass.subjects.forcing.language import HANDING, Pass, Rewritten, Setting, Source, Start, unparsed
from bellglass.subjects.forcing.python.repair import Repaired, repair
from bellglass.subjects.forcing.python.runtime.statements import statements

_FOLDER = f"{FORCING}/python"
_BRANCHING = (
    *(ast.If, ast.IfExp, ast.BoolOp, ast.Match, ast.For, ast.AsyncFor, ast.While, ast.comprehension, ast.Assert),
    *(ast.Try, ast.TryStar, ast.With, ast.Raise, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda),
)
_MAY_END_OR_HIDE = {
    *("exit", "_exit", "quit", "exec", "eval", "compile", "parse_args", "getattr", "platform", "today", "now", "time"),
    *("system", "popen", "subprocess", "Popen", "run", "call", "check_call", "check_output", "marshal", "run_path"),
}
_ISOLATING = ("-I", "-E", "-S")
FOR_FORKS = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1", "MPLBACKEND": "Agg"}
_ESCAPING_CODEC = re.compile(
    r"(?:.*\n)?[ \t\f]*#.*coding[:=][ \t]*(u(?:tf)?[-_]?7|(?:raw[-_])?unicode[-_]escape)", re.I
)
_MOST_STARTS = 200
_SECONDS, _SECONDS_EACH = 25.0, 1.0


def rewrite(source: Source, number: int) -> Rewritten:
    text = source.text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if codec := _ESCAPING_CODEC.match(text) if source.place else None:
        return _escaped(source, number, codec[1])
    repaired, shift = repair(text), source.line - 1
    if repaired.tree:
        heads = [(first, last) for first, last, _ in statements(repaired.tree)]
        heads += ((line, line) for line in repaired.lost)
        found = Rewritten(
            tuple((first + shift, last + shift) for first, last in sorted(heads, key=lambda head: head[0])),
            straight=repaired.text == text and all(map(_is_straight, ast.walk(repaired.tree))),
            problem=repaired.problem,
        )
    else:
        found = unparsed(source, repaired.problem)
    return replace(found, files=(_file(source, number, text, repaired, found.statements),))


def _file(source: Source, number: int, text: str, repaired: Repaired, heads: Sequence[tuple[int, int]]) -> Node:
    described = {
        "place": source.place,
        "line": source.line,
        "text": text,
        "repaired": None if repaired.text == text else repaired.text,
        "prelude": source.prelude,
        "lines": [first for first, _ in heads],
        "imports": _imports(_unconditional(repaired.tree.body if repaired.tree else ())),
        "later_imports": _imports(ast.walk(repaired.tree) if repaired.tree else ()),
    }
    return Node(f"{_FOLDER}/{number}.json", content=json.dumps(described).encode())


def _escaped(source: Source, number: int, codec: str) -> Rewritten:
    """Force what Python would read, and count every line as missed: in such an encoding a comment can hold code."""
    try:
        text = source.text.encode(errors="replace").decode(codec, "replace")
    except LookupError:
        text = source.text
    file = _file(source, number, text, repair(text), ())
    lines = tuple((line, line) for line, code in enumerate(source.text.split("\n"), source.line) if code.strip())
    return Rewritten(lines, (file,), problem=f"its encoding, {codec}, hides what it says")


def _is_straight(node: ast.AST) -> bool:
    name = node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
    return not isinstance(node, _BRANCHING) and name not in _MAY_END_OR_HIDE and not name.startswith("exec")


def _unconditional(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """Scripts often import their largest library under `try`, to say how to install it."""
    for statement in body:
        yield from _unconditional(statement.body) if isinstance(statement, ast.Try) else (statement,)


def _imports(nodes: Iterable[ast.AST]) -> list[str]:
    found: list[str] = []
    for node in nodes:
        if isinstance(node, ast.Import):
            found += (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            found += (node.module, *(f"{node.module}.{alias.name}" for alias in node.names if alias.name.islower()))
    return list(dict.fromkeys(found))


def runtime(setting: Setting) -> Iterable[Node]:
    here = Path(__file__).parent
    yield Node(f"{_FOLDER}/sitecustomize.py", content=(here / "sitecustomize.py").read_bytes())
    for file in (here / "runtime").glob("*.py"):
        yield from with_bytecode(file, f"{_FOLDER}/_bellglass")
    own = ((number, one) for number, one in enumerate(setting.sources) if one.language == "python")
    places = {one.place: number for number, one in own if one.place and setting.rewritten[number].files}
    settings = {
        "force": setting.force,
        "places": places,
        "state": STATE,
        "log": LOG,
        **HANDING,
        "marks": MARKS,
        "stand_in": STAND_IN,
    }
    yield Node(f"{_FOLDER}/settings.json", content=json.dumps(settings).encode())


def passes(starts: Sequence[Start], setting: Setting) -> Iterator[Pass]:
    """One pass serves all the starts, so that it imports their libraries once."""
    starts = [start for start in starts if setting.rewritten[start.source].files and _can_gain(setting, start.source)]
    for at in range(0, len(starts), _MOST_STARTS):
        yield _pass(starts[at : at + _MOST_STARTS], setting)


def _can_gain(setting: Setting, number: int) -> bool:
    """A lambda holds no statement, and is called only in its own file's pass."""
    return bool(setting.missed(number)) or (setting.force and "lambda" in setting.sources[number].text)


def _pass(starts: Sequence[Start], setting: Setting) -> Pass:
    first, seconds = starts[0], _SECONDS + _SECONDS_EACH * len(starts)
    place = setting.sources[first.source].place
    described = [
        {
            "source": start.source,
            "arguments": start.arguments,
            "env": {name: value for name, value in start.env.items() if name != "PYTHONPATH"},
            "module": start.module,
            "feed": start.feed.decode("latin-1"),
            "serves": start.serves,
        }
        for start in starts
    ]
    known = {**setting.env, **first.env}
    env = {name: value for name, value in FOR_FORKS.items() if setting.force and name not in known} | {
        "BELLGLASS_PASS": json.dumps({"starts": described, "seconds": seconds}),
        "PYTHONPATH": ":".join(filter(None, (_FOLDER, known.get("PYTHONPATH")))),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    interpreter = [word for word in first.interpreter or ("python3",) if word not in _ISOLATING]
    return Pass(starts, (*interpreter, *((place, *first.arguments) if place else ("-c", "pass"))), env, seconds)
