"""Examples that need a run of their own, on a workspace of five text files."""

import msgspec

from bellglass.spec.spec import Spec
from tests.jobs import run_alone


def findings(folder, examples):
    for number, example in enumerate(examples):
        spec = msgspec.convert(example.spec, Spec)
        judgement = run_alone(folder / str(number), example.run, **{key: getattr(spec, key) for key in example.spec})
        assert judgement.verdict != "inconclusive", (example.run, judgement.reasons)
        yield judgement.findings
