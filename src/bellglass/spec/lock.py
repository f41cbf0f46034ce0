"""The lock file: which content of which subjects a team has approved, and why."""

import re
from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import Meta

from bellglass.errors import BellglassError
from bellglass.record.finding import Severity
from bellglass.tomlfile import Strict, convert, parse_toml

FORMAT = 1
_HEADING = "# What has been approved, and why. `bellglass approve` writes this file; review each change to it.\n"
_TOKEN = (
    r"(?m)^(?P<above>(?:#.*\n){0,200})(?P<header>\[approved\..*?\])(?=[ \t]*(?:#[^\]\n]*)?$)|(?P<comment>#.*)"
    r'''|"""(?s:.*?)"""|"(?:[^"\\\n]|\\.)*"'''
    r"|'''(?s:.*?)'''|'[^'\n]*'"
)

Hash = Annotated[str, Meta(pattern=r"^(?:[0-9a-f]{64})?\Z")]


class AcceptedFinding(Strict, frozen=True, order=True, omit_defaults=True):
    rule: str
    severity: Severity
    resource: str
    secret: str = ""
    """Which secret, if the finding is about one. `resource` is then where it goes."""
    quote: str = ""
    """The start of what was said or run, for readers."""
    hash: str = ""
    """Of all of that."""


class Approval(Strict, frozen=True, kw_only=True, omit_defaults=True):
    source: str
    """A repository or a package; or a path, from the lock file's folder or from `~`."""
    file: str = ""
    """Within a repository, a package or a plugin."""
    plugin: str = ""
    kind: Annotated[str, Meta(pattern=r"^[a-z-]+\Z")]
    name: str
    runs: str = ""
    version: str = ""
    reason: Annotated[str, Meta(pattern=r"\S")]
    verdict: str = ""
    """That of the record which was reviewed."""
    content: Hash = ""
    """Empty if the subject has no fixed content, and must be vetted each time."""
    code: Hash = ""
    """Of all but its prose. `gaps` stay accepted for as long as this is the same."""
    program: Hash = ""
    release: Annotated[str, Meta(pattern=r"^(?:\d[\w.!+-]*)?\Z")] = ""
    """With `program`, what `guard` will start."""
    hosts: tuple[str, ...] = ()
    credentials: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    installs: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    findings: tuple[AcceptedFinding, ...] = ()
    tools: dict[str, str] = {}
    offers: dict[str, str] = {}
    """A hash of each prompt and resource."""
    descriptions: dict[str, str] = {}
    """Of each tool, to be read in a review and shown beside a changed one."""

    @property
    def identity(self) -> tuple[str, ...]:
        """A subject chooses its own name, but not where it comes from."""
        return self.source, self.file, self.plugin, self.kind, self.name, self.runs


class _Lock(Strict, frozen=True):
    format: int
    approved: dict[str, Approval] = {}


def parse_lock(text: str, name: str) -> list[Approval]:
    conflict = re.search(r"(?m)^<{7} ", text) if "\n=======" in text else None
    if conflict and re.search(r"(?m)^={7}$", text[conflict.start() :]):
        line = text.count("\n", 0, conflict.start()) + 1
        raise BellglassError(f"{name}, line {line}: a merge is unfinished", "Keep one entry for each subject")
    data = parse_toml(text, name)
    if "format" not in data:
        raise BellglassError(f"{name} is not a lock file: it has no `format`", "Make one with `bellglass approve`")
    if str(data["format"]) != str(FORMAT):
        newer = isinstance(data["format"], int) and data["format"] > FORMAT
        cause = f"{name} has lock format {data['format']!r}, and this Bellglass reads format {FORMAT}"
        raise BellglassError(cause, "Upgrade Bellglass" if newer else f"Set `format = {FORMAT}`")
    entries = convert(data, _Lock, name, text).approved
    first: dict[tuple[str, ...], str] = {}
    for title, entry in entries.items():
        if first.setdefault(entry.identity, title) != title:
            raise BellglassError(f"{name}: `{title}` and `{first[entry.identity]}` are one subject", "Keep one of them")
    return list(entries.values())


def dump_lock(approvals: Iterable[Approval], earlier: str = "") -> str:
    """Write each under a title of its own, so that branches merge. The comments of the `earlier` text are kept."""
    import tomli_w

    comments = _comments(earlier)
    entries: dict[str, str] = {}
    for one in sorted(approvals, key=lambda one: one.identity):
        title = " ".join(filter(None, (one.source, one.file, one.plugin, one.kind, one.name)))
        while title in entries:
            title += f" {one.runs}"
        entries[title] = comments.pop(title, "") + tomli_w.dumps({"approved": {title: msgspec.to_builtins(one)}})
    return "\n".join([f"{_HEADING}{''.join(comments.values())}format = {FORMAT}\n", *entries.values()])


def _comments(text: str) -> dict[str, str]:
    """Return those that are in each entry or just above it, by its title."""
    found: dict[str, str] = {}
    title = ""
    for token in re.finditer(_TOKEN, text):
        if token["header"]:
            title = next(iter(parse_toml(token["header"], "")["approved"]), "")
        written = (token["above"] or token["comment"] or "").strip()
        if comment := f"{written}\n".removeprefix(_HEADING).strip():
            found[title] = f"{found.get(title, '')}{comment}\n"
    return found
