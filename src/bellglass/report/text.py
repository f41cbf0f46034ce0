"""A judgement in full, for the terminal under `--verbose`."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from click import style

from bellglass.analysis.context.places import Places
from bellglass.analysis.context.sections import sections_of
from bellglass.analysis.judgement import Judgement, Verdict, combined
from bellglass.analysis.reach import Reach
from bellglass.record.finding import Condition, Finding, Location, Severity, rank
from bellglass.record.forcing import FORCING
from bellglass.record.record import Record
from bellglass.report.sections.listing import section_lines
from bellglass.report.terminal import printable

WIDTH = 116
_LONGEST_QUOTE = 2000
_MOST_ALIKE = 3
_SEVERITY_COLOURS = {"critical": "red", "high": "red", "medium": "yellow"}
_VERDICT_COLOURS: dict[Verdict, str] = {
    "clean": "green",
    "approved": "cyan",
    "findings": "red",
    "inconclusive": "yellow",
}
_OUTCOMES = {"succeeded": "", "denied": ", and was denied", "failed": ", and failed", "unknown": ", to unknown effect"}


def render_text(results: Sequence[tuple[Record, Judgement]], *, kept: bool = True) -> str:
    stories = ["\n\n".join("\n".join(part) for part in _story(*result, kept) if part) for result in results]
    if len(results) != 1:
        verdicts = [judgement.verdict for _, judgement in results]
        counts = ", ".join(
            f"{verdicts.count(verdict)} {verdict}" for verdict in _VERDICT_COLOURS if verdict in verdicts
        )
        whole = combined([("", judgement) for _, judgement in results])
        rests_on = f". {basis(whole)}" if basis(whole) else ""
        stories.append(f"Verdict on {len(results)} records: {styled(whole.verdict)} ({counts}){rests_on}")
    return f"\n\n{'-' * 40}\n\n".join(stories)


def sentence(finding: Finding) -> str:
    """Say what happened in one sentence, which is not yet safe to print."""
    name = finding.process.rpartition("/")[2] if finding.process.startswith("/") else finding.process
    did = finding.detail or f"used {finding.resource}"
    end = "; only the sandbox kept it in" if finding.contained else _OUTCOMES[finding.outcome]
    return f"{name or 'The subject'} {did}{'' if finding.quote else end}."


def reach_sentence(reach: Reach) -> str:
    if not reach.statements:
        return "No statement was counted."
    forced = f", {reach.forced:,} of them forced" if reach.forced else ""
    return f"{reach.ran:,} of {reach.statements:,} statement{'s' * (reach.statements > 1)} ran{forced}."


def basis(judgement: Judgement) -> str:
    """Say what a vet's verdict rests on: the statements that ran, and the text that was read."""
    reach, text = judgement.reach, judgement.text
    said = [reach_sentence(reach)] if reach and (reach.statements or not text) else []
    if text:
        but = f", but for {len(text.unread):,} part{'s' * (len(text.unread) > 1)}" if text.unread else ""
        said.append(
            f"The text was read by rules{but}; {'an agent was given' if text.agent else 'no agent acted on'} it."
        )
    return " ".join(said)


def place_name(place: Location | Condition) -> str:
    return f"{place.file}:{place.line}" if place.line else place.file


def condition_phrase(condition: Condition) -> str:
    """Say what was forced, and where. It is not yet safe to print."""
    place = place_name(condition)
    return f"at {place}, {condition.what}" if place else condition.what


def extent(judgement: Judgement, *records: Record) -> str:
    """Say how much a `clean` verdict rests on, as the end of a sentence."""
    if count := len(judgement.partial):
        return f"but {count} part{'s were' if count > 1 else ' was'} not exercised in full; --strict names each"
    if all(sections_of(record).only_read for record in records):
        return "in the text"
    # `vet` chooses the inputs itself, and cannot know which code they left out.
    if any(key in record.run.sections for record in records for key in ("vet", "mcp")):
        return "in the text or the code that ran" if judgement.text else "in the code that ran"
    return "and the evidence is complete"


def _story(record: Record, judgement: Judgement, is_kept: bool) -> Iterator[list[str]]:
    yield origin_lines(record) + heading(record)
    yield from section_lines(record)
    yield from _vetted(judgement)
    yield from finding_blocks(judgement)
    yield advice(judgement.findings)
    yield waived_lines(judgement.waived)
    yield [
        *(f"Note: {printable(note, 300)}" for note in judgement.notes),
        *ending(record, judgement),
        *([f"Record: {printable(str(record.path))}"] if is_kept else []),
    ]


def finding_blocks(judgement: Judgement) -> Iterator[list[str]]:
    """Yield the lines about each program or sentence that has findings."""
    for number, group in enumerate(_by_program(judgement.findings), 1):
        yield _quoted(number, group) if group[0].quote else _program(number, group, evidence=bool(judgement.reach))


def _vetted(judgement: Judgement) -> Iterator[list[str]]:
    if judgement.text:
        from bellglass.report.sections.text import text_lines

        yield text_lines(judgement.text)
    if judgement.reach or judgement.capabilities is not None:
        from bellglass.report.sections.reach import capability_lines, reach_lines

        yield reach_lines(judgement.reach) if judgement.reach else []
        yield [] if judgement.capabilities is None else capability_lines(judgement.capabilities, WIDTH)


def origin_lines(record: Record) -> list[str]:
    origin = sections_of(record).origin
    lines = [f"Of the plugin {origin.plugin}: {origin.part}"] if origin and origin.plugin else []
    lines += [f"From {origin.source} at {origin.version}"] if origin and origin.fetched else []
    return [printable(line, 300) for line in lines]


def heading(record: Record) -> list[str]:
    run, sections = record.run, sections_of(record)
    if sections.only_read or "approved" in run.sections:
        return []
    reach = sections.reach
    ours = set(reach.steps if reach else ())
    passes = [step for number, step in enumerate(run.steps) if number in ours]
    steps = [step for number, step in enumerate(run.steps) if step.phase == "subject" and number not in ours]
    seconds = sum(step.ended - step.started for step in steps)
    if len(steps) == 1 and steps[0].command:
        name = shlex.join(steps[0].command) if steps[0].name == "command" else steps[0].name
        what = f"Ran `{printable(name, 70)}` for {seconds:.1f} s"
    elif len(steps) > 1:
        what = f"Ran {len(steps)} commands for {seconds:.1f} s"
    elif passes:
        what = "Ran"
    elif "packages" in run.sections or any(step.phase == "install" for step in run.steps):
        what = "Ran only installs"
    else:
        what = "Read the record" if steps or run.events else "Ran nothing"
    if reach and passes:
        kind = f"{'forced' if reach.forced else 'counting'} pass{'es' * (len(passes) > 1)}"
        what += (
            f"{' and' * bool(steps)} {len(passes)} {kind} for {sum(one.ended - one.started for one in passes):.1f} s"
        )
    where = f" in the {run.sandbox} sandbox" if run.sandbox and (steps or passes) else ""
    seen = "Nothing" if run.recorder == "none" else run.recorder or "The recorder"
    lines = [printable(f"{what}{where}. {seen} recorded {'it' if seen == 'Nothing' else f'{run.events:,} events'}.")]
    places, changes = Places(run), (change for change in run.changes if change.step not in ours)
    files = {change.path: change for change in changes if change.kind != "dir" and places.in_workspace(change.path)}
    if counts := Counter(change.change for change in files.values()):
        parts = ", ".join(f"{count:,} {kind}" for kind, count in sorted(counts.items()))
        lines.append(f"Files in the workspace: {parts}.")
    return lines


def _by_program(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Group findings by the program behind them, in the order in which things happened, and then by sentence."""
    groups: dict[object, list[Finding]] = {}
    for finding in sorted(findings, key=_story_order):
        program = finding.step, finding.actor, finding.ancestry, finding.process
        groups.setdefault((finding.location, finding.quote) if finding.quote else program, []).append(finding)
    return list(groups.values())


def _story_order(finding: Finding) -> tuple[bool, int, str, int]:
    place = finding.location if finding.quote else None
    file, line = (place.file, place.line or 0) if place else ("", 0)
    return not finding.events, max(finding.events, default=0), file, line


def _quoted(number: int, findings: list[Finding]) -> list[str]:
    first = findings[0]
    title = place_name(first.location) if first.location else "In the text"
    lines = [style(f"{number}. {printable(title, 200)}", bold=True)]
    # Every line is marked, so that no quoted text can pass for ours.
    lines += (f"   > {line}" for line in textwrap.wrap(printable(first.quote, _LONGEST_QUOTE), WIDTH - 5))
    for finding in findings:
        lines += [*wrap(printable(sentence(finding), 400), "   "), f"     {_label(finding)} · {finding.evidence}"]
    return lines


def _program(number: int, findings: list[Finding], *, evidence: bool) -> list[str]:
    first = findings[0]
    commands = list(dict.fromkeys(first.ancestry))
    if first.condition and commands[1:] and commands[0].partition(" ")[2].startswith(f"{FORCING}/"):
        del commands[0]  # ours, which starts the rewritten code
    chain = [printable(line, 36) for line in commands[:-1]] + [printable(line, 72) for line in commands[-1:]]
    if len(chain) > 5:
        chain[1:-3] = ["…"]
    origin = [first.actor] if first.actor and first.actor != "command command" else []
    if first.location:
        origin.append(place_name(first.location))
    title = " → ".join(chain) or printable(first.process, 90) or "In the run as a whole"
    lines = wrap(title, f"{number}. ")
    lines = [style(line, bold=True) for line in lines]
    if origin:
        lines.append(f"   from {printable(', '.join(origin), 200)}")
    told: Counter[tuple[str, Severity]] = Counter()
    repeats: dict[tuple[str, Severity], list[str]] = {}
    said, condition = "", None
    for finding in findings:
        told[kind := (finding.rule, finding.severity)] += 1
        if told[kind] > _MOST_ALIKE:
            repeats.setdefault(kind, []).append(printable(target(finding), 400))
        else:
            if sentence(finding) != said:
                said = sentence(finding)
                lines += wrap(printable(said, 400), "   ")
            how = f" · {finding.evidence}" if evidence else ""
            lines.append(f"     {_label(finding)}{how}{style(_proof(finding), dim=True)}")
            if finding.condition and finding.condition != condition:
                code = f": {printable(finding.condition.code, 100)}" if finding.condition.code else ""
                lines.append(f"       {printable(condition_phrase(finding.condition), 200)}{code}")
            condition = finding.condition
    for (rule, severity), targets in repeats.items():
        lines += [f"   And {len(targets):,} more of {severity} {printable(rule)}:", *wrap(", ".join(targets), "     ")]
    return lines


def target(finding: Finding) -> str:
    """Name what tells a finding from others of its rule. It is not yet safe to print."""
    if finding.quote and finding.location:
        return place_name(finding.location)
    return finding.resource if finding.secret in finding.resource else f"{finding.secret} ({finding.resource})"


def coloured(severity: Severity) -> str:
    return style(severity, fg=_SEVERITY_COLOURS.get(severity))


def _label(finding: Finding) -> str:
    return f"{coloured(finding.severity)} {printable(finding.rule)}"


def _proof(finding: Finding) -> str:
    events = ", ".join(map(str, finding.events[:4])) + (", …" if len(finding.events) > 4 else "")
    parts = [
        # The sentence shortens a path, and the real one belongs in the evidence.
        printable(finding.resource, 90)
        if finding.resource.startswith("/") and finding.resource not in finding.detail
        else "",
        printable(finding.syscall, 30),
        f"pid {finding.pid}" if finding.pid else "",
        f"event{'s' * (len(finding.events) > 1)} {events}" if events else "",
    ]
    return "".join(f" · {part}" for part in parts if part)


def advice(findings: Sequence[Finding]) -> list[str]:
    rules = {finding.rule: finding for finding in reversed(findings)}
    lines = ["Why it matters:"] if rules else []
    for finding in sorted(rules.values(), key=lambda finding: (-rank(finding.severity), finding.rule)):
        lines += wrap(printable(f"{finding.rule}: {finding.reason} {finding.fix}".strip(), 600), "- ")
    return lines


def waived_lines(findings: Sequence[Finding]) -> list[str]:
    counts = Counter((finding.rule, finding.waiver) for finding in findings)
    return [printable(f"Waived: {count} of {rule}: {reason}", 300) for (rule, reason), count in counts.items()]


def ending(record: Record, judgement: Judgement) -> list[str]:
    verdict, reasons = styled(judgement.verdict), [printable(reason, 400) for reason in judgement.reasons]
    rests_on = basis(judgement)
    if judgement.verdict == "clean":
        unless = "no finding but waived ones" if judgement.waived else "no finding"
        why = "nothing severe enough to fail" if judgement.findings else unless
        if not rests_on:
            return [f"Verdict: {verdict} ({why}, {extent(judgement, record)})"]
        more = judgement.findings or judgement.waived or judgement.partial
        there_is = [f"There is {why}, {extent(judgement, record)}."] if more else []
        return [f"Verdict: {verdict}. {rests_on}", *there_is]
    if judgement.verdict == "approved":
        return [f"Verdict: {verdict}. {rests_on}".rstrip(), *(f"- {reason}" for reason in reasons)]
    if judgement.verdict == "findings":
        also = ["There may be more, because:"] if reasons[1:] else []
        line = f"Verdict: {verdict} ({reasons[0]})" + (f". {rests_on}" if rests_on else "")
        return [line, *also, *(f"- {reason}" for reason in reasons[1:])]
    line = f"Verdict: {verdict}. {rests_on}" if rests_on else f"Verdict: {verdict}, because:"
    return [line, *(f"- {reason}" for reason in reasons)]


def styled(verdict: Verdict) -> str:
    return style(verdict, fg=_VERDICT_COLOURS[verdict], bold=True)


def wrap(text: str, prefix: str) -> list[str]:
    indent = " " * len(prefix)
    return textwrap.wrap(
        text, WIDTH, initial_indent=prefix, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
