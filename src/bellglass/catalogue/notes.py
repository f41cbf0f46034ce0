"""What each rule lets pass and cannot see, in words."""

import tomllib
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path


@cache
def all_notes() -> dict[str, list[str]]:
    """Return the paragraphs of each note, by the patterns of the rules that it is about."""
    notes = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {about: [" ".join(text.split()) for text in texts] for about, texts in notes.items()}


def is_about(patterns: str, rule_id: str) -> bool:
    return any(fnmatchcase(rule_id, pattern) for pattern in patterns.split())


def notes_on(rule_id: str) -> list[str]:
    return [text for about, texts in all_notes().items() if is_about(about, rule_id) for text in texts]
