"""The commands on versions: `diff`, and `vet --since`."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from bellglass.analysis.criteria import DEFAULT, Criteria
from bellglass.analysis.judgement import Judgement
from bellglass.analysis.updates.change import Diff
from bellglass.analysis.updates.diff import diff as compare
from bellglass.analysis.updates.diff import require_vet
from bellglass.api.judging import Format, in_brief, render
from bellglass.api.output import Output, Progress, TextOrJson
from bellglass.loading.load import load_all
from bellglass.record import codec
from bellglass.record.record import EVENTS, RUN, Record, is_record
from bellglass.record.sets import SET, MissingRecord, read_set
from bellglass.record.store import new_folder
from bellglass.report.brief.changes import change_entries, render_changes
from bellglass.report.brief.screen import screen_width
from bellglass.report.diff import render_diff
from bellglass.subjects.probe import Probe

_IN_A_RECORD = (RUN, EVENTS, "raw", "files")
_EXIT_CODES = {"unchanged": 0, "changed": 1, "unknown": 3}


def diff(
    old: str,
    new: str,
    flags: Mapping[str, Any],
    out: Path | None,
    form: TextOrJson,
    progress: Progress,
    *,
    verbose: bool = False,
) -> Output:
    """Each of `old` and `new` is a record, a folder of records, or a source, which is vetted first."""
    sides = {"old": old, "new": new}
    records = {side: load_all(Path(text)) for side, text in sides.items() if holds_records(text)}
    folder = new_folder(out, "diff") if len(records) < len(sides) else Path()
    try:
        for side in (side for side in sides if side not in records):
            records[side] = _vetted(side, sides[side], flags, folder / side, None, progress)
    except BaseException:
        if not os.listdir(folder):
            folder.rmdir()
        raise
    found = compare(records["old"], records["new"])
    text = codec.dumps_ascii(found, indent=2) if form == "json" else _as_text(found, verbose)
    return Output(text, _EXIT_CODES[found.result])


def _as_text(found: Diff, verbose: bool) -> str:
    return render_diff(found) if verbose else render_changes(found, screen_width())


def earlier(since: str, flags: Mapping[str, Any], probe: Probe | None, progress: Progress) -> list[Record]:
    """Open or vet the version that `--since` names."""
    records = load_all(Path(since)) if holds_records(since) else _vetted("old", since, flags, None, probe, progress)
    for record in records:
        require_vet(record)
    return records


def without_passing_over(criteria: Criteria) -> Criteria:
    """A subject that is not run shows nothing to compare."""
    approvals = criteria.approvals and dataclasses.replace(criteria.approvals, passes_over=False)
    return dataclasses.replace(criteria, approvals=approvals)


def _vetted(
    side: str, source: str, flags: Mapping[str, Any], out: Path | None, probe: Probe | None, progress: Progress
) -> list[Record]:
    from bellglass.api.vetting import vet

    progress(f"Vetting the {side} version")
    records = vet([source], flags, out, probe, DEFAULT, progress)
    if was_interrupted(records):
        raise KeyboardInterrupt
    return records


def was_interrupted(records: Sequence[Record]) -> bool:
    return any(record.run.ending == "interrupted" or isinstance(record, MissingRecord) for record in records)


def with_changes(old: Sequence[Record], new: Sequence[tuple[Record, Judgement]], form: Format, verbose: bool) -> Output:
    """Tell a vet's verdict with what has changed. The verdict and the exit code stay the new version's."""
    found, verdict = compare(old, [record for record, _ in new]), render(new, form, verbose=verbose)
    if form == "json":
        whole = codec.loads(str(verdict.text).encode()) | {"since": msgspec.to_builtins(found)}
        return verdict._replace(text=codec.dumps_ascii(whole, indent=2))
    if form == "text" and verbose:
        return verdict._replace(text=f"{verdict.text!s}\n\n{render_diff(found)}")
    if form == "text":
        return verdict._replace(text=in_brief(new, True, change_entries(found, screen_width())))
    from click import unstyle

    return verdict._replace(notes=[*verdict.notes, *unstyle(_as_text(found, verbose)).split("\n")])


def holds_records(text: str) -> bool:
    """Say whether a path is nothing but records. A subject that brings some of its own must not pass for them."""
    path = Path(text)
    if not os.path.isdir(path):
        return path.name == SET and os.path.isfile(path)
    entries = [entry for entry in path.iterdir() if entry.name != ".DS_Store"]
    if is_record(path):
        return all(entry.name in _IN_A_RECORD for entry in entries)
    listed = read_set(path)
    others = (entry for entry in entries if entry.name not in (SET, *listed.records, *listed.superseded))
    folders = [entry for entry in others if entry.is_dir() or entry.suffix in (".md", ".toml") or entry.name[0] == "."]
    return bool(listed.records or folders) and all(not one.is_symlink() and holds_records(str(one)) for one in folders)
