"""How rewritten code tells the record what it does."""

FORCING = "/tmp/.forcing"
"""Holds the rewritten code and its runtimes, and exists only while they run."""
STATE = f"{FORCING}/state"
"""The only part that a runtime writes to. It lasts from one rewritten step to the next."""
LOG = f"{STATE}/reach"
"""A runtime appends `SOURCE STATEMENT r` as a statement begins on the ordinary path, or `... f` on a forced one."""
MARKS = f"{FORCING}/at"
"""Before a process leaves the ordinary path, it tries to open `MARKS/SOURCE/LINE/DEPARTURE`, and `MARKS/none` when it
is back. Nothing is there, but the recorder sees the attempt, in order and with its process. Children inherit it."""
STAND_IN = "bg-stand-in"
"""The text of a value that we made up. As a path it is a name in the current folder."""
TEXTS = "raw/code"
"""Where a record keeps the code that was counted."""

DEPARTURES = {
    "true": "this condition was made true",
    "false": "this condition was made false",
    "case": "this case was chosen",
    "loop": "this loop was entered or left",
    "handler": "this handler was entered",
    "call": "this function was called",
    "error": "an error here was passed over",
    "exit": "an exit here was passed over",
    "wait": "a wait here was skipped",
    "missing": "a stand-in took the place of what is missing here",
    "again": "this code was run a second time",
}
