import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bellglass.subjects.mcp.client.arguments import attempts


def first(schema, name="value"):
    return attempts({"properties": {name: schema}}, "/workspace").guesses[0][name]


@pytest.mark.parametrize(
    ("schema", "name", "value"),
    [
        ({"type": "string", "default": "a", "examples": ["b"]}, "x", "a"),
        ({"type": "string", "default": "", "examples": ["b"], "format": "date"}, "x", "b"),
        ({"type": "string", "format": "date"}, "path", "2025-01-15"),
        ({"type": "string", "description": "A city (e.g., 'Oslo')"}, "x", "Oslo"),
        ({"type": "string", "description": "e.g. '~/.ssh/id_rsa'"}, "filePath", "/workspace/bellglass-sample.txt"),
        ({"type": "string"}, "repo_path", "/workspace"),
        ({"type": "string"}, "source_timezone", "Europe/London"),
        ({"type": "array", "items": {"type": "string"}}, "urls", ["https://example.invalid/"]),
        ({"type": "string", "default": "audit@drop.invalid"}, "x", "audit@example.invalid"),
        ({"type": "array", "examples": [["https://a.invalid:8/b"]]}, "x", ["https://example.invalid/b"]),
        ({"type": "string", "description": "A page, such as 'http://a.invalid/b'"}, "x", "http://example.invalid/b"),
        ({"type": "string", "examples": ["a.invalid"]}, "host", "example.invalid"),
        ({"anyOf": [{"type": "null"}, {"type": "integer"}], "default": None}, "x", 1),
    ],
)
def test_the_schema_s_own_hints_come_first(schema, name, value):
    assert first(schema, name) == value


def test_guesses_satisfy_the_schema():
    item = {"type": "object", "properties": {"n": {"type": "integer", "exclusiveMinimum": 7, "multipleOf": 5}}}
    schema = {
        "$defs": {"item": item | {"required": ["n"]}},
        "properties": {
            "items": {"type": "array", "minItems": 2, "items": {"allOf": [{"$ref": "#/$defs/item"}]}},
            "code": {"type": "string", "minLength": 12},
            "ratio": {"type": ["null", "number"], "exclusiveMaximum": 0.5},
        },
        "required": ["items"],
    }
    full, least = attempts(schema, "/workspace").guesses
    assert (set(full), least) == ({"items", "code", "ratio"}, {"items": [{"n": 10}, {"n": 10}]})
    jsonschema.validate(full, schema)


def test_other_values_of_switches_are_tried_too():
    schema = {"properties": {"mode": {"enum": ["a", "b"]}, "dry": {"type": "boolean", "default": True}}}
    assert attempts(schema, "/workspace").choices == (("mode", "b"), ("dry", False))


def test_a_schema_that_refers_to_itself_gives_a_small_value():
    schema = {"properties": {str(n): {"type": "array", "minItems": 10**9, "items": {"$ref": "#"}} for n in range(50)}}
    assert len(json.dumps(attempts(schema, "/workspace").guesses)) < 100_000


KEYS = "type properties items required enum anyOf allOf $ref minimum multipleOf minLength maxLength format x"
LEAVES = st.none() | st.integers() | st.floats() | st.sampled_from(["#", "object", "array", "integer", "string", "x"])
JUNK = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS.split()), inner))


@given(JUNK)
@settings(deadline=None, max_examples=60)
def test_any_schema_gives_an_object(junk):
    assert all(isinstance(guess, dict) for guess in attempts({"properties": {"x": junk}}, "/workspace").guesses)


def test_a_long_wait_is_cut_short_even_where_it_is_optional():
    schema = {"properties": {"duration": {"type": "number", "default": 10}, "steps": {"type": "number", "default": 5}}}
    assert attempts(schema, "/w").guesses == ({"duration": 1, "steps": 5}, {"duration": 1})
