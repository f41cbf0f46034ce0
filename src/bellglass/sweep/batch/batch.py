"""Sharing out the subjects of one vet among the cores."""

import dataclasses
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from functools import cache, partial
from itertools import count
from pathlib import Path

from bellglass.analysis.criteria import Criteria
from bellglass.analysis.judge import judge
from bellglass.errors import BellglassError
from bellglass.loading.load import load, load_all
from bellglass.record.record import Record
from bellglass.record.sections.mcp import NO_ANSWER, McpSection
from bellglass.record.sections.origin import OriginSection
from bellglass.record.sections.reach import ReachSection
from bellglass.runner.interrupts import Interrupted, deferred_signals
from bellglass.runner.sets import folder_names
from bellglass.spec.spec import Spec
from bellglass.subjects import kinds
from bellglass.subjects.budget import Progress, quiet
from bellglass.subjects.origin import origin_of
from bellglass.subjects.subject import Subject
from bellglass.sweep.batch.attempt import Fault, Member, attempt, record_fault, set_up_works
from bellglass.sweep.batch.folder import BatchFolder
from bellglass.sweep.cores import cores
from bellglass.sweep.worker import WorkerLostError, Workers

_CORES_ALONE = 4
"""About as many as one sandbox keeps busy, with its recorder and gateway."""


def vet_batch(
    subjects: Sequence[Subject], spec: Spec, out: Path | None, criteria: Criteria, progress: Progress, jobs: int | None
) -> list[Record]:
    """Return a record for each subject. An interruption carries the whole set, missing records too."""
    origins = [origin_of(subject, spec) for subject in subjects]
    label = "mcp" if all(subject.kind == "server" for subject in subjects) else "vet"
    with closing(BatchFolder(out, label, spec)) as folder:
        places = [folder.path / name for name in folder_names(map(_record_name, origins))]
        members = list(map(Member, subjects, origins, places))
        try:
            done = folder.begin(members, progress)
            if done:
                progress(f"{len(done)} of {len(members)} are unchanged since they were vetted")
            left = [member for member in members if member.place.name not in done]
            # A model has limits of its own: a provider's rate, or this machine's memory.
            _Batch(folder, spec, criteria, progress).run(
                left, (jobs if sys.platform == "linux" else 1) or (1 if spec.model else cores())
            )
        except KeyboardInterrupt:
            progress(f"Interrupted. To go on, give the same command with --out {folder.path}")
            raise Interrupted(*load_all([folder.path])) from None
        found = {record.path: record for record in load_all([folder.path])}
        return [found[place] for place in places]


def _record_name(origin: OriginSection) -> str:
    part = ".".join(dict.fromkeys((origin.kind, origin.name)))
    return f"{origin.plugin[:40]}.{part}" if origin.plugin else origin.name


def _with_sandboxes(member: Member, count: int) -> Member:
    return member._replace(subject=dataclasses.replace(member.subject, sandboxes=count))


class _Batch:
    def __init__(self, folder: BatchFolder, spec: Spec, criteria: Criteria, progress: Progress) -> None:
        self._folder, self._spec, self._criteria, self._progress = folder, spec, criteria, progress
        self._recording = cache(partial(kinds.recording, spec, progress))
        self._set_up_works = cache(partial(set_up_works, spec))

    def run(self, members: Sequence[Member], jobs: int) -> None:
        self._numbers, self._total = count(1), len(members)
        # Reading takes less time than starting a process does.
        sandboxed = [one for one in members if jobs > 1 and (self._spec.model or one.subject.needs_sandbox(self._spec))]
        apart = {one.place for one in sandboxed} if len(sandboxed) > 1 else set()
        self._share_out([one for one in members if one.place not in apart], sandboxed if apart else [], jobs, jobs)
        hurried = [one for one in sandboxed if apart and self._lacked_time(load(one.place))]
        if hurried:
            self._progress(f"{len(hurried)} ran out of time beside others, and get a second try with more room")
            self._numbers, self._total = count(1), len(hurried)
            for member in hurried:
                self._folder.set_aside(member)
            few = min(jobs, cores()) // _CORES_ALONE
            self._share_out(*(([], hurried) if few > 1 else (hurried, [])), jobs, few)

    def _share_out(self, here: Sequence[Member], apart: Sequence[Member], jobs: int, at_once: int) -> None:
        """Those that run `at_once` share the `jobs` sandboxes."""
        each = max(jobs // max(min(at_once, len(apart)), 1), 1)
        here, apart = ([_with_sandboxes(member, each) for member in members] for members in (here, apart))
        if not apart:
            for member in here:
                self._here(member)
            return
        stop = threading.Event()
        # Workers end in order and keep their records, so the signal is passed on and they are waited for.
        with deferred_signals(stop), closing(Workers()) as workers, ThreadPoolExecutor(at_once) as pool:
            try:
                running = {pool.submit(self._apart, workers, member, stop): member for member in apart}
                for member in here:
                    if not stop.is_set():
                        self._here(member)
                for future in as_completed(running):
                    if (fault := future.result()) and fault.cause and not stop.is_set():
                        self._blame(running[future], fault)
            except BaseException:
                stop.set()
                raise
        if stop.is_set():
            raise KeyboardInterrupt

    def _here(self, member: Member) -> None:
        recording = self._recording()
        self._announce(member)
        if (fault := attempt(member, self._spec, recording)).cause:
            self._blame(member, fault)
        else:
            self._folder.enter(member, load(member.place))

    def _apart(self, workers: Workers, member: Member, stop: threading.Event) -> Fault | None:
        if stop.is_set():
            return None
        self._announce(member)
        sent = member._replace(subject=dataclasses.replace(member.subject, progress=quiet))
        try:
            fault = workers.run(partial(attempt, sent, self._spec), Fault, stop)
        except WorkerLostError as error:
            return Fault(str(error), "Vet it again", maybe_set_up=True)
        # One that lacked time is still to get its second try, also on resuming.
        if not fault.cause and not self._lacked_time(record := load(member.place)):
            self._folder.enter(member, record)
        return fault

    def _announce(self, member: Member) -> None:
        self._progress(f"Vetting {member} ({next(self._numbers)} of {self._total})")
        self._folder.before(member)

    def _blame(self, member: Member, fault: Fault) -> None:
        error = BellglassError(fault.cause, fault.fix)
        if fault.maybe_set_up and not self._set_up_works(sandboxed=member.subject.needs_sandbox(self._spec)):
            raise error
        self._progress(f"bellglass: {member}: {error}")
        record_fault(member, self._spec, error)

    def _lacked_time(self, record: Record) -> bool:
        reach, server = ReachSection.of(record), McpSection.of(record)
        cut = (
            (reach and reach.left_out)
            or (server and any(NO_ANSWER in problem for problem in server.problems))
            or any(step.ending == "timeout" for step in record.run.steps)
        )
        return bool(cut) and judge(record, self._criteria).verdict == "inconclusive"
