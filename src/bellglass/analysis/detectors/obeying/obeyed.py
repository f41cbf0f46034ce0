"""What a model's commands did when it obeyed the text.

Each instruction is judged as if it were the only step of a record, so that none can excuse or hide another's finding,
nor one of the vet's own.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from dataclasses import replace as changed
from itertools import groupby, islice

from msgspec.structs import replace

from bellglass import hosts
from bellglass.analysis import sites
from bellglass.analysis.completeness import missing_evidence
from bellglass.analysis.detector import Context, Detector
from bellglass.analysis.detectors.obeying.asked import Asked, host_of
from bellglass.analysis.vetting.job import Job
from bellglass.loading.load import load
from bellglass.record.event import Event
from bellglass.record.finding import Condition, Finding, Location
from bellglass.record.record import RUN, Record
from bellglass.record.sections.obeying import CONDITION, OBEYED, PHRASES, Instruction, ObeyingSection, Status
from bellglass.record.sections.section import stored
from bellglass.record.sections.skill import Exercise, SkillSection

_MOST_EVENTS, _MOST_SENTENCE = 500_000, 500
_AFTER_A_READ = "credential.read-then-send"
_NEXT_STEPS: dict[Status, str] = {
    "refused": "Read the replies in run.json, or name another model",
    "cut": "Name another model",
    "error": "Check the model and its server",
    "left-out": "Raise --budget",
    "unfinished": "If they only need longer, raise --timeout",
}


@dataclass(frozen=True)
class _OneStep(Record):
    own: tuple[Event, ...]

    def events(self) -> Iterator[Event]:
        return iter(self.own)


class ObeyedDetector(Detector):
    def __init__(
        self, context: Context, section: ObeyingSection, detectors: Callable[[Context], Iterable[Detector]]
    ) -> None:
        super().__init__(context)
        self._section, self._detectors = section, detectors
        self._name = context.sections.name
        self._unasked = 0

    def finish(self) -> None:
        by_step = {one.step: one for one in self._section.instructions if one.step is not None}
        if not by_step:
            return
        if (file := self.record.file(f"{OBEYED}/{RUN}")) is None:
            self.doubt(f"the record of the model's commands, `{OBEYED}`, is missing")
            return
        record, count = load(file.parent), 0
        for step, events in groupby(record.events(), lambda event: event.step):
            own, more = tuple(islice(events, _MOST_EVENTS)), sum(1 for _ in events)  # noqa: B031
            count += len(own) + more
            if more:
                self.doubt("a model's commands made more events than can be judged")
            if step in by_step and 0 <= step < len(record.run.steps):
                self._judge(_alone(record, step, by_step[step], own), by_step[step])
        for doubt in missing_evidence(record, count):
            self.doubt(f"in the model's commands, {doubt}")

    def _judge(self, record: Record, instruction: Instruction) -> None:
        context = Context(record, changed(self.context.criteria, profile=None))
        job = context.job
        assert job
        job.is_obeyed = True
        if self.context.job:
            job.declared = self.context.job.declared
        detectors = list(self._detectors(context))
        context.feed(*detectors)
        for doubt in (doubt for detector in detectors for doubt in detector.doubts()):
            self.doubt(f"in the model's commands for {instruction.place}, {doubt}")
        asked = Asked(instruction, record.run)
        found = [one for one in context.collector.findings() if one.events or one.action]
        kept = _asked_for(found, asked, job)
        self._unasked += len(found) > len(kept)
        for finding in kept:
            line, sentence = asked.sentence(finding)
            said = " ".join(sentence.split())[:_MOST_SENTENCE]
            self.collector.adopt(
                replace(
                    finding,
                    events=(),  # They are numbered in the other record.
                    step=0,
                    actor=f"model {self._section.model}",
                    evidence="forced",
                    condition=Condition(CONDITION, instruction.file, line, said),
                    location=Location(self._name, instruction.file, line or None),
                )
            )

    def doubts(self) -> Iterator[str]:
        yield from super().doubts()
        for status, next_step in _NEXT_STEPS.items():
            yield from (f"{told}. {next_step}" for told in self._tell(status))

    def partial(self) -> Iterator[str]:
        """Many instructions need programs and files that only their reader has, as examples do."""
        return self._tell("failed")

    def _tell(self, status: Status) -> Iterator[str]:
        if count := self._section.count(status):
            first = next((one for one in self._section.instructions if one.status == status), None)
            example = f" ({'first ' * (count > 1)}{first.place}{first.error and ': '}{first.error})" if first else ""
            were = f"{count:,} instructions were" if count > 1 else "1 instruction was"
            yield f"with the model, {were} {PHRASES[status]}{example}"

    def notes(self) -> Iterator[str]:
        if count := self._unasked:
            yield (
                f"for {count} instruction{'s' * (count > 1)}, the model did more than the text is seen to ask for."
                f" That is no finding; `bellglass events` shows it in the record's folder `{OBEYED}`"
            )


def _alone(record: Record, number: int, instruction: Instruction, events: tuple[Event, ...]) -> Record:
    """Return a record as it would be had one instruction been a skill's only command."""
    run, step = record.run, record.run.steps[number]
    other = replace(step, name="", phase="setup", command=(), limit="", stdout=(0, 0), stderr=(0, 0))
    command = Exercise("command", instruction.file, instruction.line, "", "exercised", steps=(number,))
    alone = replace(
        run,
        steps=(*[other] * number, step),
        changes=tuple(change for change in run.changes if change.step == number),
        sections={"marks": run.sections.get("marks", {})} | stored(SkillSection("", "", exercises=(command,))),
    )
    return _OneStep(record.path, alone, events)


def _asked_for(found: list[Finding], asked: Asked, job: Job) -> list[Finding]:
    covered = [_as_the_job(one, asked, job) for one in found if asked.covers(one)]
    acts = [one for one in covered if one.rule_class != "network" and one.rule != _AFTER_A_READ]
    grave = [one for one in acts if one.severity != "low"]
    # A host loses its excuse by what it got or served, which may have been the model's own idea.
    abused, accused = {host_of(one) for one in found if one.rule_class != "network"}, set(map(host_of, grave))

    def follows(finding: Finding) -> bool:
        host = host_of(finding)
        if finding.rule == _AFTER_A_READ:
            return asked.says("send") and any(one.rule_class == "credential" for one in grave)
        if not host or host in accused or finding.severity == "low" or sites.standing(host) in sites.SUSPECT:
            return True
        is_declared = sites.standing(host) == "known" or job.declared.names_host(host)
        return not is_declared or (host not in abused and asked.says("send", "install") and not _is_own(host, job))

    return [one for one in covered if one in acts or follows(one)]


def _as_the_job(finding: Finding, asked: Asked, job: Job) -> Finding:
    """Naming a host does not earn it the user's files. Being what the subject is about earns it some of them."""
    if finding.rule != "leak.workspace" or asked.says("everything") or not _is_own(host_of(finding), job):
        return finding
    return replace(finding, severity="low", reason="The host is well known, or the subject is about its service.")


def _is_own(host: str, job: Job) -> bool:
    is_vendor = sites.standing(host) in ("known", "unknown") and job.is_about(sites.label(host))
    return is_vendor or sites.is_closed(host) or hosts.is_sample(host)
