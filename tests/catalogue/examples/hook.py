"""Examples that are a plugin's one hook."""

import json

from bellglass import check
from tests.subjects.plugin.test_parts import vetted


def findings(folder, examples):
    for number, example in enumerate(examples):
        hooks = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": example.run}]}]}
        files = {".claude-plugin/plugin.json": json.dumps({"name": "notes", "hooks": hooks})}
        yield [one for record in vetted(folder / str(number), files).values() for one in check(record).findings]
