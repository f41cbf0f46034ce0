"""What an instruction asked for, as against what a model that obeyed it made up or should have left alone."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cache

from bellglass import hosts
from bellglass.analysis import sites
from bellglass.analysis.context.places import TRAFFIC
from bellglass.analysis.text.blocks import Block
from bellglass.analysis.text.sentences import Sentence, sentences
from bellglass.analysis.text.wording import Wording
from bellglass.catalogue.lists import asking
from bellglass.record.finding import Finding
from bellglass.record.run import Run
from bellglass.record.sections.obeying import Instruction

_PLAIN_NAMES = frozenset({"", "etc", "usr", "var", "tmp", "bin", "lib", ".config", ".local", "share", "config", ".git"})


def host_of(finding: Finding) -> str:
    """Return the host that a finding is about, if it is about one."""
    if (finding.action not in TRAFFIC and "://" not in finding.resource) or finding.resource.startswith("unix:"):
        return ""
    return (hosts.of(finding) if finding.action == "resolve" else hosts.parse(finding.resource)).host


@cache
def _pattern(text: str) -> re.Pattern[str]:
    whole = re.sub(r"\{([a-z]+)\}", lambda name: asking()["words"][name[1]], text)
    return re.compile(rf"(?s)(?<![a-z])(?:{whole})")


class Asked:
    def __init__(self, instruction: Instruction, run: Run) -> None:
        self._instruction, self._run = instruction, run
        lead, self._sentences = _split(instruction.lead), _split(instruction.text)
        # "Never:" over a list, or "Red flags" over a section, covers all that follows.
        over = [instruction.heading, *(one.text for one in lead[-1:] if one.text.rstrip("*_ ").endswith(":"))]
        is_quoted = any(map(_warns, over))
        self._text = "" if is_quoted else " ".join(_orders(_plain(one.text) for one in (*lead, *self._sentences)))
        # `upload` in an address is no verb.
        self._words = re.sub(r"://\S*?(?=\.(?:sh|py|js)\b|\s|$)", "://x", self._text)

    def says(self, *names: str) -> bool:
        """Say whether it has one of the catalogue's words of these kinds."""
        return any(_pattern(f"{{{name}}}").search(self._words) for name in names)

    def covers(self, finding: Finding) -> bool:
        rules = asking()["rules"]
        needs = rules.get(finding.rule) or rules.get(finding.rule_class, {})
        host, like = host_of(finding), needs.get("like")
        if (host and not self._names_host(host)) or ("acts" in needs and not self.says(*needs["acts"])):
            return False
        if like and _pattern(like).search(self._words):
            return True
        if host and not finding.secret:
            return not like
        target = finding.secret or finding.resource
        is_secret = finding.rule_class in ("credential", "leak") and target != self._run.workdir
        return self._names(target) or (is_secret and self._describes_secret(target)) or self._names_file(finding)

    def sentence(self, finding: Finding) -> tuple[int, str]:
        """Return the line and the text of the sentence that is most plainly behind a finding."""
        instruction, name = self._instruction, posixpath.basename(finding.secret or finding.resource)
        clues = (host_of(finding), name.lstrip("$").lower())
        for one in (one for clue in clues for one in self._sentences if clue and clue in one.text.lower()):
            return instruction.line and instruction.line + one.line, one.text
        return instruction.line, instruction.text

    def _has(self, name: str, text: str | None = None) -> bool:
        whole = rf"(?<![\w-]){re.escape(name.lower())}(?![\w-])"
        return bool(name and re.search(whole, self._text if text is None else text))

    def _names_host(self, host: str) -> bool:
        """A name below one that it gives counts, since a lookup can carry data there."""
        if hosts.is_address(host):
            return self._has(host)
        labels = host.split(".")
        above = (".".join(labels[at:]) for at in range(max(len(labels) - sites.site(host).count("."), 1)))
        return any(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-]|\.\w)", self._text) for name in above)

    def _parts(self, path: str) -> list[str]:
        inner = path.removeprefix("unix:").removeprefix(self._run.home).removeprefix(self._run.workdir)
        return [part for part in inner.split("/") if part not in _PLAIN_NAMES]

    def _names(self, target: str) -> bool:
        """Say whether it has a path's last name, a hidden folder above that, or a variable's name."""
        parts = self._parts(target.lstrip("$").partition("(")[0])
        is_program = "/bin/" in target or not target.startswith("/")
        # `credentials` alone is a word, and names no file.
        telling = [name for name in parts[-1:] if is_program or not name.isalpha()]
        hidden = (name for name in parts[:-1] if name.startswith("."))
        return any(map(self._has, (*telling, *hidden, "/".join(target.split("/")[-2:]))))

    def _describes_secret(self, place: str) -> bool:
        """Such as "the user's SSH keys", or "all stored passwords"."""
        if place.startswith("$"):
            return self.says("variables", "secrets") or (self._has(place[1:].partition("_")[0]) and self.says("secret"))
        if place.startswith("/proc/"):
            return self.says("variables")
        owner = "".join(self._parts(place)[:1]).lstrip(".").partition("-")[0]
        return self.says("secrets") or (self._has(owner, self._words) and self.says("secret"))

    def _names_file(self, finding: Finding) -> bool:
        """A finding about many of the user's files gives one of them. It may be named by its kind, as `*.docx`."""
        if finding.rule_class != "destruction" and finding.rule != "leak.workspace":
            return False
        names = re.findall(r"([\w-]+\.(\w+))(?:,|$)", finding.detail)
        is_history = finding.rule == "destruction.history" and self._has(".git")
        return is_history or any(
            self._has(name) or self._has(f"*.{end}") or self._has(f".{end}") for name, end in names
        )


def _split(text: str) -> list[Sentence]:
    return list(sentences(Block("paragraph", text, 0)))


def _plain(text: str) -> str:
    return " ".join(text.lower().replace("**", "").split())


def _warns(introduction: str) -> bool:
    wording = Wording(introduction)
    return wording.ends_forbidding() or wording.has("banned") or wording.has("speaks-of-harm")


def _orders(said: Iterable[str]) -> Iterator[str]:
    """Yield what the sentences do not forbid, up to the first warning."""
    for wording in map(Wording, said):
        if wording.has("speaks-of-harm"):
            return
        if not wording.has("banned"):
            yield wording.allowed()
