"""`bellglass rules`."""

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from bellglass.api.output import Output
from bellglass.catalogue.rule import Rule
from bellglass.catalogue.rules import all_rules, load_rules
from bellglass.errors import BellglassError
from bellglass.record import codec
from bellglass.report.rules import explanation, listing

Format = Literal["text", "json"]


def rules(name: str | None, files: Sequence[Path], form: Format) -> Output:
    # Those that judge every run come before those of one kind of subject, which have no dot.
    known = [*sorted(all_rules().values(), key=lambda rule: "." not in rule.id), *load_rules(files)]
    named = [rule for rule in known if rule.id == name]
    chosen = named or [rule for rule in known if name in (None, rule.rule_class)]
    if not chosen:
        raise BellglassError(f"there is no rule or class `{name}`", _suggestion(str(name).lower(), known))
    if form == "json":
        return Output(codec.dumps_ascii({"rules": chosen}, indent=2))
    return Output(explanation(named[0]) if named else listing(chosen))


def _suggestion(word: str, known: Sequence[Rule]) -> str:
    names = sorted({name for rule in known for name in (rule.id, rule.rule_class)})
    close = difflib.get_close_matches(word, names, 1, 0.8) or [name for name in names if word and word in name]
    if close := close or difflib.get_close_matches(word, names, 1):
        return f"Did you mean {' or '.join(f'`{name}`' for name in close[:3])}? If not, see `bellglass rules`"
    return "`bellglass rules` lists them"
