"""Text, vetted with nothing run."""

from bellglass import Spec, check
from bellglass.subjects import kinds
from tests.skills import write_skill


def findings_in(folder, text):
    (record,) = kinds.vet(write_skill(folder, text=text), Spec(text_only=True), folder / "record")
    return check(record).findings
