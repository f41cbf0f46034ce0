"""Rewriting for forced execution. Code that parsed must parse afterwards, unless the rewriter names a problem."""

import ast
import importlib
import json
import random
import sys
import warnings
from functools import cache

from bellglass.subjects.forcing.language import Setting, Source
from bellglass.subjects.forcing.rewriters import rewriter
from bellglass.subjects.snapshots.imports import leading_imports, statement
from bellglass.textfile import decode_text
from fuzz.inputs import examples, folder_of, literals, named, split
from fuzz.programs import program
from fuzz.syntax import javascript_error, python_error, shell_error

LANGUAGES = {"py": "python", "sh": "shell", "js": "javascript", "ts": "typescript", "tsx": "typescript"}


def seeds():
    python = [*examples("total.py"), *literals("subjects/forcing/test_python*.py")]
    shell = [*examples("*.sh"), *literals("subjects/forcing/test_shell*.py")]
    javascript = literals("subjects/forcing/test_javascript.py")
    chance = random.Random(0)
    for suffix, found in {"py": python, "sh": shell, "js": javascript}.items():
        yield from named(f"file {suffix}", found)
        yield from named(f"file {suffix}", (program(suffix, chance) for _ in range(60)))
        yield from named(f"block {suffix}", found[::5])
    yield from named("file ts", (one for one in javascript if b": " in one or b"enum" in one))
    yield from named("block tsx", (one for one in javascript if b"</" in one or b"/>" in one))


@cache
def python_runtime():
    """Import the part that rewrites, from the files that a sandbox gets. It patches nothing."""
    nodes = rewriter("python").runtime(Setting((), (), True, {}, lambda _: 0))
    files = {node.path.partition("/python/")[2]: node.content for node in nodes if not node.path.endswith(".pyc")}
    with folder_of(files) as folder:
        sys.path.append(str(folder))
        modules = [importlib.import_module(f"_bellglass.{name}") for name in ("instrument", "sites", "statements")]
        sys.path.remove(str(folder))
    return modules


def check_python(source, result):
    for name in leading_imports(source.text.encode(), {}).names:
        assert name.startswith("__future__") or not python_error(statement(name)) or python_error(source.text)
    if python_error(source.text):
        return
    instrument, sites, statements = python_runtime()
    with warnings.catch_warnings(action="ignore"):
        unit = sites.Unit(0, "a.py", tree := ast.parse(source.text))
    unit.numbers = {node: number for number, (*_, node) in enumerate(statements.statements(tree))}
    assert len(unit.numbers) == len(result.statements)
    for one in (instrument.Counter(unit), instrument.Instrumenter(unit, 0)):
        unit.sites = []
        try:
            error = python_error(ast.Module(one.block(tree.body, sites.Context(tree, 1 << 30)), []))
        except RecursionError:  # The runtime allows itself more, and then only counts.
            continue
        assert not error or "RecursionError" in error or "too many statically nested" in error, error
        assert {site.number for site in unit.sites} >= set(unit.numbers.values())


def check_shell(source, result):
    if not source.place:
        return list(rewriter("shell").runtime(Setting([source], [result], True, {}, lambda _: 1)))
    for code in (node.content for node in result.files if node.path == source.place):
        assert code.count(b"\n") == source.text.count("\n")
        error = shell_error(code)
        assert not error or "\0" in source.text or shell_error(source.text.encode()), error
    return None


def check_javascript(source, result):
    for node in result.files:
        error = javascript_error(f"with($$scope)return[{json.loads(node.content)['code']}]")
        assert not error or all(javascript_error(source.text, kind) for kind in ("module", "script")), error


CHECKS = {"python": check_python, "shell": check_shell, "javascript": check_javascript, "typescript": check_javascript}


def rewritten(source, depth=0):
    result = rewriter(source.language).rewrite(source, 0)
    end = source.line + source.text.count("\n")
    # A repair may close an excerpt on a line of its own.
    assert depth or all(source.line <= first <= last <= end + 1 for first, last in result.statements)
    if not result.problem and not depth:
        CHECKS[source.language](source, result)
    for inner in result.embedded if depth < 3 else ():
        assert depth or source.line <= inner.line <= end
        if not inner.problem:
            rewritten(inner, depth + 1)
    return result


def feed(data):
    name, content = split(data)
    kind, _, suffix = name.partition(" ")
    if suffix not in LANGUAGES:
        return None
    place, line = (f"/a.{suffix}", 1) if kind == "file" else ("", 7)
    return rewritten(Source(f"a.{suffix}", LANGUAGES[suffix], decode_text(content), line, place, dialect=suffix))
