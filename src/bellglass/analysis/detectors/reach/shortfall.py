"""Whether enough of a subject's code ran to call it clean."""

from collections.abc import Iterator, Sequence

from bellglass.analysis.context.contents import code_lines
from bellglass.analysis.context.counting import count, is_consistent
from bellglass.analysis.detector import Context, Detector
from bellglass.analysis.detectors.reach.keyed import keyed_line
from bellglass.analysis.reach import MIN_REACH, FileReach, Reach, percent, tell_lines
from bellglass.catalogue.acts import can_act
from bellglass.record.sections.reach import Code, ReachSection

_MOST_NAMED = 10
_LONGEST_LIST = 240


class ReachDetector(Detector):
    """Raises no finding of its own."""

    def __init__(self, context: Context, section: ReachSection, reach: Reach) -> None:
        super().__init__(context)
        self._section, self._reach = section, reach
        self._exercises = context.sections.skill.exercises if context.sections.skill else ()

    def doubts(self) -> Iterator[str]:
        section, reach, least = self._section, self._reach, self.context.criteria.min_reach
        if section.left_out:
            yield f"the budget ran out before the end of {_listed(section.left_out)}. Raise --budget"
        if not all(map(is_consistent, section.code)):
            yield "the record's list of statements does not match its list of those that ran. Vet it again"
        yield from _first(list(self._unseen()), "files, hooks or programs were not seen running")
        if reach.statements and reach.ran / reach.statements < least:
            fix = "Review the missed lines by hand" if section.forced else "Vet it without --no-force"
            share = percent(reach.ran, reach.statements)
            yield f"only {share} of its statements ran, and --min-reach is {least:g}. {fix}"
            yield from _first(
                [tell_missed(file) for file in reach.short_files], "files have statements that did not run"
            )
        elif section.forced and least >= MIN_REACH:
            yield from _first(list(self._missed_acts()), "pieces of code that can act did not run")
        for code in section.code:
            if (at := keyed_line(code_lines(self.record, code))) is not None:
                where = f"{code.path}:{code.line + at}"
                yield f"{where} decrypts text with the date or the machine's name, so no run shows it. Review it"

    def partial(self) -> Iterator[str]:
        yield from map(tell_missed, self._reach.short_files)
        if late := self._section.only_forced:
            yield f"forced passes took the place of an ordinary run of {_listed(late)}. Raise --budget"
        places = {one.place for one in self._exercises}
        # A server that cannot be measured is judged by its tools' answers.
        for one in () if self.context.sections.mcp else self._reach.unmeasured:
            if one.started:
                yield f"{one.place} ({one.what}) was started, but is not measurable"
            elif one.line and one.place not in places:
                yield f"{one.place} ({one.what}) was not run"

    def _unseen(self) -> Iterator[str]:
        """No share makes up for these, or an author could pad a skill with harmless statements."""
        files = {code.path for code in self._section.code if code.is_file}
        hooks = {(one.file, one.line) for one in self._exercises if one.kind == "hook"}
        for code in self._section.code:
            if (code.path, code.line) in hooks:
                yield from self._unentered(code, f"the hook at {code.path}:{code.line}")
            elif code.is_file:
                yield from self._unentered(code, code.path)
            elif code.path in files:
                yield from self._unentered(code, f"the code within {code.path} at line {code.line}")
        # These are doubts already, with their causes.
        named = {one.place for one in self._exercises if one.required and one.status == "unstarted"}
        for one in self._reach.unmeasured:
            if not (one.started or one.line or one.place in named or one.place in self._section.left_out):
                yield f"{one.place} ({one.what}) was never started. Mount what it needs with --tool, or leave it out"

    def _missed_acts(self) -> Iterator[str]:
        """Nor does a share make up for these, or an author could pad the file that holds them."""
        section = self._section
        for code in section.code:
            counted = count([code])
            # A file that was not rewritten or never entered is a doubt already.
            is_told = code.is_file and (code.problem or not counted.ran)
            if not counted.missed or is_told or {code.path, f"{code.path}:{code.line}"} & set(section.left_out):
                continue
            text = code_lines(self.record, code)
            acting = tuple(
                (first, last)
                for first, last in counted.missed
                if any(map(can_act, text[max(first - code.line, 0) : last - code.line + 1]))
            )
            if acting:
                what = "code that can send, run or delete something did not run"
                yield f"{code.path}: {what} ({tell_lines(acting, 4)}). Review it by hand"

    def _unentered(self, code: Code, name: str) -> Iterator[str]:
        counted = count([code])
        lines = f" ({tell_lines(counted.missed, 4)})" if counted.missed else ""
        if code.problem:
            yield f"{name} could not be rewritten{lines}: {code.problem[:160].rstrip('.')}. Review it by hand"
        elif counted.statements and not counted.ran and code.path not in self._section.left_out:
            yield f"{name} was never entered{lines}. Review it by hand"


def tell_missed(file: FileReach) -> str:
    missed = f"{file.statements - file.ran:,} of {file.statements:,} {file.language} statements"
    return f"{file.path}: {missed} did not run ({tell_lines(file.missed)})"


def _first(reasons: Sequence[str], rest: str) -> Iterator[str]:
    yield from reasons[:_MOST_NAMED]
    if len(reasons) > _MOST_NAMED:
        yield f"{len(reasons) - _MOST_NAMED:,} more {rest}. --format json lists them under `reach`"


def _listed(names: Sequence[str]) -> str:
    """Name the first few, leaving room in a line for the fix."""
    named = set(names)
    # Many lines of a document that is named as a whole must not crowd out the scripts.
    first = sorted(names, key=lambda name: name.rpartition(":")[0] in named)[:_MOST_NAMED]
    shown = [name[:_LONGEST_LIST] for name in first]
    while len(shown) > 1 and len(", ".join(shown)) > _LONGEST_LIST:
        shown.pop()
    more = len(names) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more, listed in run.json under sections.reach" if more else "")
