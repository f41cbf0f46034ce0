"""Telling the evident job of a vetted subject from a threat.

`catalogue/notes.toml` says in words what is excused and what is not. Keep it in step.
"""
