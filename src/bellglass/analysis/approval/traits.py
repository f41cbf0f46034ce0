"""What a record shows of its subject, in the terms that a diff and an approval share."""

import posixpath
import re
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import unquote

from bellglass.analysis.approval.listings import Listed, listed
from bellglass.analysis.approval.wording import Wording
from bellglass.analysis.capability import Capability, Kind
from bellglass.analysis.context.sections import sections_of
from bellglass.analysis.context.uses import descriptions, host_of
from bellglass.analysis.judgement import Judgement
from bellglass.package_names import pypi_name
from bellglass.record.finding import Finding
from bellglass.record.forcing import TEXTS
from bellglass.record.record import Record
from bellglass.record.sections.mcp import digest
from bellglass.record.sections.origin import LOCK, UNKNOWN, OriginSection
from bellglass.record.sections.packages import cached_installs
from bellglass.spec.lock import AcceptedFinding
from bellglass.spec.profile import writable_text

_PROSE = (".md", ".markdown", ".txt", ".rst")
_BUILD_LIST = re.compile(r"(?:requirements|constraints|CMakeLists).*\.txt$")
_TOLD_BY_DETAIL = ("persistence", "execution")
_TARBALL = re.compile(r"/((?:@[^/]+/)?([^/]+))/-/(?:@[^/]+/)?\2-(\d[^/]*)\.tgz$")
_DISTRIBUTION = re.compile(r"/([\w.]+)-(\d[^/-]*)-[^/]+\.whl$|/([\w.-]+?)-(\d[^/-]*)\.tar\.gz$")
_MOST_QUOTE = 200


class Traits:
    def __init__(self, record: Record) -> None:
        self.record, self.sections = record, sections_of(record)
        self.wording = Wording(record, self.sections)
        self.origin = self.sections.origin or self._origin_of_older_record()

    def _origin_of_older_record(self) -> OriginSection:
        skill, skills = self.sections.skill, self.record.run.skills
        files = {name: one[:32] for name, one in skills[0].files.items()} if skills else {}
        kind, source = ("skill", skill.source) if skill else ("server", "")
        return OriginSection(kind, self.sections.name, source, files=files)

    @cached_property
    def listed(self) -> dict[tuple[str, str], Listed]:
        return listed(self.record, self.sections.mcp) if self.sections.mcp else {}

    @cached_property
    def offers(self) -> dict[str, str]:
        """A hash of each prompt and resource that a server lists."""
        return {
            self.wording.answer(f"{kind} {name}"): digest(self.wording.answer(repr(sorted(one.items()))))[:32]
            for (kind, name), one in self.listed.items()
            if kind != "tool"
        }

    @property
    def tools(self) -> dict[str, str]:
        """The hashes that a profile and `guard` go by."""
        server = self.sections.mcp
        return {writable_text(name): one for name, one in server.digests.items()} if server else {}

    @cached_property
    def descriptions(self) -> dict[str, str]:
        texts = descriptions(self.sections.mcp) if self.sections.mcp else {}
        return {name: self.wording.text(text) for name, text in texts.items()}

    def doubts(self, judgement: Judgement) -> list[str]:
        """A list that was cut short could hide a new capability."""
        return [*judgement.doubts, *(note for note in judgement.notes if "capabilities of the kind" in note)]

    def gap(self, doubt: str) -> str:
        return self.wording.command(doubt)

    @cached_property
    def packages(self) -> dict[str, str]:
        """The versions that installs downloaded, by `npm:NAME` or `pypi:NAME`."""
        found: dict[str, set[str]] = {}
        for install in cached_installs(self.record):
            for one in install.packages:
                found.setdefault(f"{'npm' if install.manager == 'npm' else 'pypi'}:{one.name}", set()).add(one.version)
        installs = any(step.phase == "install" for step in self.record.run.steps)
        for event in self.record.events() if installs else ():
            if event.action == "request" and "install" in event.flags and event.outcome == "succeeded":
                url = unquote(event.resource.partition("?")[0])
                if match := _TARBALL.search(url):
                    found.setdefault(f"npm:{match[1]}", set()).add(match[3])
                elif match := _DISTRIBUTION.search(url):
                    name = pypi_name(match[1] or match[3])
                    found.setdefault(f"pypi:{name}", set()).add(match[2] or match[4])
        return {name: ", ".join(sorted(versions)) for name, versions in found.items()}

    @property
    def version(self) -> str:
        return self.origin.version or self.release

    @property
    def release(self) -> str:
        """The version of a server's package that ran, which its command may have left open."""
        origin = self.origin
        return origin.release or (self.packages.get(origin.runs, "") if origin.runs else "")

    @cached_property
    def code(self) -> str:
        """A hash of all that is known of the subject but its prose. Empty if a file of it is not known."""
        origin, reach, skill = self.origin, self.sections.reach, self.sections.skill
        if UNKNOWN in origin.files.values() or not (origin.files or origin.settings):
            return ""
        blocks = [b"".join(self.record.read(TEXTS, (one.text,))).hex() for one in reach.code] if reach else []
        commands = [one.text for one in skill.exercises] if skill else []
        run = "\n".join((*origin.settings, *commands))
        files = {name: one for name, one in origin.files.items() if not _is_prose(name, run) and name != LOCK}
        return digest(
            [files, origin.settings, self.release, sorted(blocks), sorted(set(map(self.wording.text, commands)))]
        )

    def capabilities(self, found: Iterable[Capability] | None) -> dict[tuple[Kind, str], Capability]:
        """Return them by kind and stable name. That a server is installed and started is nothing that it does."""
        own: set[tuple[Kind, str]] = set()
        if self.sections.mcp:
            reach = self.sections.reach
            entries = [self.origin.runs.partition(":")[2], *(code.path for code in (reach.code[:1] if reach else ()))]
            own |= {("program", posixpath.basename(entry)) for entry in entries}
            own |= {("install", step.name.removeprefix("install ")) for step in self.record.run.steps}
        named: dict[tuple[Kind, str], Capability] = {}
        for one in found or ():
            spell = self.wording.path if one.kind in ("write", "program") else self.wording.text
            if (one.kind, one.resource) not in own:
                named.setdefault((one.kind, spell(one.resource)), one)
        return named

    def finding(self, finding: Finding) -> AcceptedFinding:
        """Name what a finding is about. What was said or run is part of that, so no other can pass for it."""
        wording, said = self.wording, ""
        if finding.evidence == "text" and finding.quote:
            spell = wording.answer if self.sections.mcp else wording.text
            resource, said = spell(finding.process), spell(finding.resource)
            said = said.removeprefix(f"{resource}: ")
        elif host := (finding.rule_class in ("network", "leak") and host_of(finding)):
            resource = wording.text(host)
        elif finding.rule_class == "credential":
            resource = wording.text(finding.resource)
        else:
            resource = wording.command(finding.resource)
            said = wording.command(finding.detail) if finding.rule_class in _TOLD_BY_DETAIL else ""
        secret = "" if finding.secret == finding.resource else wording.text(finding.secret)
        resource, secret = (re.sub(rf"^{re.escape(self.record.run.home)}/", "~/", one) for one in (resource, secret))
        whole = digest(said)[:16] if said else ""
        return AcceptedFinding(finding.rule, finding.severity, resource, secret, said[:_MOST_QUOTE], whole)


def _is_prose(name: str, commands: str) -> bool:
    """A list of packages, or a file that a command is given, may be run whatever its name ends in."""
    return name.endswith(_PROSE) and not (_BUILD_LIST.search(name) or posixpath.basename(name) in commands)


def is_covered(kind: Kind, resource: str, known: Iterable[str]) -> bool:
    """Many files that were written are named by their folder."""
    if kind != "write":
        return resource in known
    in_workspace = not resource.startswith(("/", "~", "..", "<"))
    return any(
        resource == one
        or (one.endswith("/") and resource.startswith(one))
        or (one == "./" and in_workspace and "/" not in resource)
        for one in known
    )
