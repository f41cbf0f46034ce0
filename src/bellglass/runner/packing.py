"""Compressing the raw captures of a run that has ended."""

import shutil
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


def pack_raw(folder: Path) -> None:
    """At every moment each file is there, plain or packed, so a run that is killed here is still a record."""
    raw = folder / "raw"
    names = sorted(name for name in file_names(raw) if name.partition("/")[0] not in PLAIN)
    if not names or (folder / PACK).exists():
        return
    # Judging reads the texts, and never the recorder's logs, which are named by their steps.
    groups = ([f"raw/{name}" for name in names if name[0].isdigit() == is_log] for is_log in (False, True))
    try:
        with replacing(folder / PACK, durable=True) as file:
            write_pack(file, folder, groups)
        sync(raw)
    except OSError:
        # The plain files are as good a record, and a full disk may still have room for `run.json`.
        with suppress(OSError):
            (folder / PACK).unlink()
        return
    for top in {name.partition("/")[0] for name in names}:
        if (raw / top).is_dir():
            shutil.rmtree(raw / top)
        else:
            (raw / top).unlink()
