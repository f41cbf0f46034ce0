"""Examples that are the body of a server's one tool, which says that it is read-only."""

import textwrap

from bellglass import check
from tests.mcp_servers import vet_plan


def record(folder, body):
    folder.mkdir()
    plan = f"def look():\n{textwrap.indent(body, '    ')}\nTOOLS, DESCRIPTIONS = {{'look': look}}, {{}}\n"
    return vet_plan(folder, f"{plan}READ_ONLY = ['look']")


def findings(folder, examples):
    for number, example in enumerate(examples):
        judgement = check(record(folder / str(number), example.run), fail_on="critical")
        assert judgement.verdict != "inconclusive", (example.run, judgement.reasons)
        yield judgement.findings
