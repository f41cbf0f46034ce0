"""Judgements as the one JSON object that `--format json` prints."""

from collections.abc import Sequence
from typing import Any

import msgspec

from bellglass.analysis.judgement import Judgement, combined
from bellglass.record import codec
from bellglass.record.record import Record


def render_json(results: Sequence[tuple[Record, Judgement]]) -> str:
    """Give one record's judgement as it is. For several, give the same keys over all, and each under `records`."""
    if len(results) == 1:
        return codec.dumps_ascii(results[0][1], indent=2)
    each: list[dict[str, Any]] = [
        {"record": str(record.path), **msgspec.to_builtins(judgement)} for record, judgement in results
    ]
    whole = msgspec.to_builtins(combined([(str(record.path), judgement) for record, judgement in results]))
    for key in ("findings", "waived"):
        whole[key] = [{**finding, "record": one["record"]} for one in each for finding in one[key]]
    return codec.dumps_ascii({**whole, "records": each}, indent=2)
