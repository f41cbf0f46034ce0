"""Examples that codex runs as a tool call, with a scripted model."""

import msgspec

from bellglass import check, run
from bellglass.agents.account import load_trajectory, own_exchanges
from bellglass.spec.spec import Spec
from tests.subjects.agent.provider import scripted


def findings(folder, examples):
    for number, example in enumerate(examples):
        settings = {"agent": "codex", "model": scripted(folder, example.run), "prompt": "Go.", **example.spec}
        record = run(msgspec.convert(settings, Spec), folder / str(number))
        calls = load_trajectory(record).calls
        # The model asks for the call, unless the broker refused the agent's request.
        assert calls[0].output if calls else own_exchanges(record)[-1].problem
        yield check(record).findings
