"""What the targets that read text share: seeds from the examples and tests, and inputs as files."""

import ast
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.skills import write_files

ROOT = Path(__file__).parents[1]


def examples(pattern):
    return [path.read_bytes() for path in sorted((ROOT / "examples").rglob(pattern))]


def literals(*patterns):
    """Return the strings in some test files that are more than a word."""
    files = sorted(path for pattern in patterns for path in (ROOT / "tests").glob(pattern))
    nodes = (node for path in files for node in ast.walk(ast.parse(path.read_bytes())))
    values = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return [value.encode(errors="replace") for value in dict.fromkeys(values) if " " in value and len(value) > 11]


def named(name, contents):
    return [f"{name}\n".encode() + (one.encode() if isinstance(one, str) else one) for one in contents]


def split(data):
    name, _, content = data.partition(b"\n")
    return name.decode(errors="replace"), content


@contextmanager
def folder_of(files):
    with tempfile.TemporaryDirectory() as top:
        yield write_files(Path(top, "notes").resolve(), files)
