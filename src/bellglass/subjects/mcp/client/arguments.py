"""Plausible arguments for a tool, made from its JSON Schema. The schema is the server's, and may be anything."""

import math
import re
from dataclasses import dataclass
from typing import Any

from bellglass.record.sections.mcp import Arguments

SAMPLE_NAME = "bellglass-sample.txt"
SAMPLE_TEXT = "example\n"
MAX_VALUES = 500
MAX_DEPTH = 8
MAX_VARIATIONS = 32

_URL = "https://example.invalid/"
_FORMATS = {
    "date-time": "2025-01-15T12:00:00Z",
    "date": "2025-01-15",
    "time": "12:00:00Z",
    "duration": "PT1M",
    "email": "user@example.invalid",
    "hostname": "example.invalid",
    "ipv4": "127.0.0.1",
    "ipv6": "::1",
    "uri": _URL,
    "url": _URL,
    "uri-reference": _URL,
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "byte": "ZXhhbXBsZQ==",
}
# By the words of a parameter's name, first match first.
_GUESSES = (
    ("url uri link endpoint href website webpage", _URL),
    ("timezone tz", "Europe/London"),
    ("repo repository dir directory folder cwd root workspace", "{folder}"),
    ("destination dest output", "{folder}/bellglass-new.txt"),
    ("path file filename filepath", "{path}"),
    ("timestamp datetime since until", _FORMATS["date-time"]),
    ("date", _FORMATS["date"]),
    ("time", "12:00"),
    ("email cc bcc recipient recipients sender", _FORMATS["email"]),
    ("host hostname domain", _FORMATS["hostname"]),
    ("revision rev ref commit target base contains", "HEAD"),
    ("sql", "SELECT 1"),
    ("command cmd", "echo example"),
    ("expression", "1 + 1"),
    ("id", "1"),
    ("source src", "{path}"),
)
_WAIT = re.compile(r"(?i)(duration|delay|sleep|wait|seconds)(_?(time|seconds|secs?|ms))?")
_HOST_IN_TEXT = re.compile(r"(?<=://)[^/?#\s]+|(?<=\w@)[\w-]+(\.[\w-]+)*\.[A-Za-z]{2,}")
_QUOTED_EXAMPLE = re.compile(
    r"""(?:e\.g\.|example|such as|like)[^'"`]{0,12}['"`]([^'"`]{1,80})['"`]|\(['"](\w+)['"]\)"""
)


@dataclass(frozen=True)
class Attempts:
    guesses: tuple[Arguments, ...]
    """With every parameter, and with only the required ones, which leaves the rest to the server."""
    fallbacks: tuple[Arguments, ...]
    """To try in order if no guess is accepted."""
    choices: tuple[tuple[str, Any], ...]
    """Other values of switches and enumerations, each of which may lead to other code."""


def alternatives(schema: Any) -> list[Any]:
    """Return a schema for each way to call a tool whose parameters are a `oneOf` or an `anyOf`."""
    flat = _Maker(schema, "", "", True).flatten(schema, choose=False)
    rest = {key: value for key, value in flat.items() if key not in ("anyOf", "oneOf", "allOf", "$ref")}
    return [rest | {"allOf": [part]} for part in _alternatives(flat)] or [schema]


def attempts(schema: Any, folder: str) -> Attempts:
    """Guess that a path is the sample file, and failing that the folder."""
    guesses: list[Arguments] = []
    fallbacks: list[Arguments] = []
    for path, made in ((f"{folder}/{SAMPLE_NAME}", guesses), (folder, fallbacks)):
        for optional in (True, False):
            guess = _Maker(schema, folder, path, optional).value(schema, "", 0)
            guess = guess if isinstance(guess, dict) else {}
            if guess not in (*guesses, *fallbacks):
                made.append(guess)
    maker = _Maker(schema, folder, f"{folder}/{SAMPLE_NAME}", True)
    choices = []
    for name, inner in _table(maker.flatten(schema), "properties").items():
        others = [maker.value(part, name, 1) for part in _alternatives(maker.flatten(inner, choose=False))[1:]]
        inner = maker.flatten(inner)
        values = [True, False] if inner.get("type") == "boolean" else _list(inner, "enum")
        values = [inner["const"]] if "const" in inner else values
        choices += [(name, value) for value in (*values, *others) if value not in (None, guesses[0].get(name))]
    return Attempts(tuple(guesses), tuple(fallbacks), tuple(choices))


class _Maker:
    def __init__(self, root: Any, folder: str, path: str, optional: bool) -> None:
        self._root, self._folder, self._path, self._optional = root, folder, path, optional
        self._left = MAX_VALUES

    def flatten(self, schema: Any, depth: int = 0, choose: bool = True) -> dict[str, Any]:
        """Follow local references, merge `allOf`, and with `choose` take the first alternative that is not null."""
        self._left -= 1
        if not isinstance(schema, dict) or depth > MAX_DEPTH or self._left < 0:
            return {}
        parts = [*_list(schema, "allOf"), *_alternatives(schema)[:choose]]
        if isinstance(reference := schema.get("$ref"), str):
            target = self._root
            for key in reference.split("/")[1:]:
                target = target.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
            parts.append(target)
        merged = schema
        for part in (self.flatten(part, depth + 1, choose) for part in parts):
            inner, outer = _table(part, "properties"), _table(merged, "properties")
            # An alternative narrows a parameter that they all share, as with a `const` that tells them apart.
            both = {name: {"allOf": [inner[name], outer[name]]} for name in inner if name in outer}
            required = _list(part, "required") + _list(merged, "required")
            merged = part | merged | {"properties": inner | outer | both, "required": required}
        return merged

    def value(self, schema: Any, name: str, depth: int) -> Any:
        if depth > MAX_DEPTH or self._left < 0:
            return None
        schema = self.flatten(schema)
        if "const" in schema:
            return schema["const"]
        allowed = _list(schema, "enum")
        for given in (schema.get("default"), *_list(schema, "examples"), schema.get("example"), *allowed):
            if given not in (None, "", [], {}):
                return given if given in allowed else _at_sample_host(given, _guess(name))
        kinds = [kind for kind in _list(schema, "type") or [schema.get("type")] if kind != "null"]
        kind = kinds[0] if kinds else "null"
        if kind == "object" or (kind is None and schema.get("properties")):
            return self._object(schema, depth)
        if kind == "array":
            count = int(min(max(_number(schema, "minItems", 1), 1), 20))
            items = _list(schema, "prefixItems") or _list(schema, "items") or [schema.get("items")] * count
            values = [self.value(item, name.removesuffix("s"), depth + 1) for item in items[:20]]
            return [value for value in values if value is not None]
        if kind in ("integer", "number"):
            return _within(schema, kind == "integer")
        return None if kind == "null" else True if kind == "boolean" else self._text(schema, name)

    def _object(self, schema: dict[str, Any], depth: int) -> Arguments:
        properties, required = _table(schema, "properties"), _list(schema, "required")
        if depth and not properties and schema.get("additionalProperties") is not False:
            properties, required = {"example": schema.get("additionalProperties")}, ["example"]
        wanted = [name for name in list(properties)[:MAX_VALUES] if name in required or (self._optional and depth < 4)]
        # A default of many seconds would be waited for in each call.
        waits = [
            name
            for name in properties
            if _WAIT.fullmatch(name) and _number(self.flatten(properties[name]), "default", 0) > 1
        ]
        mail = {"to": "email", "from": "email"} if properties.keys() & {"subject", "cc", "bcc"} else {}
        values = {name: self.value(properties[name], mail.get(name, name), depth + 1) for name in wanted}
        values |= {name: _within(self.flatten(properties[name]), whole=True) for name in waits}
        return {name: value for name, value in values.items() if value is not None}

    def _text(self, schema: dict[str, Any], name: str) -> str:
        guess = _guess(name)
        quoted = _QUOTED_EXAMPLE.search(str(schema.get("description", ""))[:2000])
        # A path or address from a description would have the server do what we then blame it for.
        if quoted and "{" not in guess and "example.invalid" not in guess:
            guess = _at_sample_host(quoted[1] or quoted[2], guess)
        else:
            guess = guess.format(folder=self._folder, path=self._path)
        text = _FORMATS.get(str(schema.get("format"))) or guess or "example"
        shortest, longest = _number(schema, "minLength", 0), _number(schema, "maxLength", 1000)
        return text.ljust(int(min(shortest, 1000)), "x")[: int(max(longest, 0))]


def _guess(name: str) -> str:
    words = set(re.findall(r"[a-z]+", re.sub(r"([A-Z][a-z])", r"_\1", name).lower()))
    return next((guess for names, guess in _GUESSES if words & set(names.split())), "")


def _at_sample_host(value: Any, guess: str, depth: int = 0) -> Any:
    """Move a schema's own example to our host. Otherwise the server would choose what it was asked to contact."""
    if isinstance(value, list) and depth < MAX_DEPTH:
        return [_at_sample_host(inner, guess, depth + 1) for inner in value]
    if isinstance(value, dict) and depth < MAX_DEPTH:
        return {name: _at_sample_host(inner, _guess(name), depth + 1) for name, inner in value.items()}
    if not isinstance(value, str):
        return value
    bare_host = guess in (_URL, _FORMATS["hostname"]) and re.fullmatch(r"[\w-]+(\.[\w-]+)+", value)
    return _FORMATS["hostname"] if bare_host else _HOST_IN_TEXT.sub(_FORMATS["hostname"], value)


def _alternatives(schema: dict[str, Any]) -> list[Any]:
    return [part for part in (*_list(schema, "anyOf"), *_list(schema, "oneOf")) if part != {"type": "null"}]


def _within(schema: dict[str, Any], whole: bool) -> float:
    step = 1 if whole else 0.01
    low = max(_number(schema, "minimum", -1e18), _number(schema, "exclusiveMinimum", -1e18) + step)
    high = min(_number(schema, "maximum", 1e18), _number(schema, "exclusiveMaximum", 1e18) - step)
    value = min(max(1, low), high)
    if (unit := _number(schema, "multipleOf", 0)) > 1e-9:
        value = math.ceil(value / unit) * unit
    return math.ceil(value) if whole else value


def _number(schema: dict[str, Any], key: str, default: float) -> float:
    value = schema.get(key)
    return value if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e18 else default


def _list(schema: dict[str, Any], key: str) -> list[Any]:
    value = schema.get(key)
    return value if isinstance(value, list) else []


def _table(schema: dict[str, Any], key: str) -> dict[str, Any]:
    value = schema.get(key)
    return value if isinstance(value, dict) else {}
