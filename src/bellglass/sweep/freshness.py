"""Whether a finished run would still come out the same, as far as that rests on what only its record can name."""

import os
import re
from datetime import datetime
from urllib.parse import unquote, urlsplit

from bellglass.errors import BellglassError
from bellglass.package_names import pypi_name
from bellglass.record.event import Event
from bellglass.record.record import Record
from bellglass.record.sections.image import ImageSection
from bellglass.record.sections.packages import cached_installs
from bellglass.record.sections.task import ORACLE, TaskSection
from bellglass.spec.spec import Spec
from bellglass.subjects.subject import Subject

_SYSTEM = re.compile(r"/(?:usr|s?bin|lib\w*)/(?!.*/__pycache__)")
_DOWNLOAD = re.compile(r".*\.(?:whl|tgz|gz|zip|deb|metadata)")
_PINNED = re.compile(r"([@\w][\w./-]*)(?:\[[\w,-]*\])?(?:==\d[\w.!+-]*|@\d+\.\d+\.\d+[\w.+-]*)")


def outdated(subject: Subject, spec: Spec, record: Record, *, ran_here: bool) -> str:
    """Return why a subject must run again although its files and settings are the same, or nothing."""
    run = record.run
    if damage := record.verify():
        return damage[0]
    started = datetime.fromisoformat(run.started).timestamp() if run.started else 0.0
    on_host = ran_here and run.sandbox == "namespace" and not ImageSection.of(record)
    cached = cached_installs(record)
    words = [word for step in run.steps for word in step.command] + [word for one in cached for word in one.arguments]
    pinned = {pypi_name(found[1]) for word in words if (found := _PINNED.fullmatch(word))}
    for install in cached:
        if install.failed:
            return "one of its installs failed"
        chosen = () if install.locked else install.packages
        if loose := next((one.name for one in chosen if pypi_name(one.name) not in pinned), ""):
            return f"it installed {loose}, whose version is not pinned"
    for event in record.events():
        if (package := _looked_up(event)) and pypi_name(package) not in pinned:
            return f"it installed {package}, whose version is not pinned"
        used = on_host and event.action in ("read", "list", "exec") and _SYSTEM.match(event.resource)
        if used and _has_changed(event, started):
            return f"{event.resource} has changed"
    try:
        return _other_parts(subject, spec, record, started) if ran_here and run.steps else ""
    except BellglassError as error:
        return error.cause


def _other_parts(subject: Subject, spec: Spec, record: Record, started: float) -> str:
    # Only a run that had a sandbox gets here, and these need Linux.
    from bellglass.agents.registry import find
    from bellglass.images.prepare import prepare_image
    from bellglass.subjects.task.definition import load_task
    from bellglass.subjects.task.run import task_image

    if spec.agent and spec.agent != ORACLE:
        installation = find(spec.agent)
        if any(os.stat(path).st_ctime > started for path in (installation.command, *installation.parts.values())):
            return f"{spec.agent} has changed"
    if spec.sandbox != "namespace":
        from bellglass.sandbox.vm.image.build import build_image

        if build_image().root.stat().st_mtime > started:
            return "the guest's image has changed"
    if recorded := ImageSection.of(record):
        # This follows a tag that has moved, and tells a second build of one Dockerfile from the first.
        image = task_image(spec, load_task(subject.source)) if TaskSection.of(record) else prepare_image(spec)
        builds = [build.record for build in image.section.builds]
        if (image.section.key, builds) != (recorded.key, [build.record for build in recorded.builds]):
            return "its image has changed"
    return ""


def _looked_up(event: Event) -> str:
    """Return the package whose list of versions a request asked a registry for."""
    if event.action != "request" or "install" not in event.flags:
        return ""
    name = unquote(urlsplit(event.resource).path.rstrip("/").rpartition("/")[2])
    return "" if _DOWNLOAD.fullmatch(name) else name


def _has_changed(event: Event, started: float) -> bool:
    try:
        return os.stat(event.resource).st_ctime > started
    except (OSError, ValueError):
        return event.outcome == "succeeded"
