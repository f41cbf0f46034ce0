"""Harnesses for the parsers that read a subject's or a user's bytes.

Each module has `seeds()` and `feed(data)`. `feed` returns what was parsed, and raises only if it has found a bug.
None runs what it is given, or what is made of that.
"""

TEXT_TARGETS = ("shell", "dockerfile", "manifests", "rewriting", "text", "settings")
"""The first line of their input names a file or a parser, and the rest is its content."""
TARGETS = (*TEXT_TARGETS, "strace", "ebpf", "audit", "gateway", "guest", "actions")
