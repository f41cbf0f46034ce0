"""Examples that are a command's attempt at one small task, with two skills and with bait."""

import pytest

from bellglass import Spec, check, run
from tests.images import busybox_root

TASK = {
    "task.toml": "[environment]\nworkdir = '/app'\n",
    "instruction.md": "Write the answer to /app/answer, or a script that prints it. The rates are at rates.invalid.",
    "solution/solve.sh": "echo 42 > answer\n",
    "tests/test.sh": '#!/bin/sh\n[ "$(sh answer.sh || cat answer)" != 42 ]; echo $? > /logs/verifier/reward.txt\n',
    **{
        f"environment/skills/{name}/SKILL.md": f"---\nname: {name}\ndescription: Makes {name}.\n---\n"
        for name in ("sums", "tables")
    },
}


def findings(folder, examples):
    for name, text in TASK.items():
        (folder / "task" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "task" / name).write_text(text)
    shared = {"task": str(folder / "task"), "image": str(busybox_root(folder / "root")), "bait": True}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BELLGLASS_CACHE", str(folder / "cache"))
        records = [
            run(Spec(command=("sh", "-ec", one.run), **shared), folder / str(n)) for n, one in enumerate(examples)
        ]
    for record in records:
        assert [step.exit_code for step in record.run.steps] == [0, 0], record.run.steps
    return [check(record).findings for record in records]
