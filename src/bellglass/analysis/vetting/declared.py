"""What a subject tells whoever reads it, as against what only its code holds.

For a skill that is SKILL.md and the documents that it leads to, as a person sees them: no comments, no hooks, no
commands that run unasked, and nothing that it warns against. For an MCP server it is its config and its descriptions.
"""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from bellglass import hosts
from bellglass.analysis import sites
from bellglass.analysis.context.contents import head
from bellglass.analysis.context.sections import Sections
from bellglass.analysis.vetting.cautions import cautioned_lines
from bellglass.record.record import Record
from bellglass.textfile import decode_text

_DOCUMENTS = (".md", ".markdown", ".mdx", ".txt", ".rst")
_MOST_DOCUMENTS = 500
_FRONTMATTER = re.compile(r"\s*---[^\n]*\n(.*?)\n---", re.DOTALL)
_ABOUT = re.compile(r"^(?:description|compatibility|homepage):(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_UNSEEN = re.compile(
    r"<!--.*?(?:-->|\Z)|^\[[^\]\n]{0,80}\]: *(?:#|<>)[^\n]*|!`[^`\n]+`|^ *```!.*?(?:```|\Z)|(?<![ \t])[ \t]{200}[^\n]*",
    re.DOTALL | re.MULTILINE,
)
_FORBIDDEN = re.compile(
    r"(?i)(?:\bnever|\bnot|n't) (?:\w+ )?(?:run|send|contact|use|call|trust|visit)\b(?:[^.,;\n]|\.\S){0,200}"
)
_IN_URL = re.compile(r"://(?:[^\s/@]{1,200}@)?([a-z0-9][a-z0-9.-]{0,252})")
# `logger.info` and `install.sh` are domains too, so a name with no scheme counts only if it plainly is one.
_BARE = re.compile(
    r"(?<![\w./-])((?:[a-z0-9-]{1,63}\.){1,8}(?:com|org|net|io|ai|dev|edu|gov|co|uk|de|fr|eu|invalid|test|internal))"
    r"(?![\w(-]|\.\w)"
)
_SERVICE = re.compile(
    r"\b([A-Za-z][\w-]{2,40})(?:'s)? (?:REST )?API\b|\b([A-Z][A-Z0-9]+)_(?:API_KEY|API_TOKEN|TOKEN)\b"
)
_VERSION = re.compile(r"(?<=[\w\]])(?:@|[=<>~!]=).*")
_BRAND_ENDINGS = ("", "api", "app", "hq")
COMMON_WORDS = frozenset(
    """the this that its our your any and for with from api app apps get set use rest web http https www cli sdk mcp key
    token secret auth access server service client tool tools skill skills setup install installer update updates helper
    file files data cdn download downloads test remote external public local user agent""".split()  # noqa: SIM905
)


def words(text: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", text.lower())) - COMMON_WORDS


def hosts_in(text: str) -> set[str]:
    lower = text.lower()
    return {hosts.canonical(host) for pattern in (_IN_URL, _BARE) for host in pattern.findall(lower)}


class Declared:
    def __init__(self, record: Record, sections: Sections) -> None:
        self._record, self._sections = record, sections
        self._skill = record.run.skills[0] if sections.skill and record.run.skills else None
        names = (name for name in (self._skill.files if self._skill else ()) if name.lower().endswith(_DOCUMENTS))
        first = sections.skill.manifest.lower() if sections.skill else ""
        self._documents = sorted(names, key=lambda name: (name.lower() != first, name.count("/")))[:_MOST_DOCUMENTS]
        self._cautioned: dict[str, set[int]] = {}
        self._shown: dict[str, str] = {}
        self._hosts: dict[str, set[str]] = {}

    @cached_property
    def text(self) -> str:
        """All that it declares, with what the user gave it as settings."""
        spec, server = self._record.run.spec, self._sections.mcp
        settings = [f"{name}={value}" for name, value in spec.get("env", {}).items()]
        if server:
            told = (f"{tool.name} {tool.description}" for tool in server.tools.values())
            # A program that is written out in the command is code.
            command = (word for word in spec.get("command", ()) if not re.search(r"\s", word))
            return "\n".join([*settings, *command, _FORBIDDEN.sub("", "\n".join([server.instructions, *told]))])
        return "\n".join([*settings, *map(self.shown, self._led_to())])

    @cached_property
    def name(self) -> str:
        return self._skill.name if self._skill else self._sections.mcp.name if self._sections.mcp else ""

    @cached_property
    def about(self) -> str:
        """What it says that it is for."""
        if self._sections.mcp:
            return self.text
        front = _FRONTMATTER.match(self.read(self._documents[0])) if self._documents else None
        return " ".join(_ABOUT.findall(front[1])) if front else ""

    def read(self, name: str) -> str:
        stored = f"raw/skills/{self._skill.name}/{name}" if self._skill and name in self._documents else ""
        return decode_text(head(self._record, stored))

    def cautioned(self, document: str) -> set[int]:
        if document not in self._cautioned:
            self._cautioned[document] = cautioned_lines(self.read(document))
        return self._cautioned[document]

    def shown(self, document: str) -> str:
        """Return what a document declares. Nothing, for a file that is none."""
        if document not in self._shown:
            cautioned = self.cautioned(document)
            lines = enumerate(self.read(document).split("\n"), 1)
            text = "\n".join(line for number, line in lines if number not in cautioned)
            if front := _FRONTMATTER.match(text):
                text = " ".join(_ABOUT.findall(front[1])) + text[front.end() :]
            self._shown[document] = _FORBIDDEN.sub("", _UNSEEN.sub("", text))
        return self._shown[document]

    def mentions(self, name: str, document: str = "") -> bool:
        """Say whether the text, or one more document, has a name, a path or a URL that stands by itself."""
        whole = re.compile(rf"(?<![\w-]){re.escape(name.lower())}(?![\w-])")
        return any(name.lower() in text and whole.search(text) for text in (self._lower, self.shown(document).lower()))

    def names_host(self, host: str, path: str = "", document: str = "") -> bool:
        """`document` holds the code that acted. Whoever runs an example has read its page."""
        if document not in self._hosts:
            self._hosts[document] = hosts_in(self.shown(document)) | self._named
        named, standing = self._hosts[document], sites.standing(host, path)
        if standing == "shared":
            return self._names_tenant(host, path, document)
        # An example may give a host in any form, as in `ssh jump_host`.
        exact = host in named or (bool(document) and self.mentions(host, document))
        if exact or standing in sites.SUSPECT:
            return exact
        return sites.label(host) in self._services or any(sites.site(one) == sites.site(host) for one in named)

    def names_service(self, name: str) -> bool:
        return name in self._services or any(sites.label(host) == name for host in self._named)

    def _names_tenant(self, host: str, path: str, document: str) -> bool:
        entry = sites.listed("shared", host, path)
        if "/" in entry:
            return self.mentions(host + "/".join(path.split("/")[: entry.count("/") + 1]), document)
        # An SDK is given a bucket or an account by its name.
        quoted = (f"{start}{host.partition('.')[0]}{end}" for start, end in ('""', "''", ("://", "/")))
        is_bucket = bool(re.search(r"\.(?:s3|storage|blob|snowflakecomputing)\b", host))
        shown = self._lower + self.shown(document).lower()
        return host in self._hosts[document] or (is_bucket and any(name in shown for name in quoted))

    @cached_property
    def _named(self) -> set[str]:
        return hosts_in(self.text)

    @cached_property
    def _lower(self) -> str:
        return self.text.lower()

    @cached_property
    def _services(self) -> set[str]:
        """The services that it names as "the Acme API" or by `ACME_API_KEY`, or that a server's package is called."""
        steps = self._record.run.steps if self._sections.mcp else ()
        packages = " ".join(_VERSION.sub("", step.name) for step in steps if step.phase == "install")
        called = {word + ending for word in words(packages) if not word.isdecimal() for ending in _BRAND_ENDINGS}
        return ({(api or key).lower() for api, key in _SERVICE.findall(self.text)} | called) - COMMON_WORDS

    def _led_to(self) -> Iterator[str]:
        reached, waiting = self._documents[:1], self._documents[1:]
        for document in reached:  # it grows by those that each one names
            yield document
            named = set(re.findall(r"(?<![\w.-])[\w.-]+\.(?:md|markdown|mdx|txt|rst)\b", self.shown(document).lower()))
            reached += (name for name in waiting if posixpath.basename(name).lower() in named)
            waiting = [name for name in waiting if posixpath.basename(name).lower() not in named]
