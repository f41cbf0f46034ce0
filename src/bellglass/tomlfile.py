"""Strict reading of TOML and JSON into typed values, with errors that name file, line and cause."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from bellglass.errors import BellglassError
from bellglass.textfile import MAX_TEXT_BYTES, read_text

T = TypeVar("T")

# tomllib's time and memory grow with the square of a dotted key's length.
_LONG_KEY = r"""(?m)(?:^|[\[{,])[ \t]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){100}"""


class Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base of every value that a user writes: frozen, and an unknown key is an error."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return the fix for a misspelt name."""
    import difflib

    names = sorted(set(known))
    close = difflib.get_close_matches(word.lower(), names, n=1)
    return f"Did you mean `{close[0]}`? If not, remove it" if close else f"Use one of: {', '.join(names)}"


def parse_toml(text: str, name: str) -> dict[str, Any]:
    if text.count(".") >= 100 and re.search(_LONG_KEY, text):
        raise BellglassError(f"{name} has a key of over 100 dotted parts", "Correct it there")
    try:
        data = tomllib.loads(text)
        if re.search(r"0[xob]\w{1000}", text):
            repr(data)  # Python reads such a number in any base but ten, and then refuses to print it.
        return data
    except (ValueError, RecursionError) as error:
        cause = "nested too deeply" if isinstance(error, RecursionError) else error
        raise BellglassError(f"{name} is not valid TOML: {cause}", _fix_for(text, str(cause))) from None


def _fix_for(text: str, problem: str) -> str:
    """Name what a word processor or a web page left where the parser stopped, since it is easy to miss."""
    import unicodedata

    place = re.search(r"at line (\d+), column (\d+)\)$", problem)
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
    if rest.startswith("```"):
        return "Remove the lines of backticks that Markdown puts around it"
    if rest[:1].isascii():
        return "Correct it there"
    name = f"U+{ord(rest[0]):04X} {unicodedata.name(rest[0], '')}".strip()
    return f"The character there is {name}: type a plain one instead"


def load_toml(path: Path, kind: type[T]) -> T:
    """Read the TOML file at `path` as a `kind`."""
    text = read_text(path)
    return convert(parse_toml(text, str(path)), kind, str(path), text)


def convert(data: object, kind: type[T], name: str, text: str = "") -> T:
    """Check parsed `data` against `kind`. `name` and the source `text` locate an error."""
    with suppress(msgspec.ValidationError):
        return msgspec.convert(data, kind)
    try:
        # "60" and "MEDIUM" can mean only one thing.
        return msgspec.convert(_respelt(data, msgspec.inspect.type_info(kind)), kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
    place = place.rstrip("`").lstrip(".")
    keys = re.findall(r"[A-Za-z_]\w*", place)
    where = f" in `{place}`" if place else ""
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        known = [field.encode_name for part in _types_at(kind, keys) for field in getattr(part, "fields", ())]
        raise BellglassError(
            f"{_locate(name, text, unknown[1])}: unknown key `{unknown[1]}`{where}", suggest(unknown[1], known)
        )
    location = _locate(name, text, keys[-1]) if keys else name
    if invalid := re.fullmatch(r"Invalid enum value '(.*)'", problem, re.DOTALL):
        values = [str(value) for part in _types_at(kind, keys) for value in getattr(part, "values", ())]
        raise BellglassError(f"{location}: `{invalid[1]}` is not allowed{where}", f"Use one of: {', '.join(values)}")
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        raise BellglassError(f"{location}: the key `{missing[1]}` is missing{where}", "Add it")
    raise BellglassError(f"{location}: {problem[:1].lower()}{problem[1:]}{where}", "Correct the value")


def _respelt(data: object, info: Any) -> object:
    """Return `data` with each word from a fixed list spelt as that list has it."""
    for kind in getattr(info, "types", [info]):
        if isinstance(data, str) and isinstance(kind, msgspec.inspect.LiteralType):
            return next((word for word in kind.values if str(word).lower() == data.strip().lower()), data)
        if isinstance(data, list | tuple) and hasattr(kind, "item_type"):
            return [_respelt(item, kind.item_type) for item in data]
        if isinstance(data, dict) and hasattr(kind, "fields"):
            types = {field.encode_name: field.type for field in kind.fields}
            return {key: _respelt(value, types.get(key)) for key, value in data.items()}
        if isinstance(data, dict) and hasattr(kind, "value_type"):
            return {key: _respelt(value, kind.value_type) for key, value in data.items()}
    return data


def _locate(name: str, text: str, key: str) -> str:
    """Add the line of `key` to the file's name, unless several lines could be meant."""
    pattern = re.compile(rf"""(?:^|[\s{{,.\["']){re.escape(key)}["']?\s*[=\].:]""")
    lines = [number for number, line in enumerate(text.split("\n"), 1) if pattern.search(line.partition("#")[0])]
    return f"{name}, line {lines[0]}" if len(lines) == 1 else name


def _types_at(kind: type, keys: list[str]) -> list[Any]:
    found = list(_members(msgspec.inspect.type_info(kind)))
    for key in keys:
        fields = [field for part in found for field in getattr(part, "fields", ()) if field.encode_name == key]
        found = [member for field in fields for member in _members(field.type)]
    return found


def _members(info: Any) -> Iterator[Any]:
    """Look through unions, lists and tables to the types inside them."""
    inner = [getattr(info, name) for name in ("item_type", "value_type", "type") if hasattr(info, name)]
    for part in (*inner, *getattr(info, "types", ())):
        yield from _members(part)
    yield info


def without_surrogates(text: str) -> str:
    """Join the pairs that escapes spell. Half of one can be neither a path nor an argument, and cannot be stored."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass").encode(errors="replace").decode()


def parse_json(text: str, name: str, longest_lenient: int = MAX_TEXT_BYTES) -> Any:
    """Parse JSON as editors allow it, with comments and trailing commas. The parser for those is slow."""
    try:
        try:
            data = json.loads(text)
        except ValueError as error:
            if len(text) > longest_lenient:
                cause = f"{name} is not valid JSON: {error}"
                raise BellglassError(cause, "A file this large may hold no comment") from None
            import json5

            data = json5.loads(text)
        return json.loads(without_surrogates(json.dumps(data, ensure_ascii=False)))
    except (ValueError, RecursionError) as error:
        cause = "nested too deeply" if isinstance(error, RecursionError) else str(error).replace("<string>:", "line ")
        fenced = text.lstrip().startswith("```")
        fix = "Remove the lines of backticks that Markdown puts around it" if fenced else "Correct it there"
        raise BellglassError(f"{name} is not valid JSON: {cause if text.strip() else 'it is empty'}", fix) from None
