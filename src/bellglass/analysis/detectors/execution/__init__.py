"""Untrusted programs and changes of privilege."""
