"""`bellglass check`."""

from pathlib import Path

import click

from bellglass.api.judging import Criteria, Format, Reports, verdict
from bellglass.cli.console import PATH, emit, verbose_option
from bellglass.cli.judging import approval_options, criteria_options, format_option, min_reach_option, report_options


@click.command("check")
@click.argument("records", nargs=-1, required=True, type=PATH, metavar="RECORD...")
@format_option
@verbose_option
@report_options
@min_reach_option
@approval_options
@criteria_options
def command(records: tuple[Path, ...], form: Format, verbose: bool, reports: Reports, criteria: Criteria) -> int:
    """Judge stored records, or folders of them.

    Exit codes: 0 clean, 1 findings, 2 bad input, 3 inconclusive.
    """
    return emit(verdict(records, criteria, form, reports, verbose=verbose))
