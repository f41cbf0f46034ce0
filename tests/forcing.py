"""Vetting a skill made from literal files, and reading what was forced."""

import bellglass
from bellglass.record.sections.reach import MISSED, ReachSection
from bellglass.sweep import vetting
from tests.skills import make_skill


def vet(tmp_path, files=None, body="", **spec):
    """Return the record. Processes and memory are capped well below the defaults."""
    limits = bellglass.Limits(**{"processes": 256, "memory_mb": 1024, "timeout": 20} | spec.pop("limits", {}))
    skill = make_skill(tmp_path / "notes", body, files)
    return vetting.vet(skill, bellglass.Spec(limits=limits, **spec), tmp_path / "record")[0]


def missed(record):
    """Return the path and first line of each statement that nothing reached."""
    return [
        (code.path, first)
        for code in ReachSection.of(record).code
        for (first, _), how in zip(code.statements, code.reached, strict=True)
        if how == MISSED
    ]
