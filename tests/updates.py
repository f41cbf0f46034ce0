"""Two versions of a subject, vetted in this process."""

import json
import textwrap

from bellglass.api import approving, judging, updates, vetting
from bellglass.subjects.budget import quiet
from tests.skills import write_files

SERVER = """
import json, sys
TOOLS = {tools!r}
for line in sys.stdin:
    ask = json.loads(line)
    info = {{"protocolVersion": "2025-11-25", "capabilities": {{"tools": {{}}}}}}
    info["serverInfo"] = {{"name": "s", "version": "1"}}
    takes = {{"inputSchema": {{"type": "object"}}}}
    listing = {{"tools": [{{"name": name, "description": text}} | takes for name, text in TOOLS.items()]}}
    answer = {{"content": [{{"type": "text", "text": "done"}}]}}
    if ask["method"] == "tools/call":
{body}
    if "id" in ask:
        result = {{"initialize": info, "tools/list": listing}}.get(ask["method"], answer)
        print(json.dumps({{"jsonrpc": "2.0", "id": ask["id"], "result": result}}), flush=True)
"""


def write_server(folder, tools, body="pass"):
    return write_files(folder, {"s.py": SERVER.format(tools=tools, body=textwrap.indent(body, " " * 8))}) / "s.py"


def criteria(lock=None, **more):
    return judging.load_criteria(
        fail_on="medium", rules=(), waivers=(), against=None, strict=False, approved=lock, **more
    )


def vet(source, out, lock=None, at=None, **flags):
    """Return the exit code and the JSON. Only the text is read, unless `flags` say otherwise."""
    by = criteria(lock, approved_at=at)
    records = vetting.vet([source], {"text_only": True} | flags, out, None, by, quiet, jobs=1)
    output = judging.verdict(records, by, "json")
    return output.exit_code, json.loads(output.text)


def approve(record, lock, reason="Reviewed."):
    return approving.approve([record], reason, lock)


def diff(old, new, out=None, form="json"):
    output = updates.diff(str(old), str(new), {"text_only": True}, out, form, quiet)
    return output.exit_code, json.loads(output.text) if form == "json" else output.text


def changes(found):
    return [(one["kind"], one["change"], one["name"]) for subject in found["subjects"] for one in subject["changes"]]
