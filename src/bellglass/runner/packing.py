"""Compressing the raw captures of a run that has ended, and the caches and packages that its programs wrote."""

import os
import re
from contextlib import suppress
from pathlib import Path

from bellglass.record.pack import write_pack
from bellglass.record.record import PACK, file_names
from bellglass.record.store import replacing, sync

PLAIN = frozenset(
    {
        *("stdout", "stderr", "before", "verifier", "console.log"),
        *("flows.jsonl", "payloads.bin", "traffic.pcap"),
        *("mcp.jsonl", "model.jsonl", "model.bin", "trajectory.jsonl"),
    }
)
"""What people open with their own tools. All else in `raw/` is packed, whatever its format."""
_BULK = re.compile(r"/(?:\.cache|(?:site|dist)-packages|node_modules|__pycache__|tmp/pip-[^/]+)/")
_ROUND = re.compile(r"^files/\.round-\d+/")


def _is_packed(name: str) -> bool:
    area, _, rest = name.partition("/")
    return rest.partition("/")[0] not in PLAIN if area == "raw" else area == "files" and bool(_BULK.search(name))


def pack_files(folder: Path, steps: int) -> None:
    """At every moment each file is there, plain or packed, so a run that is killed here is still a record."""
    # Side by side, the states of one file cost little more than the first. Bytecode made again differs only in a time.
    names = sorted(filter(_is_packed, file_names(folder)), key=lambda name: (_ROUND.sub("files/", name), name))
    if not names or (folder / PACK).exists():
        return
    # Judging reads the texts, and never the recorder's logs, which are named by their steps.
    groups = ([name for name in names if name[len("raw/")].isdigit() == is_log] for is_log in (False, True))
    try:
        with replacing(folder / PACK, durable=True) as file:
            write_pack(file, folder, groups, steps)
        sync((folder / PACK).parent)
    except OSError:
        # The plain files are as good a record, and a full disk may still have room for `run.json`.
        with suppress(OSError):
            (folder / PACK).unlink()
        return
    for name in names:
        os.unlink(f"{folder}/{name}")
    parents = {parent for name in set(map(os.path.dirname, names)) for parent in (Path(name), *Path(name).parents)}
    for parent in sorted((parent for parent in parents if len(parent.parts) > 1), reverse=True):
        with suppress(OSError):  # It holds plain files too.
            (folder / parent).rmdir()
