"""Which findings a user's waivers cover, on a given day."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bellglass import hosts
from bellglass.analysis.context.places import TRAFFIC, host_names
from bellglass.globs import Globs, text_matches
from bellglass.record.finding import Finding
from bellglass.record.run import ARCHIVE_SUFFIXES, Run, SkillPlace
from bellglass.spec.waiver import Waiver

if TYPE_CHECKING:
    from bellglass.record.sections.origin import OriginSection

UNUSED = "nothing matches the waiver"


class Waivers:
    def __init__(
        self, waivers: Sequence[Waiver], today: date, run: Run, subject: "OriginSection | None" = None
    ) -> None:
        self._today = today
        self._skills = [(skill.name, _identities(skill, run, subject)) for skill in run.skills]

        def globs(pattern: str | None) -> Globs:
            return Globs(filter(None, [pattern]), run.home, run.workdir)

        own = [one for one in waivers if _is_about(one, subject, run)]
        self._waivers = [(one, globs(one.resource), globs(one.program), globs(one.secret)) for one in own]
        # These have the plugin by the name that it gives itself, or its server with no word of the plugin.
        self._place = subject.plugin_place if subject else ""
        near = (one for one in waivers if subject and self._place and one.plugin in (None, subject.plugin))
        self._misnamed = [one for one in near if one not in own and _is_about(self._placed(one), subject, run)]

    def _placed(self, waiver: Waiver) -> Waiver:
        return replace(waiver, plugin=self._place)

    def reason(self, finding: Finding) -> str:
        """Return why a finding is accepted, or nothing."""
        covering = (one for one in self._matching(finding) if _is_exact(one, finding))
        waiver = next((waiver for waiver in covering if waiver.expires >= self._today), None)
        return f"{waiver.reason} (until {waiver.expires})" if waiver else ""

    def notes(self, findings: Sequence[Finding]) -> Iterator[str]:
        """Say why a waiver had no effect."""
        for waiver in self._misnamed:
            if any(waiver.rule in (one.rule, one.rule_class) and not one.waiver for one in findings):
                yield f'the waiver for {waiver.rule} must name the plugin by its place: plugin = "{self._place}"'
        for finding in findings:
            for waiver in self._matching(finding):
                if finding.waiver:
                    continue
                if waiver.expires < self._today:
                    yield f"the waiver for {waiver.rule} expired on {waiver.expires}: {waiver.reason}"
                else:
                    yield (
                        f"the waiver for {waiver.rule} does not cover {finding.secret}:"
                        " it must name the `secret`, and the `resource` that may get it"
                    )

    def used(self, findings: Sequence[Finding]) -> set[Waiver]:
        """Return the waivers that are about one of the findings, whether or not they had an effect."""
        return {waiver for finding in findings for waiver in self._matching(finding)}

    def _matching(self, finding: Finding) -> list[Waiver]:
        if not self._waivers:
            return []
        names: Sequence[str] = [finding.resource]
        if not finding.quote and (finding.action in TRAFFIC or "://" in finding.resource):
            # A host's name in the path of a URL must not pass for the host.
            names = host_names(hosts.of(finding) if finding.action == "resolve" else hosts.parse(finding.resource))
        # With one skill in a run, all that happens is its doing.
        owners = [
            known
            for name, known in self._skills
            if len(self._skills) == 1 or (finding.location and finding.location.skill == name)
        ]
        return [
            waiver
            for waiver, resources, programs, secrets in self._waivers
            if waiver.rule in (finding.rule, finding.rule_class)
            and (not resources or _covers(waiver, resources, finding, names))
            and (not programs or programs.match(finding.process))
            and (not secrets or (finding.secret and secrets.match(finding.secret)))
            and (not waiver.skill or (owners and all(_is_named(waiver.skill, known) for known in owners)))
        ]


def unused_note(waiver: Waiver) -> str:
    return f"{UNUSED} for {waiver.rule} ({', '.join(waiver.scopes)})"


def ambiguous(waivers: Sequence[Waiver], subjects: "Iterable[tuple[OriginSection | None, Run]]") -> dict[Waiver, str]:
    """Return, with a note, each waiver whose one name fits several plugins: one may be posing as the other."""
    plugins = {one.plugin_place: (one, run) for one, run in subjects if one and one.plugin_place}
    notes = {}
    for waiver in waivers:
        if waiver.plugin and not set(waiver.plugin) & set("*?"):
            places = sorted(place for place, known in plugins.items() if _is_plugin(waiver.plugin, *known))
            if len(places) > 1 and waiver.plugin not in places:
                notes[waiver] = f"{UNUSED} for {waiver.rule} alone: write {' or '.join(places)} for {waiver.plugin}"
    return notes


def _is_about(waiver: Waiver, subject: "OriginSection | None", run: Run) -> bool:
    if subject is None:
        return not (waiver.server or waiver.plugin)
    if waiver.plugin and not _is_plugin(waiver.plugin, subject, run):
        return False
    if not waiver.server:
        return True
    # A plugin's author, or that of a repository that was fetched, names its servers.
    is_theirs = not waiver.plugin and (subject.plugin or (subject.fetched and subject.file))
    names = [subject.name, *([subject.runs] if subject.runs.startswith(("npm:", "pypi:")) else [])]
    return subject.kind == "server" and not is_theirs and any(text_matches(name, waiver.server) for name in names)


def _is_plugin(pattern: str, subject: "OriginSection", run: Run) -> bool:
    """A folder of the user's goes by its own name or its whole path, and what was fetched by its whole address.

    The user's own marketplace also names what it lists.
    """
    if not (place := subject.plugin_place):
        return False
    short = [subject.plugin] if subject.entry else [] if subject.fetched else [_folder_name(place, run)]
    return _is_named(pattern, [*short, place])


def _covers(waiver: Waiver, resources: Globs, finding: Finding, names: Sequence[str]) -> bool:
    if not finding.quote:
        return any(map(resources.match, [finding.resource] if _is_url(waiver) else names))
    # A sentence is no glob: its own `*` and `?` would let other sentences in.
    wanted = waiver.resource or ""
    if ": " in wanted:
        return wanted.split() == finding.resource.split()
    return finding.location is not None and resources.match(finding.location.file)


def _is_exact(waiver: Waiver, finding: Finding) -> bool:
    """Accepting one secret going to one place accepts no other secret, and no other place."""
    return finding.secret in ("", finding.resource) or bool(waiver.secret and waiver.resource)


def _is_named(pattern: str, identities: Sequence[str]) -> bool:
    """Name by name, so that `gc*` does not reach into a folder that a subject made."""
    wanted = PurePosixPath(pattern).parts
    return pattern == "*" or any(
        len(parts := PurePosixPath(identity).parts) == len(wanted) and all(map(text_matches, parts, wanted))
        for identity in identities
    )


def _identities(skill: SkillPlace, run: Run, subject: "OriginSection | None") -> tuple[str, str]:
    """Return where the user keeps a skill: in short, and as its whole path. What it calls itself plays no part."""
    if subject and subject.fetched:  # Its author names the folders, so it goes by its whole address.
        return posixpath.join(subject.source, posixpath.dirname(subject.file)), skill.source
    source = PurePosixPath(skill.source)
    task = run.spec.get("task")
    named = [PurePosixPath(skill.found_in)] if skill.found_in else (*reversed(source.parents), source)
    package = next((one for one in named if _is_archive(one) and source.is_relative_to(one)), None)
    if task and source.is_relative_to(task):
        short = f"{PurePosixPath(task).name}/{source.name}"
    elif package:
        # An archive's author names the folders in it.
        inside = source.relative_to(package)
        short = package.stem if inside.parts in ((), (package.stem,)) else f"{package.stem}/{inside}"
    elif skill.found_in and source != PurePosixPath(skill.found_in) and source.is_relative_to(skill.found_in):
        # A longer name starts with the folder that the user named, so no layout inside another can pass for it.
        inside = source.relative_to(skill.found_in)
        short = inside.name if len(inside.parts) == 1 else f"{_folder_name(skill.found_in, run)}/{inside}"
    else:
        short = _folder_name(skill.source, run)
    return short, str(source)


def _is_archive(path: PurePosixPath) -> bool:
    return path.name.lower().endswith(ARCHIVE_SUFFIXES)


def _folder_name(path: str, run: Run) -> str:
    return posixpath.basename(posixpath.normpath(posixpath.join(run.started_in, path)))


def _is_url(waiver: Waiver) -> bool:
    return "://" in (waiver.resource or "")
