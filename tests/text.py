"""Text, vetted with nothing run."""

from bellglass import Spec, check
from bellglass.sweep import vetting
from tests.skills import make_skill


def findings_in(folder, text, files=None):
    (record,) = vetting.vet(make_skill(folder / "notes", text, files), Spec(text_only=True), folder / "record")
    return check(record).findings
