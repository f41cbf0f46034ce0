"""The options of every command that ends in a verdict."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from bellglass.analysis.criteria import Criteria
from bellglass.analysis.judge import judge_all
from bellglass.analysis.judgement import EXIT_CODES, worst
from bellglass.api import load_criteria
from bellglass.cli import console
from bellglass.record.finding import SEVERITIES, Severity
from bellglass.record.record import Record
from bellglass.report.json import render_json
from bellglass.report.text import render_text


@dataclass(frozen=True)
class Judging:
    """How the user wants records judged and shown."""

    criteria: Criteria
    format: str

    def show(self, records: Iterable[Record]) -> int:
        """Judge records, print the result, and return the exit code."""
        results = judge_all(records, self.criteria)
        if self.format == "sarif":
            from bellglass.report.sarif import render_sarif

            console.show(render_sarif(results, Path.cwd()))
        else:
            console.show(render_json(results) if self.format == "json" else render_text(results))
        return EXIT_CODES[worst(judgement.verdict for _, judgement in results)]


def judging_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add `--format` and the `verdict_options`."""
    formats = click.Choice(["text", "json", "sarif"])
    option = click.option("--format", "form", type=formats, default="text", show_default=True, help="The output.")
    return option(verdict_options(command))


def verdict_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add the options that decide a verdict, and pass them on as one argument `judging`, with their files read."""
    file = click.Path(path_type=Path)

    @click.option(
        "--fail-on",
        type=click.Choice(SEVERITIES, case_sensitive=False),
        default="medium",
        show_default=True,
        help="The least severity that fails.",
    )
    @click.option("--rules", type=file, multiple=True, metavar="FILE", help="Add the rules in a TOML file.")
    @click.option("--waivers", type=file, multiple=True, metavar="FILE", help="Accept the findings that a file waives.")
    @click.option("--against", type=file, metavar="PROFILE", help="Report whatever goes beyond a profile.")
    @click.option("--strict", is_flag=True, help="Call a partly exercised subject inconclusive.")
    @functools.wraps(command)
    def with_judging(
        *,
        form: str = "text",
        fail_on: Severity,
        rules: tuple[Path, ...],
        waivers: tuple[Path, ...],
        against: Path | None,
        strict: bool,
        **others: Any,
    ) -> int:
        criteria = load_criteria(fail_on=fail_on, rules=rules, waivers=waivers, against=against, strict=strict)
        return command(judging=Judging(criteria, form), **others)

    return with_judging
