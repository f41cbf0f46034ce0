"""How much a subject may hold, and how much may be spent on fetching it."""

MAX_FILES = 20_000
MAX_BYTES = 256 << 20
MAX_DEPTH = 40
MAX_DOWNLOAD = 1 << 30
"""A repository's commit comes whole, also when one folder of it is wanted."""
FETCH_SECONDS = 300
