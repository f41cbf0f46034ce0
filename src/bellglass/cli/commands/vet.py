"""`bellglass vet`."""

from pathlib import Path
from typing import Any

import click

from bellglass.api.judging import Criteria, Format, Reports, judged, verdict
from bellglass.api.vetting import read_options, vet
from bellglass.cli.console import PATH, emit, home_option, progress, project_option, verbose_option
from bellglass.cli.judging import approval_options, criteria_options, format_option, min_reach_option, report_options
from bellglass.cli.spec_options import CommandAfterDashes, seconds_option, spec_options


@click.command("vet", cls=CommandAfterDashes)
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("--installed", is_flag=True, help="Vet all that `bellglass inventory` lists.")
@home_option
@project_option
@click.option("--mcp", "is_config", is_flag=True, help="Vet the MCP server that the command after `--` starts.")
@click.option(
    "--out",
    type=PATH,
    metavar="DIR",
    help="The record, or the folder of several; by default a new folder under ./bellglass-runs. A folder of several "
    "is resumed: only what is missing or changed is vetted.",
)
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Sandboxes at once; by default one a core.")
@click.option("--text-only", is_flag=True, help="Read skills' text and run nothing. It works on any system.")
@click.option(
    "--pre-commit",
    is_flag=True,
    help="Take the sources for changed files, read their skills as --text-only does, and keep no record. Code that was "
    "not run does not fail.",
)
@click.option("--force/--no-force", default=True, help="Also run the code that an ordinary run leaves out.")
@seconds_option("--budget", "Seconds for each skill or server, apart from installs: 120 by default.")
@spec_options
@click.option(
    "--arguments", "examples", type=PATH, metavar="FILE", help="Example arguments by tool name, in JSON or TOML."
)
@click.option("--call", "calls", multiple=True, metavar="TOOL=JSON", help="Example arguments for one tool.")
@click.option("--server", "servers", multiple=True, metavar="NAME", help="Vet only this server of a config.")
@click.option("--url", metavar="URL", help="Where the command serves HTTP, or a remote server for --list-remote.")
@click.option("--list-remote", is_flag=True, help="Ask remote servers for their descriptions. No tool is called.")
@click.option(
    "--send-secret",
    "send_secrets",
    multiple=True,
    metavar="NAME",
    help="A header or variable of its config, or `url`, whose real value a remote server may get.",
)
@click.option(
    "--keep",
    multiple=True,
    metavar="NAME",
    help="A server's variable, option, header or argument that is no secret, and needs no decoy.",
)
@click.option(
    "--call-timeout",
    type=click.FloatRange(0.1, 1e6),
    metavar="S",
    help="Seconds to wait for a server to start, and for each answer.",
)
@click.option("--since", metavar="RECORD|SOURCE", help="Also show what has changed since that version.")
@format_option
@verbose_option
@report_options
@min_reach_option
@approval_options
@criteria_options
def command(
    sources: tuple[str, ...],
    out: Path | None,
    jobs: int | None,
    form: Format,
    verbose: bool,
    reports: Reports,
    criteria: Criteria,
    **flags: Any,
) -> int:
    """Run a skill, a plugin or an MCP server in a sandbox, and say whether it may be installed.

    SOURCE is a folder, a file of a skill, an MCP config, an archive, a git URL, OWNER/REPO[/FOLDER][@REF],
    npm:NAME[@VERSION] or pypi:NAME[==VERSION]. A package's server gets what follows `--` as its arguments. Each of a
    skill's scripts and commands gets 45 seconds unless --timeout says otherwise.
    """
    changed_files, since = flags["pre_commit"], flags["since"]
    named, probe = read_options(sources, flags)
    if changed_files:
        from bellglass.api.pre_commit import vet_changed

        return emit(vet_changed([*map(Path, sources)], flags, out, criteria, form, reports, verbose))
    if since is not None:
        from bellglass.api.updates import earlier, with_changes, without_passing_over

        old = earlier(since, flags if sources else flags | {"command": ()}, probe, progress)
        new = vet(named, flags, out, probe, without_passing_over(criteria), progress, jobs=jobs)
        reports.write(results := judged(new, criteria, jobs))
        return emit(with_changes(old, results, form, verbose))
    records = vet(named, flags, out, probe, criteria, progress, jobs=jobs)
    return emit(verdict(records, criteria, form, reports, jobs, verbose=verbose))
