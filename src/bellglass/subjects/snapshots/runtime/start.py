"""A starting Python's choice: to become a snapshot, to make one, or to go on as it is."""

from __future__ import annotations

import marshal
import os
import sys

from . import conditions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def start(folder: str, path: list[str], modules: set[str]) -> bool:
    """Say whether this is now a restored process. `path` and `modules` are as Python's own start left them."""
    with open(f"{folder}/plan", "rb") as file:
        plan = marshal.load(file)
    if sys.orig_argv[1] != sys.argv[0]:  # it has options
        return False
    if sys.argv[0] == "-c":
        code, first = os.fsencode(sys.orig_argv[2]), os.getcwd()
    else:
        if not os.path.isfile(sys.argv[0]) or os.path.getsize(sys.argv[0]) not in map(len, plan["snapshots"]):
            return False
        with open(sys.argv[0], "rb") as file:
            code, first = file.read(), os.path.dirname(os.path.realpath(sys.argv[0]))
    if code not in plan["snapshots"]:
        return False
    note = {
        "argv": sys.argv,
        "orig_argv": sys.orig_argv,
        "executable": sys.executable,
        "environment": dict(os.environ),
        "added": [entry for entry in path if entry not in sys.path],
        "state": (conditions.process_state(), conditions.interpreter_state(modules)),
        "job": plan["job"],
    }
    if path != note["added"] + sys.path:
        return False
    # A snapshot is made with no folder of the subject's on the path.
    folders = [] if plan["job"] else [first, *plan["folders"], *(one for one in note["added"] if one != plan["ours"])]
    offers, helpers = plan["snapshots"][code]
    if all(conditions.is_imported_from(first, *helper) for helper in helpers):
        for number, earlier in offers:
            warnings, opened = plan["made"][number]
            if all(conditions.content(path) == was for path, was in opened.items()):
                _restore(f"{folder}/{number}", note | {"warnings": warnings, "earlier": earlier}, folders)
    if not plan["job"]:
        return False
    from .making import make

    make(note, modules)
    return True


def _restore(path: str, note: dict[str, Any], folders: list[str]) -> None:
    with open(path, "rb", buffering=0) as file:
        file.seek(-8, os.SEEK_END)
        file.seek(int.from_bytes(file.read(), "little"))
        seen, saved = marshal.loads(file.read())
        if conditions.hold(seen, note, folders):
            from .restoring import SNAPSHOT_FD, restore

            if file.fileno() == SNAPSHOT_FD:
                restore(saved, marshal.dumps(note))
