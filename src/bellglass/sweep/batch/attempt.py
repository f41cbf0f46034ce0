"""One subject of several to its record, whatever goes wrong with it."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from bellglass.errors import BellglassError, internal_error
from bellglass.loading.load import load
from bellglass.record.record import RUN, Record, is_record
from bellglass.record.run import Gap
from bellglass.record.sections.origin import OriginSection
from bellglass.runner.interrupts import Interrupted
from bellglass.runner.writer import add_gap, add_section, record_without_run
from bellglass.scratch import scratch_folder
from bellglass.spec.spec import Spec
from bellglass.spec.validation import validate
from bellglass.subjects import kinds
from bellglass.subjects.budget import quiet
from bellglass.subjects.subject import RefusedError, Subject

Recording = Callable[[Subject, Path | None], Record]


class Member(NamedTuple):
    subject: Subject
    origin: OriginSection
    place: Path
    """Of its record."""

    def __str__(self) -> str:
        origin = self.origin
        return f"{origin.plugin}: {origin.part}" if origin.plugin else str(self.subject)


class Fault(msgspec.Struct, frozen=True):
    """Why an attempt left no whole record. With no cause, it did leave one."""

    cause: str = ""
    fix: str = ""
    maybe_set_up: bool = False


def attempt(member: Member, spec: Spec, recording: Recording | None = None) -> Fault:
    subject, origin, place = member
    try:
        try:
            record = (recording or kinds.recording(spec, quiet))(subject, place)
        except RefusedError as error:
            record = record_without_run(spec, place, error.section)
        add_section(record, origin)
    except Interrupted as interruption:
        add_section(interruption.records[0], origin)
        raise
    except BellglassError as error:
        return Fault(error.cause, error.fix, maybe_set_up=True)
    except OSError as error:
        file = f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str | bytes) else ""
        return Fault(f"{error.strerror or type(error).__name__}{file}", "Put that right", maybe_set_up=True)
    except Exception as error:
        return Fault(internal_error(error), "Vet it by itself under BELLGLASS_TRACEBACK=1, and report that")
    return Fault()


def record_fault(member: Member, spec: Spec, error: BellglassError) -> Record:
    """Keep whatever the subject was seen to do, and say why that is not all."""
    place = member.place
    if is_record(place) and not (place / RUN).exists():
        if (killed := load(place)).run.steps:
            return killed
        shutil.rmtree(place)
    record = load(place) if is_record(place) else record_without_run(spec, place, member.origin)
    return add_gap(add_section(record, member.origin), Gap("fault", f"it could not be vetted: {error}"))


def set_up_works(spec: Spec, *, sandboxed: bool) -> bool:
    """Try the settings with no subject, which tells a fault that every subject would meet from one subject's own."""
    try:
        validate(spec)
        if not sandboxed:
            return True
        if sys.platform != "linux":
            return False
        if spec.agent or spec.prompt or (spec.model or "").startswith(("script:", "replay:")):
            from bellglass.subjects.agent.run import plan_agent

            plan_agent(replace(spec, prompt=None if (spec.model or "").startswith("replay:") else "check"))
        with scratch_folder() as scratch:
            kinds.run(replace(spec, command=("true",), agent=None, model=None, prompt=None), scratch / "record")
    except (BellglassError, OSError):
        return False
    except Interrupted:
        raise KeyboardInterrupt from None
    return True
