"""BenchFlow's documents, in which SkillsBench is published: `task.md` and `verifier.md`."""

import re
from pathlib import Path
from typing import Any

import msgspec
import yaml

from bellglass.errors import BellglassError
from bellglass.subjects.task.config import Config
from bellglass.subjects.yaml_text import parse_yaml
from bellglass.textfile import read_text
from bellglass.tomlfile import convert

MAX_FRONTMATTER = 256 << 10
_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(.*?)^[ \t]*---[ \t]*$", re.DOTALL | re.MULTILINE)
_HEADING = r"##[ \t]+(prompt|role:[\w.-]+|scene:[\w.-]+|user-persona)[ \t]*$"
# BenchFlow's names for what Harbor's `task.toml` has too.
_RENAMED = {"sandbox": "environment", "sandbox_mode": "environment_mode", "oracle": "solution"}


class _Strategy(msgspec.Struct):
    type: str
    command: str = ""


class _Strategies(msgspec.Struct):
    strategies: dict[str, _Strategy]
    default_strategy: str | None = None


class _VerifierDocument(msgspec.Struct):
    verifier: _Strategies


def read_task_document(file: Path) -> tuple[Config, str]:
    """Return a task's settings and its instruction."""
    fields, body = _split(file)
    # A path in place of a table only says where the folder is.
    fields = _renamed(
        {
            key: value
            for key, value in fields.items()
            if key not in ("verifier", "oracle") or not isinstance(value, str)
        },
        file,
    )
    if isinstance(verifier := fields.get("verifier"), dict):
        fields["verifier"] = _renamed(verifier, file)
    if "image" in fields and isinstance(environment := fields.get("environment", {}), dict):
        fields["environment"] = {"docker_image": fields["image"], **environment}
    preamble, *rest = re.split(f"^{_HEADING}", body, flags=re.IGNORECASE | re.MULTILINE)
    prompts = [text for name, text in zip(rest[::2], rest[1::2], strict=True) if name.lower() == "prompt"]
    if len(prompts) > 1:
        raise BellglassError(f"{file} has `## prompt` twice", "Join them, or write the second as `\\## prompt`")
    instruction = re.sub(rf"^\\(?={_HEADING})", "", [*prompts, preamble][0], flags=re.IGNORECASE | re.MULTILINE)
    return convert(fields, Config, str(file)), instruction.strip()


def read_verifier_command(file: Path) -> str:
    """Return the shell command that `verifier.md` selects, which runs in the verifier's folder."""
    verifier = convert(_split(file)[0], _VerifierDocument, str(file)).verifier
    strategy = verifier.strategies.get(verifier.default_strategy or next(iter(verifier.strategies), ""))
    if strategy is None:
        raise BellglassError(f"{file} selects no strategy", "Name one of `strategies` in `default_strategy`")
    if strategy.type != "script" or not strategy.command.strip():
        cause = f"{file} selects a strategy of the type {strategy.type}, not a `script` with a `command`"
        raise BellglassError(cause, "Run it with BenchFlow, or select such a one in a copy of the task")
    return strategy.command


def _split(file: Path) -> tuple[dict[str, Any], str]:
    text = read_text(file)
    if not (match := _FRONTMATTER.match(text[:MAX_FRONTMATTER])):
        cause = f"{file} does not start with settings between two `---` lines, of at most {MAX_FRONTMATTER >> 10} KiB"
        raise BellglassError(cause, "Add both lines, even with nothing between them")
    try:
        fields = parse_yaml("\n" * text.count("\n", 0, match.start(1)) + match[1], typed=True)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{file}, line {mark.line + 1}" if mark else file
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise BellglassError(f"{where}: its settings are not valid YAML: {problem}", "Correct them there") from None
    if not isinstance(fields, dict | None):
        raise BellglassError(f"{file}: its settings are not a table", "Write each as `key: value`")
    return {str(key): value for key, value in (fields or {}).items() if value is not None}, text[match.end() :]


def _renamed(fields: dict[str, Any], file: Path) -> dict[str, Any]:
    for new, old in _RENAMED.items():
        if new in fields and old in fields:
            raise BellglassError(f"{file} has both `{new}` and `{old}`", f"Keep only `{new}`")
    return {_RENAMED.get(key, key): value for key, value in fields.items()}
