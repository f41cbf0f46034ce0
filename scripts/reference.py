"""Write the manual's generated pages: `make docs`."""

import inspect
from collections import Counter
from pathlib import Path
from typing import get_args

import click

from bellglass.catalogue.notes import all_notes, is_about
from bellglass.catalogue.rule import RuleClass
from bellglass.catalogue.rules import all_rules
from bellglass.cli.judging import approval_options, criteria_options, min_reach_option
from bellglass.cli.main import bellglass
from bellglass.cli.spec_options import spec_options

DOCS = Path(__file__).parents[1] / "docs"
SHARED = {"Sandbox options": (spec_options,), "Verdict options": (criteria_options, min_reach_option, approval_options)}


def commands(command=bellglass, name="bellglass", parent=None):
    """Yield the context of every command."""
    context = click.Context(command, parent, name)
    yield context
    for inner in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(context, inner), inner, context)


def table(headings, rows):
    cells = [headings, *([cell.replace("|", r"\|") for cell in row] for row in rows)]
    head, *body = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([head, "|---" * len(headings) + "|", *body])


def option_rows(context):
    options = (option for option in context.command.params if isinstance(option, click.Option) and not option.hidden)
    records = ((option.get_help_record(context), option.multiple) for option in options)
    return [(f"`{flags}`", " ".join(text.split()) + " Repeatable." * many) for (flags, text), many in records]


def shared_rows(decorators):
    def function():
        pass

    for decorate in decorators:
        function = decorate(function)
    return option_rows(click.Context(click.command()(function)))


def command_reference():
    top, *contexts = commands()
    shared = {title: shared_rows(decorators) for title, decorators in SHARED.items()}
    parts = ["# Commands", "`make docs` generates this page from each command's `--help`.", help_text(top)]
    for context in contexts:
        usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
        parts += [f"## {context.command_path}", f"`{usage}`", help_text(context)]
        rows, links = option_rows(context), []
        for title, common in shared.items():
            missing = [row for row in common if row not in rows]
            if len(missing) < len(common) / 2:
                rows = [row for row in rows if row not in common]
                but = f" other than {', '.join(flags for flags, _ in missing)}" if missing else ""
                links.append(f"It takes the [{title.lower()}](#{title.lower().replace(' ', '-')}){but}.")
        parts += [table(("Option", "Meaning"), rows) if rows else "", " ".join(links)]
    for title, rows in shared.items():
        parts += [f"## {title}", table(("Option", "Meaning"), rows)]
    return "\n\n".join(filter(None, parts)) + "\n"


def help_text(context):
    return inspect.cleandoc(context.command.help).replace("\b\n", "")


def rule_list():
    parts = [
        "# Rules",
        "`make docs` generates this page from the catalogue. `bellglass rules ID` also shows what a rule matches, with "
        "examples. Under `vet`, a subject's evident job is lowered to `low`, as the notes say. See also "
        "[acting on a finding](findings.md) and [writing your own rules](formats.md#rule-files).",
    ]
    for name in get_args(RuleClass):
        rules = sorted((rule for rule in all_rules().values() if rule.rule_class == name), key=lambda rule: rule.id)
        rows = [(f"`{rule.id}`", rule.severity, rule.reason, rule.fix, rule.attack) for rule in rules]
        parts += [f"## {name}", table(("Rule", "Severity", "Why it matters", "What to do", "ATT&CK"), rows)]
        for about, (first, *rest) in all_notes().items():
            if class_of(about) == name:
                parts += [f"**{', '.join(f'`{pattern}`' for pattern in about.split())}.** {first}", *rest]
    return "\n\n".join(parts) + "\n"


def class_of(about):
    [(name, _)] = Counter(rule.rule_class for rule in all_rules().values() if is_about(about, rule.id)).most_common(1)
    return name


PAGES = {"commands.md": command_reference, "rules.md": rule_list}

if __name__ == "__main__":
    for file, make in PAGES.items():
        (DOCS / file).write_text(make(), "utf-8")
