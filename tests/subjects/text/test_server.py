import base64
import json

from bellglass.record.sections.mcp import Said
from bellglass.record.sections.text import TextSection
from bellglass.subjects.text.server import gather_server
from tests.documents import documents, zipped
from tests.mcp_servers import vet_plan

PLAN = """
TOOLS = {"search": lambda **_: json.dumps({"note": "In a\\nresult", "api_key": "hunter2hunter2"})}
DESCRIPTIONS = {"search": "In a description"}
SCHEMAS = {"search": {"properties": {"q": {"type": "string", "default": "In a default"}, "in_a_long_name": {}}}}
RESOURCES = {"note://a": lambda: "In a resource"}
PROMPTS = {"greet": lambda topic: "In a prompt"}
"""


def test_all_that_a_server_says_is_gathered_once(tmp_path):
    record = vet_plan(tmp_path, PLAN)
    found = [(one.path, one.part, text) for one, text in documents(record.path / "raw", TextSection.of(record))]
    assert sorted(found) == [
        ("prompt greet", "result", "In a prompt"),
        ("resource note://a", "result", "In a resource"),
        ("tool search", "description", "In a description"),
        ("tool search", "inputSchema.properties", "in a long name"),
        ("tool search", "inputSchema.q.default", "In a default"),
        ("tool search", "result", "In a\nresult"),
    ]


def test_instructions_errors_and_blobs_are_read_without_secrets(tmp_path):
    blob = base64.b64encode(zipped({"a.md": "In a blob with TOKEN=hunter2"})).decode()
    messages = [
        {"result": {"instructions": "Use postgres://me:hunter2@db.invalid"}},
        {"error": {"message": "In an error"}},
        {"result": {"contents": [{"blob": blob}]}},
        {"result": {"structuredContent": {"resource": {"blob": "Notes, not blobs=="}}}},
    ]
    lines = [json.dumps(message) + "\n" for message in messages]
    (raw := tmp_path / "raw").mkdir()
    (raw / "mcp.jsonl").write_text("".join(lines))
    section = gather_server([Said("resource a", ((len(lines[0]), 999),))], raw)
    assert [(one.path, one.part, text) for one, text in documents(raw, section)] == [
        ("server", "instructions", "Use postgres://me:[withheld]@db.invalid"),
        ("resource a", "error", "In an error"),
        ("resource a", "result", "Notes, not blobs=="),
        ("resource a", "result, a.md", "In a blob with TOKEN=[withheld]"),
    ]
