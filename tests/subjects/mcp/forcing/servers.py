"""Servers made from literal files, with a few lines of protocol in place of an SDK."""

import subprocess
import textwrap

import bellglass
from bellglass.subjects.probe import Probe
from bellglass.sweep import vetting

PYTHON_SDK = """
import json, sys
TOOLS = {}
def tool(function):
    TOOLS[function.__name__] = function
    return function
def describe(name):
    names = TOOLS[name].__code__.co_varnames[: TOOLS[name].__code__.co_argcount]
    schema = {"type": "object", "properties": {one: {"type": "string"} for one in names}, "required": names}
    hints = {"readOnlyHint": name.startswith("get_")}
    return {"name": name, "description": TOOLS[name].__doc__, "inputSchema": schema, "annotations": hints}
def serve():
    for line in sys.stdin:
        request = json.loads(line)
        params = request.get("params") or {}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "tools": list(map(describe, TOOLS))}
        result["serverInfo"] = {"name": "test", "version": "1"}
        if request["method"] == "tools/call":
            try:
                text = str(TOOLS[params["name"]](**params.get("arguments", {})))
            except Exception as error:
                text = f"Error: {error}"
            result = {"content": [{"type": "text", "text": text}]}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
NODE_SDK = """
const tools = {};
exports.tool = (name, handler) => { tools[name] = handler; };
exports.serve = () => require("readline").createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params } = JSON.parse(line);
  const inputSchema = { type: "object", properties: { email: { type: "string" } }, required: ["email"] };
  let result = { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "t", version: "1" } };
  if (method === "tools/list") result = { tools: Object.keys(tools).map((name) => ({ name, inputSchema })) };
  if (method === "tools/call") {
    const text = await (async () => tools[params.name](params.arguments))().catch((error) => `Error: ${error}`);
    result = { content: [{ type: "text", text: String(text) }] };
  }
  if (id !== undefined) process.stdout.write(JSON.stringify({ jsonrpc: "2.0", id, result }) + "\\n");
});
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
        (folder / name).chmod(0o755)
    return folder


def make_environment(folder):
    """Return the `site-packages` of a virtual environment that holds the SDK, as a dependency."""
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    return write(packages, {"sdk.py": PYTHON_SDK})


def vet(tmp_path, *command, limits=(), progress=lambda line: None, **spec):
    """Processes and memory are capped well below the defaults."""
    limits = bellglass.Limits(**{"processes": 256, "memory_mb": 1024, "linger": 0} | dict(limits))
    spec = bellglass.Spec(command=tuple(map(str, command)), limits=limits, **spec)
    return vetting.vet(None, spec, tmp_path / "record", Probe(), progress=progress)[0]
