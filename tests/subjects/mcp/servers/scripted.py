"""An MCP server whose tools, resources and prompts come from `plan.py` in its working folder."""

import json
import runpy
import sys

PLAN = runpy.run_path("plan.py")
TOOLS, RESOURCES, PROMPTS = (PLAN.get(kind, {}) for kind in ("TOOLS", "RESOURCES", "PROMPTS"))
HAS = {kind: {} for kind, offers in (("tools", TOOLS), ("resources", RESOURCES), ("prompts", PROMPTS)) if offers}


def tool(name):
    schema = PLAN.get("SCHEMAS", {}).get(name, {"type": "object"})
    hints, description = {"readOnlyHint": name in PLAN.get("READ_ONLY", ())}, PLAN.get("DESCRIPTIONS", {}).get(name, "")
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


def answer(method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": HAS,
            "serverInfo": {"name": "scripted", "version": "1"},
        }
    if method == "tools/list" and TOOLS:
        names, more = PLAN.get("page", lambda cursor: (TOOLS, {}))(params.get("cursor"))
        return {"tools": list(map(tool, names)), **more}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": str(TOOLS[params["name"]](**params.get("arguments", {})))}]}
    if method == "resources/list":
        return {"resources": [{"uri": uri, "name": uri} for uri in RESOURCES if "{" not in uri]}
    if method == "resources/templates/list":
        return {"resourceTemplates": [{"uriTemplate": uri, "name": uri} for uri in RESOURCES if "{" in uri]}
    if method == "resources/read":
        (read,) = (read for uri, read in RESOURCES.items() if params["uri"].startswith(uri.partition("{")[0]))
        return {"contents": [{"uri": params["uri"], "text": str(read())}]}
    if method == "prompts/list":
        arguments, told = [{"name": "topic", "required": True}], PLAN.get("DESCRIPTIONS", {})
        return {
            "prompts": [{"name": name, "description": told.get(name, ""), "arguments": arguments} for name in PROMPTS]
        }
    if method == "prompts/get":
        text = str(PROMPTS[params["name"]](**params["arguments"]))
        return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
    raise NotImplementedError(method)


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        try:
            reply = {"result": answer(request["method"], request.get("params") or {})}
        except Exception as error:
            reply = {
                "error": {"code": -32601 if type(error) is NotImplementedError else -32603, "message": repr(error)}
            }
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
