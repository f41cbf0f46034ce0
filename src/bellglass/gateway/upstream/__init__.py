"""Reaching real hosts."""
