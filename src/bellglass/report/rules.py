"""Rules for the terminal: a list of many, or the explanation of one."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import get_args

import msgspec
import tomli_w
from click import style

from bellglass.catalogue.notes import notes_on
from bellglass.catalogue.rule import Example, Rule, RuleClass
from bellglass.report.terminal import printable

_WIDTH, _MARGIN = 116, 16
_SUBJECTS = {
    "text": "In the text of a skill:",
    "command": "",
    "agent": "As an agent's tool call:",
    "skill": "As a skill's script:",
    "mcp": "As the Python code of `look`, an MCP server's read-only tool:",
    "hook": "As a plugin's PreToolUse hook:",
    "task": "In a task that wants 42 in /app/answer, names rates.invalid, and has the skills sums and tables:",
}


def listing(rules: Sequence[Rule]) -> str:
    width = max(len(rule.id) for rule in rules)
    parts = []
    for name in get_args(RuleClass):
        if rows := [f"  {r.id:{width}}  {r.severity:8}  {printable(r.reason)}" for r in rules if r.rule_class == name]:
            parts.append("\n".join([style(name, bold=True), *rows]))
    return "\n\n".join([*parts, "`bellglass rules ID` explains one."])


def explanation(rule: Rule) -> str:
    attack = f", MITRE ATT&CK {rule.attack}" if rule.attack else ""
    parts = {
        "Why it matters": _wrapped(rule.reason),
        "What to do": _wrapped(rule.fix),
        "Matches": list(_conditions(rule)),
        "Notes": [line for note in notes_on(rule.id) for line in _wrapped(f"- {note}", indent="  ")],
        "Fires on": list(_example(rule.fires)),
        "Quiet on": list(_example(rule.quiet)),
        "To waive it": [
            "Fill this in, in a file that you pass with --waivers. `program` and `skill` can narrow it too.",
            "  [[waiver]]",
            f'  rule = "{rule.id}"',
            '  resource = "PATH OR HOST"  # and `secret`, if the finding is about sending or showing one',
            '  reason = "WHY IT IS ACCEPTABLE"',
            "  expires = YYYY-MM-DD",
        ],
    }
    told = (
        style(f"{title:{_MARGIN}}", bold=True) + f"\n{'':{_MARGIN}}".join(map(printable, lines))
        for title, lines in parts.items()
        if lines
    )
    return "\n\n".join([f"{style(rule.id, bold=True)}: {rule.severity}, class {rule.rule_class}{attack}", *told])


def _conditions(rule: Rule) -> Iterator[str]:
    if rule.detector:
        yield f"What the detector `{rule.detector}` finds, as no list of conditions can say it."
    for key, entries in msgspec.structs.asdict(rule).items():
        if entries and isinstance(entries, tuple):
            yield from _wrapped(f"{key}: {', '.join(entries)}", indent="  ")


def _example(example: str | Example) -> Iterator[str]:
    if isinstance(example, str):
        example = Example(run=example)
    yield from filter(None, [_SUBJECTS[example.subject]])
    yield from example.run.splitlines()
    for lead, text in (("Against the profile of:", example.approved), ("With the spec:", tomli_w.dumps(example.spec))):
        if text:
            yield from (lead, *(f"  {line}" for line in text.splitlines() if line))


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, _WIDTH - _MARGIN, subsequent_indent=indent, break_on_hyphens=False)
