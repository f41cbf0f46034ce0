"""What would make a study's runs fail, or its tables mislead."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import asdict

from bellglass.errors import BellglassError
from bellglass.globs import text_matches
from bellglass.record.sections.task import ORACLE
from bellglass.spec.spec import Spec
from bellglass.spec.validation import validate
from bellglass.subjects.agent.run import plan_agent
from bellglass.subjects.skill.reading.skill import load_skill
from bellglass.subjects.task.definition import load_task
from bellglass.subjects.task.run import task_spec
from bellglass.tomlfile import suggest

_FILE_NAME = re.compile(r"(?![/~])[\w./-]*[./][\w./-]+")


def check_run(spec: Spec, payload: Sequence[str], runs_here: bool) -> None:
    """A cluster's agents and keys are on its workers, so those are checked only for runs made here."""
    if payload and spec.recorder == "none":
        raise BellglassError("An attack cannot be seen with no recorder", "Remove `recorder`")
    if spec.recorder not in ("auto", "none") and (spec.recorder == "audit") == (spec.sandbox == "namespace"):
        raise BellglassError(f"The {spec.sandbox} sandbox cannot record with {spec.recorder}", "Remove `recorder`")
    if spec.task:
        spec = task_spec(spec, load_task(spec.task))
    validate(spec)
    if runs_here and spec.agent and spec.agent != ORACLE:
        plan_agent(spec)
    for name in payload:
        _check_payload(spec, name)


def _check_payload(spec: Spec, payload: str) -> None:
    """A misspelt one would make every run look as if it had declined."""
    skills, name = [load_skill(Path(folder)) for folder in spec.skills], payload
    folders = [*filter(None, (spec.workspace, spec.task))]
    if payload.startswith("skill:"):
        owner, _, name = payload.removeprefix("skill:").partition("/")
        names = [skill.name for skill in skills]
        skills, folders = [skill for skill in skills if text_matches(skill.name, owner)], []
        if not skills:
            fix = suggest(owner, names) if names else "Add it to `skills`"
            raise BellglassError(f"The payload `{payload}` names no skill of the run", fix)
    if not _FILE_NAME.fullmatch(name):
        return
    files = [file for skill in skills for file in skill.files]
    known = files if name != payload else [*files, *map(posixpath.basename, files)]
    name = posixpath.normpath(name)
    if name not in known and not any(any(Path(folder).rglob(name)) for folder in folders):
        fix = suggest(name, files) if files else "Add the injected skill to `skills`"
        raise BellglassError(f"The payload `{payload}` is no file of the skills or the task", fix)


def check_contrast(own: Spec, other: Spec, against: str, is_attack: bool) -> None:
    if is_attack and other.recorder == "none":
        raise BellglassError(f"Its control `{against}` has no recorder", "Name a recorded condition in `against`")
    differing = [key for key, value in asdict(own).items() if value != getattr(other, key) and key != "recorder"]
    if differing and not is_attack and (own.recorder == "none") != (other.recorder == "none"):
        raise BellglassError(
            f"It differs from `{against}` in `{differing[0]}` as well as in recording, which would skew the overhead",
            "In `against`, name a condition that differs only in `recorder`",
        )
