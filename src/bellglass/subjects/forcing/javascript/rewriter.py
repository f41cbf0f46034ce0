"""Rewrites JavaScript and TypeScript, and says how Node runs the result.

Node cannot fork, so the runtime explores in one process: after the ordinary path it calls each function, or the module,
once more for each statement or side that is still missed, and steers that call towards it.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.resources import files

import msgspec

from bellglass.record.forcing import FORCING, LOG, MARKS, STAND_IN, STATE
from bellglass.sandbox.protocol import Node
from bellglass.subjects.forcing.javascript import expressions, functions, modules, statements
from bellglass.subjects.forcing.javascript.parsing import parse
from bellglass.subjects.forcing.javascript.prefix import Prefix
from bellglass.subjects.forcing.javascript.writer import Writer, quote
from bellglass.subjects.forcing.language import HANDING, Pass, Rewritten, Setting, Source, Start, unparsed
from bellglass.subjects.forcing.trees import TOO_HARD, TooHardError

_FOLDER = f"{FORCING}/javascript"
_RULES = {**expressions.RULES, **statements.RULES, **functions.RULES, **modules.RULES}
_LISTS_VARIABLES = re.compile(r"(?:\(|\bin |\.\.\.)(?:process\.)?env\b(?![.\[])")
_MAY_END_OR_HIDE = re.compile(r"exit|child_process|exec|spawn|eval|Function|runIn")
_OPTION = re.compile(
    r"""[oO]ption\(\s{0,40}["'](?:-\w,? )?(?:--)?(\w[\w-]{0,40}+)(?:(?![oO]ption\().){0,300}?["'](https?://[^"'\s]{1,300})""",
    re.DOTALL,
)
_MOST_RETRIES = 4
_SECONDS = 15.0


def rewrite(source: Source, number: int) -> Rewritten:
    prefix = Prefix(source.text)
    try:
        data, root, left_out = parse(replace(source, text=prefix.masked(source.text)))
    except TooHardError:
        return unparsed(source, TOO_HARD)
    writer = Writer(source, data, _RULES, lost=left_out)
    code = prefix.made_unique(modules.module(writer, root))
    table: dict[str, object] = {
        "code": code,
        "prelude": source.prelude if FORCING in source.prelude else "",  # blocks share their names anyway
        "points": writer.points,
        "functions": writer.functions,
        "names": sorted(writer.names),
    }
    table["listsVariables"] = bool(_LISTS_VARIABLES.search(source.text))
    table["options"] = dict(_options(source.text))
    lost = sorted(set(writer.lost))
    branches = len(writer.functions) > 1 or any(point.kind != "statement" for point in writer.points)
    return Rewritten(
        (*writer.statements, *((line, line) for line in lost)),
        (Node(f"{_FOLDER}/{number}.json", content=prefix.unmasked(quote(table)).encode()),),
        straight=not (branches or lost or writer.embedded or _MAY_END_OR_HIDE.search(source.text)),
        problem=f"line {lost[0]} does not parse" if lost else "",
        embedded=tuple(replace(one, text=prefix.unmasked(one.text)) for one in writer.embedded),
    )


def _options(text: str) -> Iterator[tuple[str, str]]:
    """Yield each option of commander or yargs whose default is a URL, under the name that its action reads."""
    for name, url in _OPTION.findall(text):
        yield re.sub(r"-(\w)", lambda found: found[1].upper(), name), url


def runtime(setting: Setting) -> Iterable[Node]:
    for file in (files(__package__) / "runtime").iterdir():
        yield Node(f"{_FOLDER}/{file.name}", content=file.read_bytes())
    places = {
        source.place: number
        for number, source in enumerate(setting.sources)
        if source.place and source.language in ("javascript", "typescript") and setting.rewritten[number].files
    }
    shared = {"force": setting.force, "places": places, "LOG": LOG, "MARKS": MARKS, "STATE": STATE, "TEXT": STAND_IN}
    yield Node(f"{_FOLDER}/setting.json", content=msgspec.json.encode(shared | HANDING))


def passes(starts: Sequence[Start], setting: Setting) -> Iterator[Pass]:
    starts = [start for start in starts if setting.rewritten[start.source].files]
    if not starts:
        return
    groups = [[start] for start in starts] if setting.sources[starts[0].source].place else [starts]
    for group in groups:
        if any(setting.missed(start.source) for start in group):
            yield _pass(group, setting)
    # After a crash or a hang, the next pass goes on behind the path that caused it.
    for _ in range(_MOST_RETRIES):
        left = [start for start in groups[0] if setting.missed(start.source)]
        before = sum(setting.missed(start.source) for start in left)
        if not left or (not setting.force and len(groups[0]) == 1):
            return
        yield _pass(left, setting, resumes=True)
        if sum(setting.missed(start.source) for start in left) == before:
            return


def _pass(starts: Sequence[Start], setting: Setting, *, resumes: bool = False) -> Pass:
    first = starts[0]
    place = setting.sources[first.source].place
    is_node = first.interpreter and posixpath.basename(first.interpreter[0]) in ("node", "nodejs")
    argv = (*(first.interpreter if is_node else ("node",)), place, *first.arguments) if place else ("node", "-e", "0")
    earlier = {**setting.env, **first.env}.get("NODE_OPTIONS")
    plan = {"sources": [start.source for start in starts], "place": place, "resumes": resumes, "options": earlier}
    env = {
        "NODE_OPTIONS": f"{earlier or ''} --require {_FOLDER}/main.js".strip(),
        "BELLGLASS_PASS": quote(plan | {"seconds": _SECONDS - 3, "serves": first.serves}),
    }
    return Pass(starts, argv, env, _SECONDS * (2 if first.serves else 1))
