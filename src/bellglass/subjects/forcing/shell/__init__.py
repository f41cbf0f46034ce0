"""Forced execution of shell code."""
