"""Judgements as the one JSON object that `--format json` prints."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from bellglass.analysis.judgement import Judgement, combined
from bellglass.record import codec
from bellglass.record.record import Record

if TYPE_CHECKING:
    from bellglass.report.overview import Group


def render_json(results: Sequence[tuple[Record, Judgement]]) -> str:
    whole = overall(results)
    # A plain run does not pay for the import.
    if any(record.run.sections for record, _ in results):
        from bellglass.report.overview import grouped

        whole |= {"subjects": list(map(_subject, groups))} if (groups := grouped(results)) else {}
    return codec.dumps_ascii(whole, indent=2)


def overall(results: Sequence[tuple[Record, Judgement]]) -> dict[str, Any]:
    """Give one record's judgement as it is. For several, give the same keys over all, and each under `records`."""
    whole: dict[str, Any] = msgspec.to_builtins(combined([(str(record.path), one) for record, one in results]))
    if len(results) == 1:
        return whole
    each = [{"record": str(record.path), **msgspec.to_builtins(judgement)} for record, judgement in results]
    whole |= {key: _gathered(each, key) for key in ("findings", "waived", "capabilities") if whole[key]}
    if whole["reach"]:
        reaches = [{"record": one["record"], **one["reach"]} for one in each if one["reach"]]
        whole["reach"] |= {key: _gathered(reaches, key) for key in ("files", "unmeasured")}
    if whole["text"]:
        texts = [{"record": one["record"], **one["text"]} for one in each if one["text"]]
        whole["text"] |= {key: _gathered(texts, key) for key in ("documents", "unread")}
    return {**whole, "records": each}


def _gathered(each: Sequence[dict[str, Any]], key: str) -> list[dict[str, Any]]:
    return [{**entry, "record": one["record"]} for one in each for entry in one[key] or ()]


def _subject(group: "Group") -> dict[str, Any]:
    parts = [
        {
            "kind": part.origin.kind,
            "name": part.origin.name,
            "verdict": part.judgement.verdict,
            "file": part.origin.file,
            "line": part.origin.line or None,
            "record": str(part.record.path),
        }
        for part in group.parts
    ]
    about = {"kind": group.kind, "name": group.name, "verdict": group.verdict}
    return about | {"source": group.source, "version": group.version, "parts": parts}
