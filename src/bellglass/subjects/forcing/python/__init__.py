"""Forced execution of Python."""
