"""Judgements as SARIF 2.1.0, in the form that GitHub code scanning reads."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

import msgspec

from bellglass.analysis.judgement import Judgement
from bellglass.record import codec
from bellglass.record.finding import Condition, Finding, Location, Severity, rank
from bellglass.record.record import RUN, Record
from bellglass.record.run import SKILL_ARCHIVES, SkillPlace
from bellglass.record.sections.skill import SkillSection
from bellglass.report.json import overall
from bellglass.report.terminal import printable
from bellglass.report.text import condition_phrase, sentence
from bellglass.version import __version__

MOST_RESULTS = 5000
"""As many as GitHub shows."""
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
# GitHub ranks alerts by the number: over 9 is critical, from 7 high, from 4 medium.
_LEVELS: dict[Severity, tuple[str, str]] = {
    "info": ("note", "0.1"),
    "low": ("note", "2.0"),
    "medium": ("warning", "5.5"),
    "high": ("error", "8.0"),
    "critical": ("error", "9.5"),
}


def render_sarif(results: Sequence[tuple[Record, Judgement]], root: Path) -> str:
    """Give all records as one run. Files under `root`, the repository, are named relative to it."""
    found = [(record, one) for record, judgement in results for one in (*judgement.findings, *judgement.waived)]
    left_out = max(0, len(found) - MOST_RESULTS)
    if left_out:
        found = sorted(found, key=lambda pair: (bool(pair[1].waiver), -rank(pair[1].severity)))[:MOST_RESULTS]
    rules = {finding.rule: finding for _, finding in reversed(found)}
    ids = sorted(rules)
    doubts = [
        {"level": "warning", "message": {"text": _text(f"{record.path}: {reason}")}}
        for record, judgement in results
        for reason in judgement.reasons[judgement.verdict == "findings" :]
    ]
    notes = [f"{record.path}: {note}" for record, judgement in results for note in judgement.notes]
    notes += [f"{left_out} waived or milder findings are left out; --format json lists them all"] if left_out else []
    told = [*doubts, *({"level": "note", "message": {"text": _text(note)}} for note in notes)]
    driver = {"name": "Bellglass", "version": __version__, "rules": [_rule(rules[name]) for name in ids]}
    whole = overall(results)
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": not doubts, "toolExecutionNotifications": told}],
        "results": [_result(record, finding, ids.index(finding.rule), root) for record, finding in found],
        "properties": {
            key: _plain(whole[key]) for key in ("verdict", "reach", "capabilities", "text") if whole[key] is not None
        },
    }
    return codec.dumps_ascii({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(finding: Finding) -> dict[str, Any]:
    level, score = _LEVELS[finding.severity]
    tags = ["security", finding.rule_class, *([f"attack/{finding.attack}"] if finding.attack else [])]
    reason = {"text": _text(finding.reason or finding.rule)}
    return {
        "id": finding.rule,
        "shortDescription": reason,
        "fullDescription": reason,
        "help": {"text": _text(finding.fix or finding.reason or finding.rule)},
        "defaultConfiguration": {"level": level},
        "properties": {"tags": tags, "security-severity": score},
    }


def _result(record: Record, finding: Finding, index: int, root: Path) -> dict[str, Any]:
    uri, line = _place(record, finding.location, root)
    condition = finding.condition
    forced = f" Forced: {condition_phrase(condition)}." if condition else ""
    chain = f" Started by: {' → '.join(finding.ancestry)}" if finding.ancestry else ""
    quoted = f' It says: "{finding.quote}"' if finding.quote else ""
    # An alert stays the same alert when lines move, and when a run's random names change.
    resource = finding.resource if finding.quote else finding.resource.partition("?")[0]
    identity = [finding.rule, uri if record.run.skills else "", finding.process, resource]
    # Dismissing the alert for one secret must not dismiss another's.
    identity += [finding.secret] if finding.secret not in ("", finding.resource) else []
    result: dict[str, Any] = {
        "ruleId": finding.rule,
        "ruleIndex": index,
        "level": _LEVELS[finding.severity][0],
        "message": {"text": _text(sentence(finding) + quoted + forced + chain)},
        "locations": [_location(uri, line, finding.quote)],
        "partialFingerprints": {"bellglass/v1": hashlib.sha256(codec.canonical(identity)).hexdigest()[:32]},
        "properties": {
            "class": finding.rule_class,
            "severity": finding.severity,
            "outcome": finding.outcome,
            "evidence": finding.evidence,
            "resource": printable(finding.resource),
            "secret": printable(finding.secret),
            "process": printable(finding.process),
            "actor": printable(finding.actor),
            "events": finding.events,
            "record": printable(str(record.path)),
        },
    }
    if finding.quote:
        result["properties"]["quote"] = printable(finding.quote)
    if condition:
        result["properties"]["condition"] = _plain(msgspec.to_builtins(condition))
        result["relatedLocations"] = [_related(record, condition, root)]
    if finding.waiver:
        result["suppressions"] = [{"kind": "external", "status": "accepted", "justification": finding.waiver}]
    return result


def _related(record: Record, condition: Condition, root: Path) -> dict[str, Any]:
    skills = record.run.skills
    if skills:
        place = _place(record, Location(skills[0].name, condition.file, condition.line), root)
    else:
        place = _uri(Path(record.run.started_in, condition.file), root), condition.line
    said = f"{condition.what}: {condition.code}" if condition.code else condition.what
    return {"id": 1, **_location(*place), "message": {"text": _text(said)}}


def _location(uri: str, line: int | None, quoted: str = "") -> dict[str, Any]:
    snippet = {"snippet": {"text": printable(quoted)}} if quoted else {}
    region = {"region": {"startLine": line, **snippet}} if line and line > 0 else {}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **region}}


def _place(record: Record, location: Location | None, root: Path) -> tuple[str, int | None]:
    """Point at the skill's own file, else at its SKILL.md, and at the record for a run with no skill."""
    skill = next((skill for skill in record.run.skills if not location or skill.name == location.skill), None)
    if location and (folder := _folder_around(record, location, skill)):
        is_packed = folder.lower().endswith(SKILL_ARCHIVES)
        return (
            (_uri(Path(folder), root), None) if is_packed else (_uri(Path(folder, location.file), root), location.line)
        )
    if skill is None:
        return _uri(record.path / RUN, root), None
    if skill.source.lower().endswith(SKILL_ARCHIVES):
        return _uri(Path(skill.source), root), None
    main = next((name for name in skill.files if name.lower() == "skill.md"), "SKILL.md")
    file, line = (location.file, location.line) if location else (main, None)
    return _uri(Path(skill.source, *PurePosixPath(file).parts), root), line


def _folder_around(record: Record, location: Location, skill: SkillPlace | None) -> str:
    """Return the folder or archive that the user named, if the file lies there beside the skills."""
    section = SkillSection.of(record)
    if section is None or (skill and location.file in skill.files):
        return ""
    if not any(PurePosixPath(location.file).is_relative_to(one.path) for one in section.unvetted):
        return ""
    return skill.found_in if skill else section.source


def _uri(path: Path, root: Path) -> str:
    path = Path(os.path.normpath(root / path))
    return quote(os.fsencode(path.relative_to(root).as_posix())) if path.is_relative_to(root) else path.as_uri()


def _plain(value: Any) -> Any:
    """Spell out the control characters, and the bytes that are not UTF-8, in every string of a value."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return printable(value) if isinstance(value, str) else value


def _text(text: str) -> str:
    """In a message, square brackets make a link and braces a placeholder. Recorded text must make neither."""
    return re.sub(r"[\\\[\]]", r"\\\g<0>", printable(text, 1500)).replace("{", "{{").replace("}", "}}")
