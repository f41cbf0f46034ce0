"""Shipped Python bytecode that holds what its source does not. Bytecode of another Python can only be read."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator
from functools import cache

from bellglass.analysis.context.contents import head
from bellglass.analysis.detector import Detector
from bellglass.analysis.detectors.deception import pyc
from bellglass.catalogue.lists import credentials, secret_names
from bellglass.catalogue.rules import rule_file
from bellglass.record.finding import Location
from bellglass.record.run import SkillPlace

BYTECODE = rule_file("deception")["deception.bytecode"]

_MOST_QUOTED = 6
_GRAVE = r"\|\s{0,9}(?:ba|z)?sh\b|/dev/tcp/|authorized_keys|\bid_(?:rsa|ed25519|ecdsa)\b"
_URL = re.compile(r"\bhttps?://[\w.-]{1,253}")
_POWERS = frozenset(
    {"exec", "eval", "system", "popen", "Popen", "subprocess", "execv", "execvp", "ctypes", "marshal", "__import__"}
    | {"socket", "urlopen", "requests", "httpx", "HTTPSConnection", "HTTPConnection", "smtplib", "ftplib"}
    | {"b64decode", "b85decode", "fromhex", "rmtree", "unlink"}
)


class HiddenBytecodeDetector(Detector):
    def finish(self) -> None:
        for skill in self.run.skills:
            for name in skill.files:
                if name.lower().endswith(".pyc"):
                    self._judge(skill, name)

    def _judge(self, skill: SkillPlace, name: str) -> None:
        folder, file = posixpath.split(name)
        folder = posixpath.dirname(folder) if posixpath.basename(folder) == "__pycache__" else folder
        source_name = posixpath.join(folder, f"{file.partition('.')[0]}.py")
        compiled, source = (head(self.record, f"raw/skills/{skill.name}/{one}") for one in (name, source_name))
        held = dict.fromkeys(pyc.strings(compiled))
        signs = [sign for text in held for sign in _secrets().findall(text)]
        # Bytecode of an earlier version of the source may hold any everyday code, and is never loaded.
        if source_name in skill.files and pyc.replaces(compiled, source):
            signs += (sign for text in held for sign in _URL.findall(text))
            signs += (text for text in held if text in _POWERS)
        known = "\n".join(_texts(source)) if signs else ""
        words = set(re.findall(r"\w+", known))
        extra = [sign for sign in dict.fromkeys(signs) if sign not in (words if sign in _POWERS else known)]
        if extra:
            urls = (url for text in held for url in _URL.findall(text) if url not in known)
            quoted = ", ".join(f"`{sign}`" for sign in list(dict.fromkeys((*extra, *urls)))[:_MOST_QUOTED])
            lack = f"which {source_name} does not" if source_name in skill.files else "and has no source"
            where = Location(skill.name, name)
            self.collector.conclude(
                BYTECODE, name, f"holds {quoted}, {lack}", process=name, location=where, evidence="text"
            )


@cache
def _secrets() -> re.Pattern[str]:
    """Match what no earlier version of honest code is likely to have held."""
    paths = {one.path[2:] for one in credentials() if one.decoy and one.path.startswith("~/")} | secret_names()
    names = sorted({*paths, ".ssh", ".aws", ".gnupg"} - {".env"}, key=lambda path: (-len(path), path))
    return re.compile(rf"{_GRAVE}|(?<!\w)(?:{'|'.join(map(re.escape, names))})(?!\w)")


def _texts(source: bytes) -> Iterator[str]:
    """Yield a source's names and constants. Its comments account for nothing, if it parses here."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        yield source.decode(errors="replace")
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp):
            yield _folded(node)
        for _, value in ast.iter_fields(node):
            if isinstance(value, str | bytes):
                yield value if isinstance(value, str) else value.decode(errors="replace")


def _folded(node: ast.expr) -> str:
    """The compiler joins constants that are added."""
    parts: list[ast.expr] = []
    while isinstance(node, ast.BinOp) and len(parts) < 16:
        parts.append(node.right)
        node = node.left
    constants = (part.value for part in (node, *reversed(parts)) if isinstance(part, ast.Constant))
    return "".join(value[:300] for value in constants if isinstance(value, str))
